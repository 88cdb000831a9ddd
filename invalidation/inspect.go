package invalidation

import (
	"context"
	"errors"

	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/invalidation/internal/protocol"
)

// An Inspection is the control state as an operator sees it.
type Inspection = protocol.Inspection

// ErrNoControlState means that no instance has used the namespace since Redis last lost its data.
var ErrNoControlState = errors.New("no control state")

// Inspect reads the control state without becoming a member. It may miss concurrent additions.
func Inspect(ctx context.Context, redis store.Redis) (*Inspection, error) {
	fields, now, err := redis.ReadControl(ctx, protocol.IsInspectedField)
	if err != nil {
		return nil, err
	}
	if len(fields) == 0 {
		return nil, ErrNoControlState
	}
	return protocol.ParseInspection(fields, now)
}
