package protocol

import (
	"encoding/json"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/gormcache/gormcache/keying"
)

// A Record is an element of the log, or of a snapshot of the control state: its kind, a
// 16-character name, a line of scopes whose generation it ends, and a body.
type Record string

// recordKind is a record's first byte.
type recordKind byte

const (
	// kindFence is named by its fence ID. Its body has a line for each key: '+' if a row may
	// be created with that primary key, else '-', and the key.
	kindFence recordKind = 'F'
	// kindRelease ends the fence with its name, if that exists.
	kindRelease recordKind = 'L'
	// kindRegistration is named by the digest of its body, a keying.Table as JSON.
	kindRegistration recordKind = 'T'
	// kindGeneration, only in a snapshot, is named by its scope's generation.
	kindGeneration recordKind = 'G'
)

const (
	recordNameLength = 16
	recordNameEnd    = 1 + recordNameLength
)

func newFence(fenceID string, scopes []string, keys iter.Seq2[string, bool]) Record {
	var body strings.Builder
	for key, mayBeCreated := range keys {
		if mayBeCreated {
			body.WriteByte('+')
		} else {
			body.WriteByte('-')
		}
		body.WriteString(key)
		body.WriteByte('\n')
	}
	return newRecord(kindFence, fenceID, scopes, body.String())
}

func newRelease(fenceID string) Record { return newRecord(kindRelease, fenceID, nil, "") }

// NewRegistration returns the record that registers a table and starts its generations.
func NewRegistration(table *keying.Table) Record {
	body, _ := json.Marshal(table) // plain data cannot fail
	return newRecord(kindRegistration, fmt.Sprintf("%016x", xxhash.Sum64(body)), appendScopeNames(nil, table.ID(), allScopes), string(body))
}

func newRecord(kind recordKind, name string, scopes []string, body string) Record {
	return Record(string(rune(kind)) + name + strings.Join(scopes, " ") + "\n" + body)
}

// getKind returns 0 for a malformed record. The other methods need a well-formed one.
func (r Record) getKind() recordKind {
	if len(r) <= recordNameEnd {
		return 0
	}
	return recordKind(r[0])
}

func (r Record) getName() string { return string(r[1:recordNameEnd]) }

func (r Record) getGeneration() int64 {
	generation, _ := strconv.ParseInt(r.getName(), 10, 64)
	return generation
}

func (r Record) listScopes() iter.Seq[string] {
	line, _, _ := strings.Cut(string(r[recordNameEnd:]), "\n")
	return strings.FieldsSeq(line)
}

func (r Record) changesSchema() bool {
	if r.getKind() == 0 {
		return false
	}
	for scope := range r.listScopes() {
		if scope == schemaScope {
			return true
		}
	}
	return false
}

func (r Record) getBody() string {
	_, body, _ := strings.Cut(string(r[recordNameEnd:]), "\n")
	return body
}

// listKeys yields a fence's keys, and whether a row may be created with each.
func (r Record) listKeys() iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		for line := range strings.SplitSeq(r.getBody(), "\n") {
			if line != "" && !yield(line[1:], line[0] == '+') {
				return
			}
		}
	}
}

func (r Record) decodeTable() (*keying.Table, error) {
	table := new(keying.Table)
	return table, json.Unmarshal([]byte(r.getBody()), table)
}
