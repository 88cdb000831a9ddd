package protocol

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gormcache/gormcache/keying"
)

// An Inspection is the control state as an operator sees it.
type Inspection struct {
	Epoch         string
	IsBarrierOpen bool
	Members       []Member
	FenceCount    int
	// Tables has an element for each registration.
	Tables []*keying.Table
}

// A Member is an instance that the control state lists.
type Member struct {
	ID    string
	Delta time.Duration
	// IdleTime is how long ago it last synced.
	IdleTime time.Duration
}

// IsInspectedField reports whether ParseInspection needs the value of a field of the control hash.
func IsInspectedField(field string) bool {
	return field == "format" || field == "epoch" || field == "barrier" || strings.HasPrefix(field, "m:") || strings.HasPrefix(field, "t:")
}

// ParseInspection reads the fields of the control hash at the Redis time now.
func ParseInspection(fields map[string]string, now time.Time) (*Inspection, error) {
	if fields["format"] != strconv.Itoa(format) {
		return nil, fmt.Errorf("the control state has format %q, and this version reads format %d", fields["format"], format)
	}
	inspection := &Inspection{Epoch: fields["epoch"], IsBarrierOpen: fields["barrier"] != ""}
	for field, value := range fields {
		switch kind, name, _ := strings.Cut(field, ":"); {
		case kind == "f":
			inspection.FenceCount++
		case kind == "t" && Record(value).getKind() == kindRegistration:
			table, err := Record(value).decodeTable()
			if err != nil {
				return nil, fmt.Errorf("registration %q is malformed: %w", name, err)
			}
			inspection.Tables = append(inspection.Tables, table)
		case kind == "m" && value != "":
			var lastCallAt, pollExpiry, applied, delta int64
			if _, err := fmt.Sscan(value, &lastCallAt, &pollExpiry, &applied, &delta); err != nil {
				return nil, fmt.Errorf("the record of member %q is malformed: %w", name, err)
			}
			inspection.Members = append(inspection.Members, Member{
				ID: name, Delta: time.Duration(delta) * time.Microsecond, IdleTime: max(0, now.Sub(time.UnixMicro(lastCallAt))),
			})
		}
	}
	slices.SortFunc(inspection.Members, func(a, b Member) int { return strings.Compare(a.ID, b.ID) })
	return inspection, nil
}
