package row_test

import (
	"errors"
	"testing"

	"github.com/DATA-DOG/go-sqlmock"
	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache/internal/row"
)

func TestSetRoundTripAndTruncation(t *testing.T) {
	for _, set := range []row.Set{
		{},
		{Columns: []string{"id", ""}},
		{Columns: []string{"id", "tags"}, Types: []string{"INT8", "_TEXT"}},
		{Columns: []string{"id", "name"}, Rows: []row.Row{encode(t, int64(1), "a"), encode(t, nil, nil)}},
	} {
		encoded := set.Encode()
		actual, ok := row.DecodeSet(encoded)
		require.True(t, ok)
		require.Equal(t, set, actual)
		for n := range len(encoded) {
			_, ok = row.DecodeSet(encoded[:n])
			require.False(t, ok, "cut to %d bytes", n)
		}
		_, ok = row.DecodeSet(encoded + "\x00")
		require.False(t, ok, "with a byte more")
	}
	_, ok := row.DecodeSet(row.Set{Columns: []string{"id"}, Rows: []row.Row{encode(t, nil, nil)}}.Encode())
	require.False(t, ok, "a row wider than the columns")
	_, ok = row.DecodeSet(row.Set{Columns: []string{"id", "tags"}, Types: []string{"INT8"}}.Encode())
	require.False(t, ok, "fewer types than columns")
	_, ok = row.DecodeSet(string(encode(t, uint64(1<<60))))
	require.False(t, ok, "more columns than bytes")
}

func FuzzDecodeSet(f *testing.F) {
	f.Add(row.Set{Columns: []string{"id", "name"}, Rows: []row.Row{encode(f, int64(1), "a")}}.Encode())
	f.Fuzz(func(t *testing.T, data string) {
		if set, ok := row.DecodeSet(data); ok {
			reencoded, ok := row.DecodeSet(set.Encode())
			require.True(t, ok)
			require.Equal(t, set, reencoded)
		}
	})
}

func TestReadReportsFailuresAndCloses(t *testing.T) {
	db, mock, err := sqlmock.New()
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	connectionErr := errors.New("connection lost")
	unsupported := sqlmock.NewRows([]string{"a"}).AddRow(int64(1)).AddRow(newTimeInCustomZone(t, "Nowhere/Land"))
	truncated := sqlmock.NewRows([]string{"a"}).AddRow(int64(1)).AddRow(int64(2)).RowError(1, connectionErr)
	for expected, result := range map[error]*sqlmock.Rows{row.ErrUnsupported: unsupported, connectionErr: truncated} {
		mock.ExpectQuery("SELECT").WillReturnRows(result).RowsWillBeClosed()
		rows, err := db.QueryContext(t.Context(), "SELECT")
		require.NoError(t, err)
		_, all, err := row.Read(rows)
		require.ErrorIs(t, err, expected)
		require.Empty(t, all)
		require.NoError(t, mock.ExpectationsWereMet())
	}
}
