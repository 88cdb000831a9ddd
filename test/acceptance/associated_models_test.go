package acceptance

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
)

type brand struct {
	ID   int64 `cache:"on"`
	Name string
}

type topic struct {
	ID   int64 `cache:"on"`
	Name string
}

type review struct {
	ID        int64 `cache:"queries"`
	ProductID *int64
	Stars     int64
}

type product struct {
	ID      int64  `cache:"queries"`
	Slug    string `gorm:"size:64;uniqueIndex"`
	Price   int64
	BrandID *int64
	Brand   *brand   `gorm:"constraint:OnDelete:SET NULL"`
	Reviews []review `gorm:"constraint:OnDelete:CASCADE"`
	Topics  []topic  `gorm:"many2many:product_topics;constraint:OnDelete:CASCADE"`
}

// AfterFind sorts the preloads, which have no order of their own.
func (p *product) AfterFind(*gorm.DB) error {
	slices.SortFunc(p.Reviews, func(a, b review) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(p.Topics, func(a, b topic) int { return cmp.Compare(a.ID, b.ID) })
	return nil
}

// createShop adds products 1 (brand 1, reviews and topics 1 and 2) and 2 (brand 2, review 3).
func createShop(t *testing.T, f *fixture) {
	t.Helper()
	require.NoError(t, f.plain.AutoMigrate(&brand{}, &topic{}, &product{}, &review{}))
	requireNoError(t, f.plain.Create(&product{Slug: "kettle", Price: 30, Brand: &brand{Name: "Acme"},
		Reviews: []review{{Stars: 5}, {Stars: 3}}, Topics: []topic{{Name: "kitchen"}, {Name: "sale"}}}))
	requireNoError(t, f.plain.Create(&product{Slug: "lamp", Price: 20, Brand: &brand{Name: "Lux"}, Reviews: []review{{Stars: 4}}}))
}

// writeStep is one write in a sequence.
type writeStep struct {
	name string
	run  func(db *gorm.DB) error
}

func newSQLStep(sql string) writeStep {
	return writeStep{sql, func(db *gorm.DB) error { return db.Exec(sql).Error }}
}

// verifyAfterEachWrite runs each step, requires it to change the result of at least one read, and then
// calls check with reads.
func verifyAfterEachWrite(t *testing.T, writer *instance, steps []writeStep, check func(*testing.T, ...read), reads ...read) {
	t.Helper()
	getResults := func() (all []readResult) {
		for _, r := range reads {
			all = append(all, r(writer.fixture.plain))
		}
		return all
	}
	check(t, reads...)
	for _, step := range steps {
		t.Run(step.name, func(t *testing.T) {
			before := getResults()
			require.NoError(t, step.run(writer.DB))
			require.NotEqual(t, before, getResults(), "the step changed no result")
			check(t, reads...)
		})
	}
}
