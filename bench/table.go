package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
	"uuid"

	"github.com/jackc/pgx/v5"
	jetcache "github.com/mgtv-tech/jetcache-go"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/testenv"
)

const (
	listKeys = 100
	pageRows = 20
	skuSize  = len("SKU-00000000")
)

var errWrongAnswer = errors.New("wrong answer")

// table is the calls under test, for one model. Rows go by their number, from
// 0. Each read checks its answer, and most report how long that took.
type table interface {
	fmt.Stringer
	model() any
	size() int
	load(ctx context.Context, d *testenv.Database) error

	first(db *gorm.DB, i int) (stock int64, err error)
	firstByKey(db *gorm.DB, i int) (checkTime time.Duration, err error)
	firstUnchecked(db *gorm.DB, i int) (checkTime time.Duration, err error)
	firstBySKU(db *gorm.DB, i int) (checkTime time.Duration, err error)
	firstFrom(db *gorm.DB, i int) (checkTime time.Duration, err error)
	firstThrough(ctx context.Context, cache jetcache.Cache, db *gorm.DB, i int) (checkTime time.Duration, err error)
	list(db *gorm.DB, rows []int) (checkTime time.Duration, err error)
	listWhere(db *gorm.DB, rows []int) (checkTime time.Duration, err error)
	page(db *gorm.DB, i int) (checkTime time.Duration, err error)
	// updateStock raises the rows' stock to at least a number never used before.
	updateStock(db *gorm.DB, rows ...int) (stock int64, err error)
}

// makeUUID returns the same evenly spread UUID for index in every process.
func makeUUID(index int) uuid.UUID {
	sum := sha256.Sum256([]byte(strconv.Itoa(index)))
	return uuid.UUID(sum[:16])
}

func newTable(width int, key string, size int) table {
	if key == "uuid" {
		return newTableWithKeys(width, key, size, makeUUID)
	}
	return newTableWithKeys(width, key, size, func(i int) uint64 { return uint64(i + 1) })
}

func newTableWithKeys[K comparable](width int, kind string, size int, key func(int) K) table {
	c := &keySet[K]{name: fmt.Sprintf("%d columns, %s keys, %d rows", width, kind, size), keys: make([]K, size)}
	skus := make([]byte, 0, size*skuSize)
	for i := range size {
		c.keys[i], skus = key(i), fmt.Appendf(skus, "SKU-%08d", i)
	}
	c.skus = string(skus)
	switch width {
	case 3:
		return products[K, Narrow[K]]{c}
	case 12:
		return products[K, Product[K]]{c}
	default:
		return products[K, Wide[K]]{c}
	}
}

// keySet is the part of a table that does not depend on its width.
type keySet[K comparable] struct {
	name  string
	keys  []K
	skus  string
	stock atomic.Int64
}

func (c *keySet[K]) String() string   { return c.name }
func (c *keySet[K]) size() int        { return len(c.keys) }
func (c *keySet[K]) sku(i int) string { return c.skus[i*skuSize:][:skuSize] }

func (c *keySet[K]) keysOf(rows []int) []K {
	keys := make([]K, len(rows))
	for j, i := range rows {
		keys[j] = c.keys[i]
	}
	return keys
}

type products[K comparable, M model[K, M]] struct{ *keySet[K] }

func (products[K, M]) model() any { return new(M) }

func (p products[K, M]) row(i int) (m M) {
	return m.buildRow(i, Narrow[K]{ID: p.keys[i], SKU: p.sku(i)})
}

// getInlineKey returns row index's key as an argument of First. GORM would take a
// bare uuid.UUID for a list of 16 keys.
func (p products[K, M]) getInlineKey(index int) any {
	if _, isUUID := any(&p.keys[index]).(*uuid.UUID); isUUID {
		return p.keys[index : index+1]
	}
	return p.keys[index]
}

func (p products[K, M]) load(ctx context.Context, d *testenv.Database) error {
	db, _, err := d.Connect()
	if err != nil {
		return err
	}
	defer closePool(db)
	stmt := gorm.Statement{DB: db}
	if err := errors.Join(stmt.Parse(new(M)), db.AutoMigrate(new(M))); err != nil {
		return err
	}
	if _, ok := any(p.keys).([]uuid.UUID); ok {
		if err := db.Exec("ALTER TABLE products ALTER id TYPE uuid USING NULL").Error; err != nil {
			return err
		}
	}
	conn, err := pgx.Connect(ctx, d.DSN)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	columns := stmt.Schema.DBNames
	values := make([]any, len(columns))
	_, err = conn.CopyFrom(ctx, pgx.Identifier{"products"}, columns, pgx.CopyFromSlice(p.size(), func(i int) ([]any, error) {
		row := reflect.ValueOf(p.row(i))
		for j, column := range columns {
			values[j], _ = stmt.Schema.FieldsByDBName[column].ValueOf(ctx, row)
		}
		return values, nil
	}))
	if err != nil {
		return err
	}
	return db.Exec("VACUUM ANALYZE products").Error
}

func (p products[K, M]) checkRow(actual *M, i int, err error) (stock int64, _ error) {
	if err != nil {
		return 0, err
	}
	normalized, head := (*actual).normalize()
	if normalized != p.row(i) {
		return 0, fmt.Errorf("%w for row %d", errWrongAnswer, i)
	}
	return head.Stock, nil
}

// checkRows accepts the rows in any order. expected is sorted.
func (p products[K, M]) checkRows(actual []M, expected []int, err error) (time.Duration, error) {
	start := time.Now()
	numbers := make([]int, len(actual))
	for j := 0; j < len(actual) && err == nil; j++ {
		_, head := actual[j].normalize()
		i, _ := strconv.Atoi(head.SKU[min(len("SKU-"), len(head.SKU)):])
		numbers[j] = min(max(i, 0), p.size()-1)
		_, err = p.checkRow(&actual[j], numbers[j], nil)
	}
	if slices.Sort(numbers); err == nil && !slices.Equal(numbers, expected) {
		err = fmt.Errorf("%w: %d rows that are not the %d asked for", errWrongAnswer, len(actual), len(expected))
	}
	return time.Since(start), err
}

func (p products[K, M]) first(db *gorm.DB, i int) (int64, error) {
	m := new(M)
	return p.checkRow(m, i, db.First(m, p.getInlineKey(i)).Error)
}

func (p products[K, M]) timeCheck(actual *M, i int, err error) (time.Duration, error) {
	start := time.Since(clockOrigin)
	_, err = p.checkRow(actual, i, err)
	return time.Since(clockOrigin) - start, err
}

// clockOrigin lets a check be timed with one reading of the clock at each end.
var clockOrigin = time.Now()

func (p products[K, M]) firstByKey(db *gorm.DB, i int) (time.Duration, error) {
	m := new(M)
	return p.timeCheck(m, i, db.First(m, p.getInlineKey(i)).Error)
}

func (p products[K, M]) firstUnchecked(db *gorm.DB, i int) (time.Duration, error) {
	return 0, db.First(new(M), p.getInlineKey(i)).Error
}

func (p products[K, M]) firstWhere(db *gorm.DB, i int, condition string, value any) (time.Duration, error) {
	m := new(M)
	return p.timeCheck(m, i, db.First(m, condition, value).Error)
}

func (p products[K, M]) firstBySKU(db *gorm.DB, i int) (time.Duration, error) {
	return p.firstWhere(db, i, "sku = ?", p.sku(i))
}

// firstFrom finds the row by a range, which a cache of rows cannot answer.
func (p products[K, M]) firstFrom(db *gorm.DB, i int) (time.Duration, error) {
	return p.firstWhere(db, i, "id >= ?", p.keys[i])
}

// firstThrough reads through a cache that is called explicitly around GORM.
func (p products[K, M]) firstThrough(ctx context.Context, cache jetcache.Cache, db *gorm.DB, i int) (time.Duration, error) {
	var key string
	switch id := any(&p.keys[i]).(type) {
	case *uint64:
		key = "product:" + strconv.FormatUint(*id, 10)
	case *uuid.UUID:
		key = "product:" + id.String()
	}
	m := new(M)
	return p.timeCheck(m, i, cache.Once(ctx, key, jetcache.Value(m), jetcache.Do(func(context.Context) (any, error) {
		loaded := new(M)
		return loaded, db.First(loaded, p.getInlineKey(i)).Error
	})))
}

func (p products[K, M]) list(db *gorm.DB, rows []int) (time.Duration, error) {
	var actual []M
	err := db.Find(&actual, p.keysOf(rows)).Error
	return p.checkRows(actual, rows, err)
}

// listWhere is list in the form that asjdf/gorm-cache's row cache requires.
func (p products[K, M]) listWhere(db *gorm.DB, rows []int) (time.Duration, error) {
	var actual []M
	err := db.Unscoped().Where("id IN (?)", p.keysOf(rows)).Find(&actual).Error
	return p.checkRows(actual, rows, err)
}

func (p products[K, M]) page(db *gorm.DB, i int) (time.Duration, error) {
	var actual []M
	err := db.Where("sku >= ?", p.sku(i)).Order("sku").Limit(pageRows).Find(&actual).Error
	return p.checkRows(actual, makeRange(i, min(i+pageRows, p.size())), err)
}

func (p products[K, M]) updateStock(db *gorm.DB, rows ...int) (int64, error) {
	if len(rows) == 1 {
		db = db.Where("id = ?", p.keys[rows[0]])
	} else {
		db = db.Where("id IN ?", p.keysOf(rows))
	}
	stock := p.stock.Add(1)
	db = db.Model(new(M)).UpdateColumn("stock", gorm.Expr("GREATEST(stock, ?)", stock))
	if db.Error == nil && db.RowsAffected != int64(len(rows)) {
		return 0, fmt.Errorf("%w: %d rows written of %d", errWrongAnswer, db.RowsAffected, len(rows))
	}
	return stock, db.Error
}

func makeRange(from, to int) []int {
	numbers := make([]int, to-from)
	for j := range numbers {
		numbers[j] = from + j
	}
	return numbers
}

// dropTable frees the disk for the next table. If it fails, the end of the run does.
func dropTable(d *testenv.Database) {
	if db, _, err := d.Connect(); err == nil {
		db.Exec("DROP TABLE products")
		closePool(db)
	}
}

func closePool(db *gorm.DB) {
	if pool, err := db.DB(); err == nil {
		_ = pool.Close()
	}
}
