package differential

import "slices"

// callTemplate is one way to call GORM. It takes all its random choices from the call.
type callTemplate struct {
	name, table string
	run         func(c *call)
	// minSavedQueries is the number of queries that at least one run must avoid for the read to count as
	// cached. It is 0 for a read that may bypass the cache.
	minSavedQueries int
	// mustBypass is set for a read that must always reach the database.
	mustBypass bool
	// isTopLevel is set for a write that cannot be part of a transaction.
	isTopLevel bool
}

func newCachedRead(name string, run func(c *call)) callTemplate {
	return callTemplate{name: name, run: run, minSavedQueries: 1}
}
func newOptionalRead(name string, run func(c *call)) callTemplate {
	return callTemplate{name: name, run: run}
}
func newBypassedRead(name string, run func(c *call)) callTemplate {
	return callTemplate{name: name, run: run, mustBypass: true}
}
func newWrite(name string, run func(c *call)) callTemplate { return callTemplate{name: name, run: run} }
func newTopLevelWrite(name string, run func(c *call)) callTemplate {
	return callTemplate{name: name, run: run, isTopLevel: true}
}

func (s callTemplate) withSavedQueries(queries int) callTemplate {
	s.minSavedQueries = queries
	return s
}

func assignTable(table string, shapes ...callTemplate) []callTemplate {
	for i := range shapes {
		shapes[i].table = table
	}
	return shapes
}

// tableGroup is a set of tables whose writes can affect each other, with their call templates.
type tableGroup struct {
	reads, writes []callTemplate
	// keyScans read every key, so that they detect any stale entry.
	keyScans []callTemplate
	// reseeds reset each table to a few rows, parents first.
	reseeds []callTemplate
	// contents read whole tables, to compare the database with the reference database.
	contents []callTemplate
}

func (t table[T]) addTo(f *tableGroup) *tableGroup {
	f.reads = append(f.reads, assignTable(t.name, slices.Concat(t.keyReads(), t.singleKeyReads(), t.uniqueReads(),
		t.destinationReads(), t.partialReads(), t.otherReads())...)...)
	f.writes = append(f.writes, assignTable(t.name, slices.Concat(t.listCreates(), t.listUpdates(), t.listDeletes(), t.rawWrites())...)...)
	f.keyScans = append(f.keyScans, assignTable(t.name, t.listKeyScans()...)...)
	f.reseeds = append(f.reseeds, assignTable(t.name, newWrite("restock", t.reseed))...)
	f.contents = append(f.contents, assignTable(t.name, newBypassedRead("contents", func(c *call) {
		var rows []map[string]any
		c.recordUnordered(c.db.Raw("SELECT * FROM "+t.name).Find(&rows), &rows)
	}))...)
	return f
}

// listTableGroups returns the groups in the order in which a worker uses them.
func listTableGroups() []*tableGroup {
	shop := &tableGroup{reads: slices.Concat(listPreloads(), listQueries(), userCodeReads()), writes: slices.Concat(shopWrites(), userCodeWrites())}
	// Repetition raises the weight of the group's own templates against those of its four tables.
	shop.reads, shop.writes = slices.Repeat(shop.reads, 6), slices.Repeat(shop.writes, 4)
	reviews.addTo(labels.addTo(products.addTo(brands.addTo(shop))))
	shop.reseeds = append(shop.reseeds, newWrite("restock labels of products", reseedProductLabels))

	kinds := specimens.addTo(&tableGroup{writes: slices.Repeat(assignTable("specimens", newWrite("odd value", func(c *call) {
		c.recordStatement(c.db.Table("specimens").Where("id = ?", specimens.key.pickKey(c)...).Update(pickUnscannableUpdate(c)), nil)
	})), 12)})

	return []*tableGroup{
		kinds, shop, accounts.addTo(&tableGroup{}), seats.addTo(&tableGroup{}),
		shop, devices.addTo(&tableGroup{}), coupons.addTo(&tableGroup{}), slots.addTo(&tableGroup{}),
	}
}
