package compat

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/compat/internal/model"
	"github.com/gormcache/gormcache/test/compat/internal/query"
	"github.com/gormcache/gormcache/test/testenv"
)

// newBookQueries returns generated queries on two instances, over books 1 and 2.
func newBookQueries(t *testing.T, d *testenv.Database, optIn any) (reader, writer *query.Query, counter *testenv.Counter) {
	t.Helper()
	plain, _ := d.Open(t)
	require.NoError(t, plain.AutoMigrate(&model.Book{}))
	require.NoError(t, plain.Create([]model.Book{{ID: 1, ISBN: "one", Price: 10}, {ID: 2, ISBN: "two", Price: 20}}).Error)
	r := testenv.NewRedis(t)
	a, counter := startInstance(t, d, r, optIn)
	b, _ := startInstance(t, d, r) // it has never heard of books
	return query.Use(a), query.Use(b), counter
}

func TestGenReadsAreCached(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d *testenv.Database) {
		q, _, counter := newBookQueries(t, d, gormcache.Tagged(&model.Book{}, "ttl:1h;queries"))
		plain, _ := d.Open(t)
		ctx, book := t.Context(), q.Book
		for name, read := range map[string]func(q *query.Query) (any, error){
			"Eq":      func(q *query.Query) (any, error) { return q.Book.WithContext(ctx).Where(book.ID.Eq(1)).First() },
			"missing": func(q *query.Query) (any, error) { return q.Book.WithContext(ctx).Where(book.ID.Eq(9)).Take() },
			"unique":  func(q *query.Query) (any, error) { return q.Book.WithContext(ctx).Where(book.ISBN.Eq("two")).First() },
			"In": func(q *query.Query) (any, error) {
				return q.Book.WithContext(ctx).Where(book.ID.In(1, 2)).Order(book.ID.Desc()).Find()
			},
			"Select": func(q *query.Query) (any, error) {
				return q.Book.WithContext(ctx).Select(book.Price).Where(book.ID.Eq(1)).Take()
			},
			"Count": func(q *query.Query) (any, error) { return q.Book.WithContext(ctx).Where(book.Price.Gt(15)).Count() },
		} {
			t.Run(name, func(t *testing.T) {
				expected, expectedErr := read(query.Use(plain))
				requireCached(t, func() {
					actual, err := read(q)
					require.Equal(t, expectedErr, err)
					require.Equal(t, expected, actual)
				}, counter)
			})
		}
	})
}

func TestGenWritesInvalidate(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d *testenv.Database) {
		reader, writer, counter := newBookQueries(t, d, &model.Book{})
		ctx, book := t.Context(), reader.Book
		price := func(id int64) int64 {
			found, err := book.WithContext(ctx).Where(book.ID.Eq(id)).First()
			if errors.Is(err, gorm.ErrRecordNotFound) {
				return -1
			}
			require.NoError(t, err)
			return found.Price
		}
		check := func(expected ...int64) {
			t.Helper()
			requireCached(t, func() { require.Equal(t, expected, []int64{price(1), price(2), price(3)}) }, counter)
		}
		check(10, 20, -1)

		// A method that returns sql.Result calls the pool, and no callback.
		result, err := writer.Book.WithContext(ctx).RaiseFirst()
		require.NoError(t, err)
		changed, err := result.RowsAffected()
		require.NoError(t, err)
		require.EqualValues(t, 1, changed)
		counter.Reset()
		require.EqualValues(t, 20, price(2))
		require.Zero(t, counter.Queries(), "a write to book 1 dropped book 2")
		check(11, 20, -1)

		_, err = writer.Book.WithContext(ctx).AddThird()
		require.NoError(t, err)
		check(11, 20, 1)

		_, err = writer.Book.WithContext(ctx).RaiseAll(100)
		require.NoError(t, err)
		check(111, 120, 101)

		_, err = writer.Book.WithContext(ctx).Where(book.ID.Eq(2)).UpdateSimple(book.Price.Add(1))
		require.NoError(t, err)
		check(111, 121, 101)

		for _, outcome := range []error{errors.New("roll back"), nil} {
			require.Equal(t, outcome, writer.Transaction(func(tx *query.Query) error {
				_, err := tx.Book.WithContext(ctx).RaiseFirst()
				require.NoError(t, err)
				require.EqualValues(t, 111, price(1))
				return outcome
			}))
		}
		check(112, 121, 101)

		if d.Kind != testenv.Postgres {
			_, err = writer.Book.WithContext(ctx).SetPrice(3, 7)
			require.NoError(t, err)
			check(112, 121, 7)
		}

		require.NoError(t, writer.Book.WithContext(ctx).Save(&model.Book{ID: 2, ISBN: "two", Price: 6}))
		_, err = writer.Book.WithContext(ctx).Where(book.ID.Eq(3)).Delete()
		require.NoError(t, err)
		check(112, 6, -1)
	})
}
