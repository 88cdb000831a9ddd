package main

import (
	"time"

	"gorm.io/gorm"
)

// model is a row that follows from its number, so that any answer can be
// checked without keeping the table in memory.
type model[K comparable, M any] interface {
	comparable
	// buildRow returns row i as it was loaded.
	buildRow(i int, head Narrow[K]) M
	// normalize returns the row as buildRow would, and its unmodified head.
	normalize() (M, Narrow[K])
}

// Narrow is the 3-column row, and the head of the others. Stock is the only
// column that is ever written, and only grows.
type Narrow[K comparable] struct {
	ID    K      `gorm:"primaryKey;autoIncrement:false"`
	SKU   string `gorm:"uniqueIndex"`
	Stock int64
}

// TableName is the same for all models: each has a database of its own.
func (Narrow[K]) TableName() string { return "products" }

func (Narrow[K]) buildRow(_ int, head Narrow[K]) Narrow[K] { return head }

func (n Narrow[K]) normalize() (Narrow[K], Narrow[K]) { return Narrow[K]{ID: n.ID, SKU: n.SKU}, n }

// Product is the 12-column row.
type Product[K comparable] struct {
	Narrow[K]
	Name, Summary        string
	Price                int64
	Weight               float64 `gorm:"type:double precision"`
	Active               bool
	BrandID              uint64
	CreatedAt, UpdatedAt time.Time
	DeletedAt            gorm.DeletedAt
}

const sampleText = "A stainless steel kettle that boils a litre of water in three minutes, switches itself off, " +
	"and comes with a filter, a two-year warranty and a lead long enough for any kitchen."

func sliceText(i, length int) string { return sampleText[i%64:][:length] }

func (Product[K]) buildRow(i int, head Narrow[K]) Product[K] {
	created := time.Unix(1_700_000_000+int64(i), 123_456_000).UTC()
	return Product[K]{
		Narrow: head, Name: sliceText(i, 20), Summary: sliceText(i+1, 80), Price: int64(499 + i%9000), Weight: float64(i%400) / 8,
		Active: i%3 > 0, BrandID: uint64(1 + i%500), CreatedAt: created, UpdatedAt: created.Add(time.Hour),
	}
}

func (p Product[K]) normalize() (Product[K], Narrow[K]) {
	head := p.Narrow
	p.Stock, p.CreatedAt, p.UpdatedAt = 0, p.CreatedAt.UTC(), p.UpdatedAt.UTC()
	return p, head
}

// Wide is the 50-column row.
type Wide[K comparable] struct {
	Product[K]
	T1, T2, T3, T4, T5, T6, T7, T8, T9, T10, T11, T12, T13, T14, T15, T16 string
	N1, N2, N3, N4, N5, N6, N7, N8, N9, N10, N11, N12, N13, N14, N15, N16 int64

	F1, F2, F3, F4 float64 `gorm:"type:double precision"`
	B1, B2         bool
}

func (w Wide[K]) buildRow(i int, head Narrow[K]) Wide[K] {
	a, b, n, f := sliceText(i, 8), sliceText(i+7, 24), int64(i), float64(i)/4
	return Wide[K]{
		w.Product.buildRow(i, head),
		a, b, a, b, a, b, a, b, a, b, a, b, a, b, a, b,
		n, 1, n + 2, 3, n + 4, 5, n + 6, 7, n + 8, 9, n + 10, 11, n + 12, 13, n + 14, 15,
		f, f + 1, f + 2, f + 3, i%2 == 0, true,
	}
}

func (w Wide[K]) normalize() (Wide[K], Narrow[K]) {
	var head Narrow[K]
	w.Product, head = w.Product.normalize()
	return w, head
}
