package differential

import (
	"errors"

	"gorm.io/gorm"
)

var errRollBack = errors.New("roll back")

// transactions wrap a group's other templates.
var transactions = []callTemplate{
	newTopLevelWrite("Transaction", func(c *call) { c.runTransaction(0) }),
	newTopLevelWrite("Transaction", func(c *call) { c.runTransaction(0) }),
	newTopLevelWrite("Begin", func(c *call) {
		tx := c.db.Begin()
		defer tx.Rollback()
		c.runInTransaction(tx, 0)
		if c.oneIn(2) {
			c.recordReturn(nil, tx.SavePoint("mark").Error)
			c.runInTransaction(tx, 1)
			c.recordReturn(nil, tx.RollbackTo("mark").Error)
		}
		c.recordReturn(nil, pick(c, tx.Commit, tx.Commit, tx.Rollback)().Error)
	}),
	newTopLevelWrite("Transaction that panics", func(c *call) {
		defer func() { c.recordReturn(recover(), nil) }()
		c.recordReturn(nil, c.db.Transaction(func(tx *gorm.DB) error {
			c.runInTransaction(tx, 0)
			panic("given up")
		}))
	}),
	newTopLevelWrite("Connection", func(c *call) {
		c.recordReturn(nil, c.db.Connection(func(tx *gorm.DB) error {
			c.pinned = true
			c.runWithHandle(tx.Session(&gorm.Session{NewDB: true}), func() {
				if c.oneIn(2) {
					c.runTransaction(0)
				} else {
					c.runWriteAndRead()
				}
			})
			return nil
		}))
	}),
}

func (c *call) runTransaction(depth int) {
	c.recordReturn(nil, c.db.Transaction(func(tx *gorm.DB) error {
		c.runInTransaction(tx, depth)
		return pick(c, nil, nil, errRollBack)
	}))
}

// runInTransaction writes and reads in tx. Between the steps another instance reads: it must not see
// uncommitted rows, or keep old rows after the commit.
func (c *call) runInTransaction(tx *gorm.DB, depth int) {
	c.inTransaction = true
	for range 1 + c.IntN(2) {
		c.runWithHandle(tx, func() {
			if depth < 2 && c.oneIn(4) {
				c.runTransaction(depth + 1)
			} else {
				c.runWriteAndRead()
			}
		})
		if c.oneIn(2) {
			c.runWithHandle(c.other, func() { pick(c, c.group.keyScans...).run(c) })
		}
	}
}

// runWriteAndRead runs a write and then a read.
func (c *call) runWriteAndRead() {
	s := pick(c, c.group.writes...)
	for s.isTopLevel {
		s = pick(c, c.group.writes...)
	}
	c.transcript = append(c.transcript, s.name+" on "+s.table+": "...)
	s.run(c)
	pick(c, pick(c, c.group.reads, c.group.reads, c.group.keyScans)...).run(c)
}

func (c *call) runWithHandle(db *gorm.DB, f func()) {
	defer func(outer *gorm.DB) { c.db = outer }(c.db)
	c.db = db
	f()
}
