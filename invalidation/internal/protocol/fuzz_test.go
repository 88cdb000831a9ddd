package protocol

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Whatever is read from a record can be written as a fence and read rebuilt.
func FuzzRecord(f *testing.F) {
	for _, seed := range []string{"", "F", "L0123456789abcdef\n", "G0000000000000012a.b::rows\n", "F0123456789abcdef* a.b::rows\n+a.b:1\n\n-a.b:2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r := Record(text)
		if r.getKind() == 0 {
			return
		}
		require.True(t, strings.HasSuffix(text, r.getBody()))
		scopes, keys := slices.Collect(r.listScopes()), maps.Collect(r.listKeys())
		rebuilt := newFence(r.getName(), scopes, maps.All(keys))
		require.Equal(t, kindFence, rebuilt.getKind())
		require.Equal(t, r.getName(), rebuilt.getName())
		require.Equal(t, r.getGeneration(), rebuilt.getGeneration())
		require.Equal(t, scopes, slices.Collect(rebuilt.listScopes()))
		require.Equal(t, keys, maps.Collect(rebuilt.listKeys()))
	})
}

// The replies are given as JSON, so that their shapes vary too.
func FuzzDecodeReply(f *testing.F) {
	f.Add(`["epoch", 7, 1, "barrier", "id:5000 ", 250, 6, [7, 0], ["L0123456789abcdef\n"], 5000, 9]`)
	f.Add(`["epoch", 7, 0, "", "=", 0, 0, [], [], 0, 0]`)
	f.Add(`["epoch", 7, 0, "", "=", 0, 0, ["7"], [], 0, 0]`)
	f.Add(`["epoch", 7, 0, "", "=", 0, 0, [], [null], 0, 0]`)
	f.Add(`["epoch"]`)
	f.Fuzz(func(t *testing.T, text string) {
		var fields []any
		if json.Unmarshal([]byte(text), &fields) != nil {
			return
		}
		arguments := Arguments{Members: "="}
		if len(fields) > 7 {
			numbers, _ := fields[7].([]any)
			arguments.Records = make([]Record, len(numbers))
		}
		reply, err := arguments.DecodeReply(convertToIntegers(fields))
		if err != nil {
			return
		}
		numbers, records := []any{}, []any{}
		for _, number := range reply.RecordNumbers {
			numbers = append(numbers, number)
		}
		for _, record := range reply.Records {
			records = append(records, string(record))
		}
		require.Equal(t, fields[2] == int64(1), reply.IsSnapshot)
		require.Equal(t, fields, []any{
			reply.Epoch, reply.Cursor, fields[2], reply.Barrier, reply.Members, int64(reply.AckWait / time.Microsecond), reply.AppliedByAll, numbers, records,
			int64(reply.PreviousEpochPollWait / time.Microsecond), reply.PausedUntil,
		})
	})
}

// convertToIntegers turns JSON's numbers into Redis's, in place.
func convertToIntegers(values []any) []any {
	for i, value := range values {
		switch v := value.(type) {
		case float64:
			values[i] = int64(int32(v))
		case []any:
			convertToIntegers(v)
		}
	}
	return values
}
