package keying_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormcache/gormcache/internal/planner"
	"github.com/gormcache/gormcache/internal/sqltext"
	. "github.com/gormcache/gormcache/keying"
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

type seat struct {
	Hall int64  `gorm:"primaryKey;autoIncrement:false"`
	Code string `gorm:"primaryKey;size:8"`
	Gone deletedFlag
}

type ticket struct {
	ID       int64
	MemberID *int64
	Member   *member
	SeatHall int64
	SeatCode string   `gorm:"size:8"`
	Seat     seat     `gorm:"foreignKey:SeatHall,SeatCode;references:Hall,Code"`
	Guests   []member `gorm:"many2many:guests"`
}

// deletedFlag works as gorm.io/plugin/soft_delete does.
type deletedFlag int64

type SoftDeleteQueryClause struct{ clause.Where }

func (deletedFlag) QueryClauses(*schema.Field) []clause.Interface {
	return []clause.Interface{SoftDeleteQueryClause{}}
}

func (SoftDeleteQueryClause) ModifyStatement(stmt *gorm.Statement) {
	if _, done := stmt.Clauses["soft_delete_enabled"]; !done && !stmt.Unscoped {
		stmt.AddClause(clause.Where{Exprs: []clause.Expression{clause.Eq{Column: clause.Column{Table: clause.CurrentTable, Name: "gone"}, Value: 0}}})
		stmt.Clauses["soft_delete_enabled"] = clause.Clause{}
	}
}

// newTestPlanners describes the models' tables as a catalog would.
func newTestPlanners(t testing.TB, d sqltext.Dialect) map[string]*planner.Planner {
	text, boolKind := Text, Integer
	switch d {
	case sqltext.MySQL:
		text = FoldedText
	case sqltext.Postgres:
		boolKind = Bool
	}
	integer := func(name string) Column { return Column{Name: name, Kind: Integer} }
	planners := map[string]*planner.Planner{}
	add := func(model any, columns []Column, key Index, uniques ...Index) {
		s, err := schema.Parse(model, &sync.Map{}, schema.NamingStrategy{})
		require.NoError(t, err)
		planners[s.Table] = planner.New(d, s, &Table{Schema: "s", Name: s.Table, Key: key, Uniques: uniques, Columns: s.DBNames}, columns)
	}
	m := []Column{
		{Name: "id", Kind: Integer, AutoIncrement: true}, integer("org"), {Name: "email", Kind: text},
		{Name: "active", Kind: boolKind}, {Name: "score"}, integer("order"), {Name: "deleted_at"},
	}
	add(&member{}, m, m[:1], m[4:5], m[2:3], Index{m[1], m[5]})
	s := []Column{integer("hall"), {Name: "code", Kind: text}, integer("gone")}
	add(&seat{}, s, s[:2])
	return planners
}

type readCall = func(db *gorm.DB)

func firstMember(conds ...any) readCall { return func(db *gorm.DB) { db.First(&member{}, conds...) } }
func findMembers(conds ...any) readCall { return func(db *gorm.DB) { db.Find(&[]member{}, conds...) } }
func findSeats(conds ...any) readCall   { return func(db *gorm.DB) { db.Find(&[]*seat{}, conds...) } }
