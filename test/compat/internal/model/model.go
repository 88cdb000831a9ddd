// Package model stands for generated models, which cannot carry a cache tag.
// It is not public API.
package model

import (
	"database/sql"

	"gorm.io/gen"
)

// Book is opted in through gormcache.Tagged.
type Book struct {
	ID    int64
	ISBN  string `gorm:"size:20;uniqueIndex"`
	Price int64
}

// Prices is the SQL that gen turns into methods. Those that return sql.Result
// send "?" as it is, so on PostgreSQL they can take no arguments.
type Prices interface {
	// UPDATE @@table SET price = @price WHERE id = @id
	SetPrice(id, price int64) (sql.Result, error)

	// UPDATE @@table SET price = price + @amount
	RaiseAll(amount int64) (gen.RowsAffected, error)

	// INSERT INTO @@table (id, isbn, price) VALUES (3, 'three', 1)
	AddThird() (sql.Result, error)

	// UPDATE @@table SET price = price + 1 WHERE id = 1
	RaiseFirst() (sql.Result, error)
}
