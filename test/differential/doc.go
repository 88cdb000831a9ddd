// Package differential tests that a call through the cache returns the same result as without it.
//
// Each worker has a database that two cache instances share, and a reference database without a cache. A
// read runs through an instance and through plain GORM on the same database. A write or a transaction runs
// through an instance, and through plain GORM on the reference database. Values, Go types, errors and
// RowsAffected must be equal, and every cacheable read template must have a hit.
//
// The default run is short. To run a million operations on each database:
//
//	go test ./test/differential -run 'TestSameAnswers/redis' -v -timeout 1h -ops 1000000 -workers 4 -seed 7
//
// A failure prints the last operations and the flags that reproduce it.
package differential
