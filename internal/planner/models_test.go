package planner

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/keying"
)

type member struct {
	ID        int64
	Org       int64
	Email     string `gorm:"size:40"`
	Active    bool
	Score     float64
	Order     int64
	DeletedAt gorm.DeletedAt
}

// newTestPlanners describes the models' tables as a catalog would.
func newTestPlanners(t testing.TB, d sqltext.Dialect) map[string]*Planner {
	text, boolKind := keying.Text, keying.Integer
	switch d {
	case sqltext.MySQL:
		text = keying.FoldedText
	case sqltext.Postgres:
		boolKind = keying.Bool
	}
	integer := func(name string) keying.Column { return keying.Column{Name: name, Kind: keying.Integer} }
	planners := map[string]*Planner{}
	add := func(model any, columns []keying.Column, key keying.Index, uniques ...keying.Index) {
		planner, err := schema.Parse(model, &sync.Map{}, schema.NamingStrategy{})
		require.NoError(t, err)
		planners[planner.Table] = New(d, planner, &keying.Table{Schema: "s", Name: planner.Table, Key: key, Uniques: uniques, Columns: planner.DBNames}, columns)
	}
	m := []keying.Column{
		{Name: "id", Kind: keying.Integer, AutoIncrement: true}, integer("org"), {Name: "email", Kind: text},
		{Name: "active", Kind: boolKind}, {Name: "score"}, integer("order"), {Name: "deleted_at"},
	}
	add(&member{}, m, m[:1], m[4:5], m[2:3], keying.Index{m[1], m[5]})
	return planners
}

type readCall = func(db *gorm.DB)

func firstMember(conds ...any) readCall { return func(db *gorm.DB) { db.First(&member{}, conds...) } }
func findMembers(conds ...any) readCall { return func(db *gorm.DB) { db.Find(&[]member{}, conds...) } }
