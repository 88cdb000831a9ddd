package differential

import (
	"bytes"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"time"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/testenv"
)

// Common gives every table two columns that any template can use.
type Common struct {
	N    int64
	Note string
}

// Specimen has every kind of field, and hooks.
type Specimen struct {
	ID uint `cache:"on"`
	Common
	I8        int8
	I16       int16
	I32       int32
	I64       int64
	U8        uint8
	U16       uint16
	U32       uint32
	U64       uint64
	F32       float32
	F64       float64
	Amount    string // a DECIMAL
	Flag      bool
	Grade     grade
	Secret    string `json:"-"`
	Bytes     []byte
	Moment    time.Time
	Day       time.Time
	IntPtr    *int
	FloatPtr  *float64
	FlagPtr   *bool
	TextPtr   *string
	TimePtr   *time.Time
	NullInt   sql.NullInt64
	NullFloat sql.NullFloat64
	NullFlag  sql.NullBool
	NullText  sql.NullString
	NullTime  sql.NullTime
	NullSmall sql.Null[int16]
	Sealed    opaqueScanner  `gorm:"type:bytes"`
	SealedPtr *opaqueScanner `gorm:"type:bytes"`
	Document  map[string]int `gorm:"serializer:json"`
	Words     []string       `gorm:"serializer:json"`
	Packed    address        `gorm:"serializer:gob;type:bytes"`
	Home      address        `gorm:"embedded;embeddedPrefix:home_"`
	Work      *address       `gorm:"embedded;embeddedPrefix:work_"`
	Doubled   int64          `gorm:"->"` // a generated column
	UpdatedAt int64          `gorm:"autoUpdateTime:milli"`

	Finds  int    `gorm:"-"`
	Viewer string `gorm:"-"`
}

type grade string

type address struct {
	City string
	Zip  int
}

// opaqueScanner is a Scanner with only unexported state. It clears the slice that it receives, so that a
// later read differs if the cache shares it.
type opaqueScanner struct {
	data  []byte
	scans int
}

func (s *opaqueScanner) Scan(src any) error {
	s.scans++
	source, _ := src.([]byte)
	s.data = bytes.Clone(source)
	clear(source)
	if string(s.data) == "broken" {
		return errors.New("broken seal")
	}
	return nil
}

func (s opaqueScanner) Value() (driver.Value, error) { return s.data, nil }

type viewerKey struct{}

func (s *Specimen) AfterFind(tx *gorm.DB) error {
	s.Finds++
	s.Viewer, _ = tx.Statement.Context.Value(viewerKey{}).(string)
	if s.N == 13 {
		return fmt.Errorf("%q may not see this", s.Viewer)
	}
	return nil
}

// AfterSave writes another row in the statement's own transaction, and
// sometimes rolls both back.
func (s *Specimen) AfterSave(tx *gorm.DB) error {
	if s.I8 == 1 {
		return tx.Exec("UPDATE specimens SET n = n + 1 WHERE id = ?", 2).Error
	}
	if s.N == 7 {
		return errors.New("refused after saving")
	}
	return nil
}

// Brand, Product, Review and Label make a shop, with cascades and a trigger.
type Brand struct {
	ID uint `cache:"queries"`
	Common
	Name     string
	Products []Product
}

type Product struct {
	gorm.Model `cache:"queries;ttl:1h"`
	Common
	Slug    string
	Stars   int `gorm:"->"` // summed by a trigger on reviews
	BrandID *uint
	Brand   *Brand
	Reviews []Review
	Labels  []*Label `gorm:"many2many:product_labels"`
}

type Review struct {
	ID uint `cache:"queries;bloom"`
	Common
	ProductID *uint
	Product   Product
}

type Label struct {
	_  struct{} `cache:"bloom"`
	ID uint
	Common
}

// Account has a key and a unique column that ignore letter case.
type Account struct {
	Login string `gorm:"primaryKey" cache:"on"`
	Common
	Email *string
}

func (a *Account) BeforeSave(*gorm.DB) error {
	a.Note = strings.TrimSpace(a.Note)
	return nil
}

// Coupon has a key that is compared exactly, and stays out of memory.
type Coupon struct {
	Code string `gorm:"primaryKey" cache:"local:false"`
	Common
	DeletedAt gorm.DeletedAt
}

type Device struct {
	ID testenv.ValuerUUID `cache:"bloom;nullTTL:0"`
	Common
	Serial *int64
}

// Seat has a composite key and a composite unique index.
type Seat struct {
	Hall  uint   `gorm:"primaryKey;autoIncrement:false" cache:"on"`
	Place string `gorm:"primaryKey"`
	Common
	Sector string
	Ticket *string
}

// Slot's key range is enforced by a CHECK constraint, and its entries expire during a run.
type Slot struct {
	ID uint `gorm:"autoIncrement:false" cache:"range:1..6;ttl:1s;staleWhileRefresh:1s"`
	Common
}

// summary is a destination smaller than any model.
type summary struct {
	Note string
	N    int32
}
