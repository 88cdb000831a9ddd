package row

import (
	"encoding/binary"
	"maps"
	"reflect"
	"strings"
	"sync/atomic"
	"time"
)

// A time is its Unix seconds (8 bytes), its nanoseconds (4) and its zone. The
// zone is nothing for UTC, localZone alone, or else fixedZone or namedZone, the
// offset at that instant (4 bytes) and the name.
const (
	instantSize    = 12
	zoneHeaderSize = 5

	localZone = 'L'
	fixedZone = 'F'
	namedZone = 'N'

	maxZoneName = 64
	maxZones    = 256
)

func appendTime(dst []byte, t time.Time) ([]byte, bool) {
	data := make([]byte, 0, instantSize+zoneHeaderSize+maxZoneName)
	data = binary.LittleEndian.AppendUint64(data, uint64(t.Unix()))
	data = binary.LittleEndian.AppendUint32(data, uint32(t.Nanosecond()))
	switch loc := t.Location(); loc {
	case time.UTC:
	case time.Local:
		data = append(data, localZone)
	default:
		_, offset := t.Zone()
		if offset != int(int32(offset)) {
			return dst, false
		}
		kind := byte(namedZone)
		if start, end := t.ZoneBounds(); start.IsZero() && end.IsZero() &&
			reflect.DeepEqual(loc, time.FixedZone(loc.String(), offset)) {
			kind = fixedZone
		}
		data = binary.LittleEndian.AppendUint32(append(data, kind), uint32(offset))
		data = append(data, loc.String()...)
		if !isValidTime(string(data)) {
			return dst, false
		}
	}
	return appendText(dst, Time, data), true
}

// isValidTime rejects a zone that this process cannot load, or for which it has
// other rules than the process that stored the time.
func isValidTime(data string) bool {
	if len(data) < instantSize || decodeUint32(data[8:]) >= 1e9 {
		return false
	}
	zone := data[instantSize:]
	if len(zone) <= 1 {
		return zone == "" || zone[0] == localZone
	}
	if len(zone) < zoneHeaderSize || len(zone) > zoneHeaderSize+maxZoneName || loadLocation(zone) == nil {
		return false
	}
	_, offset := decodeTime(data).Zone()
	return offset == decodeZoneOffset(zone)
}

func decodeTime(data string) time.Time {
	t := time.Unix(int64(decodeUint64(data)), int64(decodeUint32(data[8:])))
	switch zone := data[instantSize:]; len(zone) {
	case 0:
		return t.UTC()
	case 1:
		return t.Local()
	default:
		if loc := loadLocation(zone); loc != nil {
			return t.In(loc)
		}
		// The zone database has gone since the row was checked.
		return t.In(time.FixedZone(zone[zoneHeaderSize:], decodeZoneOffset(zone)))
	}
}

func decodeZoneOffset(zone string) int { return int(int32(decodeUint32(zone[1:]))) }

// locations caches zones by their stored form, since loading one reads a
// file. The map is replaced, never changed; of two racing additions one is lost
// and made again later.
var locations atomic.Pointer[map[string]*time.Location]

// loadLocation returns nil for a zone that is not known here.
func loadLocation(zone string) *time.Location {
	var known map[string]*time.Location
	if p := locations.Load(); p != nil {
		known = *p
	}
	if loc, ok := known[zone]; ok {
		return loc
	}
	key := strings.Clone(zone)
	var loc *time.Location
	switch key[0] {
	case fixedZone:
		loc = time.FixedZone(key[zoneHeaderSize:], decodeZoneOffset(key))
	case namedZone:
		loc, _ = time.LoadLocation(key[zoneHeaderSize:]) // nil on failure
	}
	if loc != nil {
		updated := map[string]*time.Location{key: loc}
		if len(known) < maxZones {
			maps.Copy(updated, known)
		}
		locations.Store(&updated)
	}
	return loc
}
