//go:build unix

package main

import (
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/gormcache/gormcache/test/testenv"
)

// owner implements testenv.Owner outside a test.
type owner struct {
	cleanups []func()
	err      error
}

func (o *owner) Cleanup(f func()) { o.cleanups = append(o.cleanups, f) }

func (o *owner) Fatal(args ...any) {
	o.err = errors.New(fmt.Sprint(args...))
	runtime.Goexit()
}

// owned runs f as a test would be run, and then ends what it started.
func owned(f func(testenv.Owner)) error {
	var o owner
	done := make(chan struct{})
	go func() {
		defer close(done)
		f(&o)
	}()
	<-done
	for _, cleanup := range slices.Backward(o.cleanups) {
		cleanup()
	}
	return o.err
}
