// Package doctest verifies the README and docs/ against the code. It is not public API.
//
// With -release it also installs the modules at HEAD from a git URL, as a user would:
//
//	go test ./test/doctest -run Release -release
package doctest
