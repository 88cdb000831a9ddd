// Package soundness holds only tests. They run generated writes on real databases
// and check that the change computed from the SQL covers every row that really
// changed. It is not public API.
package soundness
