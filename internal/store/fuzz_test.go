package store

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	// An entry that fuzzStamps takes: stamp, kind, version, jitter and data.
	fuzzEntry  = "\x00\x00\x00\x00\x00\x00\x00\x01" + "r" + "\x00\x00\x00\x00\x01\x02" + "\x03\x04" + "idata"
	fuzzServer = "0123456789ab"
)

var fuzzStamps = ExpectedStamps{Kind: Row, Stamp: 1, NullStamp: 2}

func TestEntryEncoding(t *testing.T) {
	require.Equal(t, fuzzEntry, string(fuzzStamps.encode(&Entry{Kind: Row, LoadedAtUnixMilli: 0x102, Jitter: 0x304, Data: "data"}, "lease")))
}

func FuzzDecode(f *testing.F) {
	f.Add(fuzzEntry, uint64(1), uint64(2))
	f.Add(fuzzEntry, uint64(2), uint64(1))
	f.Add(fuzzEntry[:headerLen]+"x9000 lease", uint64(1), uint64(2))
	f.Add(fuzzEntry[:headerLen-1], uint64(1), uint64(2))
	f.Add(strings.Replace(fuzzEntry, "r", "n", 1), uint64(2), uint64(1))
	f.Add(strings.Replace(fuzzEntry, "r", "p", 1), uint64(1), uint64(1))
	f.Add(strings.Replace(fuzzEntry, "\x01", "\x00", 1), uint64(0), uint64(0))
	f.Fuzz(func(t *testing.T, text string, stamp, nullStamp uint64) {
		a, e := ExpectedStamps{Kind: Row, Stamp: stamp, NullStamp: nullStamp}, new(Entry)
		// As lua/acquire.lua decides it, but for a zero stamp.
		hasPrefix := func(kind EntryKind) bool {
			return a.GetStamp(kind) != 0 && strings.HasPrefix(text, string(a.appendPrefix(nil, kind)))
		}
		reference, accepted := a.decode(text, e)
		require.Equal(t, len(text) > headerLen && (hasPrefix(Row) || hasPrefix(Null)), e.Kind != 0)
		if accepted {
			e.Data += strings.Repeat("x", reference.size)
			require.Equal(t, text, string(a.encode(e, reference.lease)))
		}
	})
}

func FuzzParseAcquireResult(f *testing.F) {
	for _, seed := range []string{"", "W", "R", "X", "G", "Glease", "E", "Eshort", "E" + fuzzEntry} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, answer string) {
		switch result, reference := parseAcquireResult("key", answer, fuzzStamps); {
		case result.IsIncomplete:
			require.Equal(t, AcquireResult{Entry: result.Entry, IsIncomplete: true}, result)
			require.True(t, strings.HasPrefix(answer[1:], string(fuzzStamps.appendHeader(nil, result.Entry))))
			require.LessOrEqual(t, reference.size, MaxEntryBytes)
		case result.Entry != nil:
			require.Equal(t, AcquireResult{Entry: result.Entry}, result)
			require.Equal(t, "key", result.Entry.Key)
			require.Equal(t, answer, "E"+string(fuzzStamps.encode(result.Entry, "")))
		case len(answer) > 1 && answer[0] == 'G':
			require.Equal(t, AcquireResult{Lease: Lease(answer[1:])}, result)
		default:
			require.Equal(t, AcquireResult{IsLeasedByOther: answer == "W" || answer == "R", IsRenewed: answer == "R"}, result)
		}
	})
}

func FuzzExtractEntry(f *testing.F) {
	for _, seed := range []string{"", "E" + fuzzServer, "L" + fuzzServer + "short", "E" + fuzzServer + fuzzEntry, "Eba9876543210" + fuzzEntry} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if entry := extractEntry(text, fuzzServer); entry != "" {
			require.True(t, strings.HasPrefix(text[1:], fuzzServer) && strings.HasSuffix(text, entry))
		}
		require.Empty(t, extractEntry(text, ""), "a replica's reply is ignored")
		require.Equal(t, text, extractEntry("E"+fuzzServer+text, fuzzServer))
		require.Equal(t, text, extractEntry("L"+fuzzServer+strings.Repeat("0", leaseLength)+text, fuzzServer))
	})
}
