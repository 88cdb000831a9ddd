package sqltext

// Op is a set of the things that a statement may do to a table. The values are
// stored in Redis.
type Op uint8

// The members of an Op.
const (
	Insert Op = 1 << iota
	Update
	Delete
	Alter // changes the table's definition

	AnyRowOp = Insert | Update | Delete
)
