//go:build unix

package history

import (
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// The promise is weaker than a linearizable register: while a write is under
// way, successive reads may go back and forth between the old and the new row.
// So a write is two instants. Its call adds its value to those that may be
// read, and its return takes every older one away.
type event struct {
	at       time.Duration
	value    Value
	returned bool
}

// readableValues is the state of the model. It is immutable.
type readableValues []Value

func (r readableValues) apply(e event) readableValues {
	next := slices.Clone(r)
	if !e.returned {
		return append(next, e.value)
	}
	return slices.DeleteFunc(next, func(v Value) bool { return v.Version < e.value.Version })
}

func (r readableValues) allows(observed Value) bool {
	return slices.ContainsFunc(r, func(v Value) bool {
		return v == observed || v.Absent && observed.Absent
	})
}

// isLegal asks Porcupine whether each read has an instant, between its call and
// its return, at which its value was readable.
func isLegal(start readableValues, events []event, reads []*Record) bool {
	operations := make([]porcupine.Operation, 0, len(events)+len(reads))
	for _, e := range events {
		operations = append(operations, porcupine.Operation{Input: e, Call: int64(e.at), Return: int64(e.at)})
	}
	for _, r := range reads {
		operations = append(operations, porcupine.Operation{Output: r.Value(), Call: int64(r.Call), Return: int64(r.Return)})
	}
	return porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return start },
		Step: func(state, input, output any) (bool, any) {
			if e, ok := input.(event); ok {
				return true, state.(readableValues).apply(e)
			}
			return state.(readableValues).allows(output.(Value)), state
		},
		Equal: func(a, b any) bool { return slices.Equal(a.(readableValues), b.(readableValues)) },
	}, operations)
}
