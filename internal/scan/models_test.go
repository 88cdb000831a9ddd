package scan

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"
	"uuid"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"
	"gorm.io/gorm/schema"
	"gorm.io/gorm/utils/tests"

	"github.com/gormcache/gormcache/internal/row"
)

type (
	level  int16
	count  uint32
	ratio  float32
	flag   bool
	status string
)

// recordingScanner is a Scanner that rejects "bad", panics on "panic", and overwrites
// the bytes that it is given.
type recordingScanner struct{ Text string }

func (s *recordingScanner) Scan(value any) error {
	s.Text += fmt.Sprintf("%T %[1]v", value)
	if b, ok := value.([]byte); ok {
		clear(b)
	}
	switch value {
	case "bad":
		return errors.New("bad value")
	case "panic":
		panic("scanner")
	}
	return nil
}

func (s recordingScanner) Value() (driver.Value, error) { return s.Text, nil }

// stringScanner is a Scanner of a basic kind, which GORM sets by other rules.
type stringScanner string

func (s *stringScanner) Scan(value any) error {
	*s = stringScanner(fmt.Sprint(value, "!"))
	return nil
}

// appendingSerializer is a serializer that adds to its field and looks at the rest of the
// struct, and so shows whether it ran twice or out of order.
type appendingSerializer struct{}

func (appendingSerializer) Scan(ctx context.Context, field *schema.Field, dst reflect.Value, value any) error {
	target := field.ReflectValueOf(ctx, dst)
	target.SetString(fmt.Sprint(target.String(), dst.Kind(), reflect.Indirect(dst).FieldByName("Int"), value))
	return nil
}

func (appendingSerializer) Value(context.Context, *schema.Field, reflect.Value, any) (any, error) {
	return "", nil
}

func init() { schema.RegisterSerializer("appender", appendingSerializer{}) }

type Address struct {
	City string
	Zip  *int32
	Kind status
}

type owner struct {
	ID   uint
	Name string
}

type allTypes struct {
	gorm.Model
	Int        int
	Int8       int8
	Int16      int16
	Int32      int32
	Int64      int64
	Uint8      uint8
	Uint16     uint16
	Uint32     uint32
	Uint64     uint64
	Float32    float32
	Float64    float64
	Bool       bool
	String     string
	Bytes      []byte
	Level      level
	Count      count
	Ratio      ratio
	Flag       flag
	Status     status
	Duration   time.Duration
	Raw        json.RawMessage
	IntPtr     *int
	FloatPtr   *float64
	BoolPtr    *bool
	StringPtr  *string
	BytesPtr   *[]byte
	TimePtr    *time.Time
	StatusPtr  *status
	DeepPtr    **string
	NullString sql.NullString
	NullInt64  sql.NullInt64
	NullInt16  sql.NullInt16
	NullByte   sql.NullByte
	NullFloat  sql.NullFloat64
	NullBool   sql.NullBool
	NullTime   sql.NullTime
	NullLevel  sql.Null[level]
	NullBytes  sql.Null[[]byte] `gorm:"type:blob"`
	NullShout  sql.Null[stringScanner]
	NullPtr    *sql.NullString
	UUID       uuid.UUID
	UUIDPtr    *uuid.UUID
	NullUUID   sql.Null[uuid.UUID]
	Tagged     recordingScanner
	TaggedPtr  *recordingScanner
	Shout      stringScanner
	ShoutPtr   *stringScanner
	List       []int    `gorm:"serializer:json"`
	Appended   string   `gorm:"serializer:appender"`
	Home       Address  `gorm:"embedded;embeddedPrefix:home_"`
	Work       *Address `gorm:"embedded;embeddedPrefix:work_"`
	Hidden     string   `gorm:"->:false;<-"`
	Anything   any      `gorm:"type:text"`
	OwnerID    uint
	Owner      *owner
}

// summary is a smaller destination, with other types for the same columns.
type summary struct {
	ID     int16
	Int    string
	String []byte
	Tagged *string
}

type product struct {
	ID                   uint64
	SKU, Name, Summary   string
	Price                int64
	Stock                int32
	Weight               float64
	Active               bool
	BrandID              uint64
	CreatedAt, UpdatedAt time.Time
	DeletedAt            gorm.DeletedAt
}

var productColumns = []string{
	"id", "sku", "name", "summary", "price", "stock", "weight", "active", "brand_id", "created_at", "updated_at", "deleted_at",
}

func newProductRows(t testing.TB, n int) (rows []row.Row) {
	at := time.Unix(1700000000, 0)
	for i := range int64(n) {
		rows = append(rows, encode(t, 9527+i, "SKU-9527", "Kettle", "Boils a litre of water in three minutes",
			int64(4999), int64(12), 1.25, true, int64(7), at, at, nil))
	}
	return rows
}

func encode(t require.TestingT, values ...any) row.Row {
	r, ok := row.Encode(values)
	require.True(t, ok)
	return r
}

// openWithQueryCallback returns a handle whose queries run answer in place of gorm:query.
func openWithQueryCallback(t testing.TB, callback func(*gorm.DB)) *gorm.DB {
	db, err := gorm.Open(tests.DummyDialector{}, &gorm.Config{Logger: logger.Discard})
	require.NoError(t, err)
	require.NoError(t, db.Callback().Query().Replace("gorm:query", callback))
	return db
}

// captureStatement returns the handle that gorm:query gets for a Find into dest.
func captureStatement(t testing.TB, model, dest any) (tx *gorm.DB) {
	require.NoError(t, openWithQueryCallback(t, func(db *gorm.DB) { tx = db }).Model(model).Find(dest).Error)
	return tx
}
