// Package acceptance tests the cache through its public API, on every kind of database. The expected
// result of a call is that of the same call without the plugin, and queries are counted at the driver.
package acceptance
