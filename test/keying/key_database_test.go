package keying_test

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"uuid"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache/internal/planner"
	"github.com/gormcache/gormcache/internal/row"
	"github.com/gormcache/gormcache/internal/sqltext"
	. "github.com/gormcache/gormcache/keying"
	"github.com/gormcache/gormcache/test/testenv"
)

type (
	plainID      int32
	stringerID   int64
	stringerEnum int
	plainName    string
	maskedName   string
	sqlValuer    int
)

func (id stringerID) String() string                              { return fmt.Sprint(int64(id)) }
func (stringerEnum) String() string                               { return "red" }
func (maskedName) String() string                                 { return "***" }
func (sqlValuer) GormValue(context.Context, *gorm.DB) clause.Expr { return gorm.Expr("2") }

const sampleUUID = "0b9f3c1e-7a42-4d6b-9c55-1f2e3d4c5b6a"

var dialectOfKind = map[string]sqltext.Dialect{
	testenv.SQLite: sqltext.SQLite, testenv.Postgres: sqltext.Postgres, testenv.MariaDB: sqltext.MySQL,
}

func queryRows(t testing.TB, query *gorm.DB) []row.Row {
	t.Helper()
	rows, err := query.Rows()
	require.NoError(t, err)
	_, all, err := row.Read(rows)
	require.NoError(t, err)
	return all
}

// Every value is written to every type of column, and then looked for in it.
func TestKeyEqualityMatchesSQLEquality(t *testing.T) {
	values := []any{
		0, 1, -1, 127, 128, 32767, 32768, 1 << 53, 1<<53 + 1, "9007199254740993", math.MaxInt64, math.MinInt64, uint64(math.MaxUint64),
		"1", "01", "-1", "1.0", 1.5, true, false, plainID(1), stringerID(127), stringerEnum(1), new(1), sql.NullInt64{Int64: 1, Valid: true},
		"", " ", "abc", "ABC", "abc ", " abc", "ábc", "abc\t", "a-bc", "a bc", "abcdefghi", "ss", "ß", "一", "丁", "龥", "😀", "😁", "a\x00", "\xff",
		plainName("abc"), maskedName("abc"), []byte("abc"), []byte("abc\x00"), []byte("1"), []byte{},
		sampleUUID, strings.ToUpper(sampleUUID), strings.ReplaceAll(sampleUUID, "-", ""), uuid.MustParse(sampleUUID), uuid.Nil(), uuid.Max(),
	}
	for b := byte('!'); b <= '~'; b += 3 {
		values = append(values, string(b))
	}
	types := map[string]map[string]Column{
		testenv.SQLite: {
			"integer": {Kind: Integer}, "text": {Kind: Text}, "blob": {Kind: Bytes},
			"text collate nocase": {Kind: FoldedText}, "text collate rtrim": {Kind: PaddedText},
		},
		testenv.Postgres: {
			"smallint": {Kind: Integer, Min: math.MinInt16, Max: math.MaxInt16}, "bigint": {Kind: Integer}, "boolean": {Kind: Bool},
			"varchar(8)": {Kind: Text, Length: 8}, "char(8)": {Kind: PaddedText, Length: 8}, "uuid": {Kind: UUID}, "bytea": {Kind: Bytes},
		},
		testenv.MariaDB: {
			"tinyint": {Kind: Integer, Min: -128, Max: 127}, "bigint": {Kind: Integer}, "bigint unsigned": {Kind: Integer, Max: math.MaxUint64},
			"varchar(8) collate utf8mb4_general_ci": {Kind: FoldedText, Length: 8}, "char(8) collate utf8mb4_unicode_ci": {Kind: FoldedText, Length: 8},
			"varchar(8) collate utf8mb4_general_nopad_ci": {Kind: FoldedText, Length: 8}, "varchar(8) collate utf8mb4_bin": {Kind: PaddedText, Length: 8},
			"varchar(8) collate latin1_swedish_ci": {Kind: FoldedText, Length: 8, ASCII: true},
			"uuid":                                 {Kind: UUID}, "binary(4)": {Kind: Bytes, Length: 4},
		},
	}
	testenv.EachDatabase(t, func(t *testing.T, d *testenv.Database) {
		db, _ := d.Open(t, &gorm.Config{SkipDefaultTransaction: true})
		tables := 0
		for sqlType, column := range types[d.Kind] {
			column.Name, tables = "v", tables+1
			table := &Table{Name: fmt.Sprint("t", tables), Key: Index{column}, Columns: []string{"n", "v"}}
			if testenv.IsMySQL(db) {
				if sqlType == "uuid" {
					continue
				}
				sqlType = strings.Replace(sqlType, "general_nopad_ci", "0900_ai_ci", 1)
			}
			require.NoError(t, db.Exec("CREATE TABLE "+table.Name+" (n integer, v "+sqlType+")").Error)
			for n, v := range values {
				db.Table(table.Name).Create(map[string]any{"n": n, "v": v}) // many do not fit
			}
			writer, reader := table.NewKeyer(table.Key), table.NewReadKeyer(table.Key, dialectOfKind[d.Kind])
			stored := queryRows(t, db.Table(table.Name).Where("n >= ?", 0))
			matches := 0
			for n, v := range values {
				written, isWritten := writer.AppendWritten(nil, v)
				read, isRead := reader.Append(nil, v)
				if !isRead && !isWritten {
					continue
				}
				if _, isUUID := v.(uuid.UUID); isUUID && d.Kind == testenv.MariaDB {
					continue // its driver rejects them, and so does a Planner
				}
				found := queryRows(t, db.Table(table.Name).Where("v = ?", v))
				if isRead {
					arguments, _ := reader.ParseKey(string(read))
					assert.Equal(t, found, queryRows(t, db.Table(table.Name).Where("v IN ?", append(arguments, arguments...))), "%s: %#v", sqlType, v)
				}
				for _, r := range stored {
					key, ok := reader.AppendRow(nil, r)
					if !ok {
						continue
					}
					if isRead {
						assert.Equal(t, slices.Contains(found, r), string(key) == string(read), "%s: reading %#v, row %s", sqlType, v, key)
					}
					if own, _ := r.Field(0).Int(); isWritten && (own == int64(n) || slices.Contains(found, r)) {
						assert.Equal(t, string(key), string(written), "%s: writing %#v", sqlType, v)
						matches++
					}
				}
			}
			assert.Positive(t, matches, sqlType)
		}
	})
}

// A keyword that is not listed as reserved must work as a column's bare name.
func TestReservedWordsAreListed(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d *testenv.Database) {
		db, _ := d.Open(t)
		var words []string
		switch d.Kind {
		case testenv.Postgres:
			require.NoError(t, db.Raw("SELECT word FROM pg_get_keywords()").Scan(&words).Error)
		case testenv.MariaDB:
			require.NoError(t, db.Raw("SELECT lower(word) FROM information_schema.keywords WHERE word REGEXP '^[a-z][a-z0-9_]*$'").Scan(&words).Error)
		default: // SQLite cannot list its own
			words = planner.ListReservedWords()
		}
		require.Greater(t, len(words), 100)
		for _, word := range words {
			if !planner.IsReserved(dialectOfKind[d.Kind], word) {
				var actual int
				err := db.Raw(fmt.Sprintf("SELECT %[1]s FROM (SELECT 7 AS %[2]s) t WHERE %[1]s = 7 AND (%[1]s, t.%[1]s) IN ((7, 7), (8, 8)) ORDER BY %[1]s",
					word, db.Statement.Quote(word))).Scan(&actual).Error
				assert.True(t, err == nil && actual == 7, "%s: %v", word, err)
			}
		}
	})
}
