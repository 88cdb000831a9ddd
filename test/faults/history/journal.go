//go:build unix

package history

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Shared is a value of a type without pointers, kept in a file that several
// processes map. What a process stores there outlives a SIGKILL.
type Shared[T any] struct {
	Value  *T
	memory []byte
}

// Share maps the file at path, creating it zeroed and sparse if need be.
func Share[T any](path string) (*Shared[T], error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	var value *T
	size := int(unsafe.Sizeof(*value))
	if err := file.Truncate(int64(size)); err != nil {
		return nil, err
	}
	memory, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map %s: %w", path, err)
	}
	return &Shared[T]{Value: (*T)(unsafe.Pointer(&memory[0])), memory: memory}, nil
}

// Close unmaps the value.
func (s *Shared[T]) Close() error { return unix.Munmap(s.memory) }

// ErrFull is returned once a journal has no room left.
var ErrFull = errors.New("history: the journal is full")

// Journal is the records of one process, meant to be [Shared]. Its 1 GiB takes
// disk and memory only as it fills.
type Journal struct {
	used    atomic.Int64
	records [1 << 25]Record
}

// Append adds the records of one call and returns them in place, so that a
// write can be noted before it runs and completed after.
func (j *Journal) Append(records ...Record) ([]Record, error) {
	end := j.used.Add(int64(len(records)))
	if end > int64(len(j.records)) {
		return nil, ErrFull
	}
	stored := j.records[end-int64(len(records)) : end]
	for i, record := range records {
		// The outcome goes last: a kill must not leave half a record that counts.
		outcome := record.Outcome
		record.Outcome, record.IsContinuation = 0, i > 0
		stored[i] = record
		stored[i].End(outcome)
	}
	return stored, nil
}

// End sets the outcome. It is not inlined, so that the compiler cannot move
// the store ahead of those of the other fields.
//
//go:noinline
func (r *Record) End(outcome Outcome) { r.Outcome = outcome }

// Records returns the journal in place. A record without an outcome was cut
// short and means nothing.
func (j *Journal) Records() []Record {
	return j.records[:min(j.used.Load(), int64(len(j.records)))]
}
