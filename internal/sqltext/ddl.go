package sqltext

var (
	routineKinds = newWordSet("trigger function procedure event package")
	// rowNeutralKinds are the objects that decide nothing about a table's rows.
	rowNeutralKinds = newWordSet("sequence user role statistics tablespace publication")
	otherKinds      = newWordSet("table tables index view schema database type domain rule policy extension")
)

// findObjectKind finds the word that says what a CREATE, ALTER or DROP is about.
func findObjectKind(ts tokens) int {
	for i := range ts.topLevel() {
		// Nothing of MySQL's DEFINER = user@host counts.
		if w := ts[i].word; !ts.is(i-1, "=") && (routineKinds[w] || rowNeutralKinds[w] || otherKinds[w]) {
			return i
		}
		if i > 0 && ts.is(i, "as", "for", "on", "owned", "foreign") && !ts.is(i+1, "table") {
			break
		}
	}
	return len(ts)
}

func getObjectKind(ts tokens) string { return ts.at(findObjectKind(ts)).word }

// parseDDL reads DDL. Whatever is not known to stay within the tables that it
// names sets ChangesSchema.
func (p *parser) parseDDL(ts tokens) {
	at := findObjectKind(ts)
	verb, kind, options := ts[0].word, ts.at(at).word, ts[:at]
	rest := ts.from(at+1).trimPrefix("concurrently").trimPrefix("if", "not", "exists").trimPrefix("if", "exists")
	if !options.has("temporary") {
		p.markImplicitCommit()
	}
	switch on := rest.find("on"); {
	case verb == "rename" || hasCascadeOption(rest):
		p.ChangesSchema = true
	case verb == "create" && kind == "table":
		if !options.has("replace") || options.has("temporary") {
			p.addNewRelation(options, rest, !ts[at+1:].hasPrefix("if", "not", "exists"))
		}
		p.parseCreateTable(rest, options.has("replace") && !options.has("temporary"))
	case verb == "alter" && kind == "table":
		p.parseAlterTable(rest)
	case verb == "drop" && (kind == "table" || kind == "tables"):
		for item := range rest.split(",") {
			p.addTableWrite(item, Alter)
			if name, _, ok := p.parseTableName(item); ok {
				p.DroppedTables = append(p.DroppedTables, name.Table)
			}
		}
	case kind == "index" && verb != "alter" && on < len(rest):
		// A unique index decides which rows an upsert can hit.
		if verb == "drop" || options.has("unique", "replace") {
			p.addTableWrite(rest[on+1:], Alter)
		}
	case verb == "create" && kind == "sequence":
		p.addNewRelation(options, rest, false)
	case rowNeutralKinds[kind] && !rest.has("set", "rename"):
	case verb == "create" && !options.has("replace") && !rest.has("create") &&
		(kind == "schema" || kind == "database" || kind == "type" || kind == "domain"):
		if kind == "schema" {
			p.addVisibleSchemas(rest.trimPrefix("authorization"))
		}
	default:
		p.ChangesSchema = true
		p.CreatesTemporaryTrigger = p.CreatesTemporaryTrigger || kind == "trigger" && verb == "create" && p.dialect == SQLite &&
			(options.has("temporary", "temp") || rest.hasPrefix("temp", "."))
		if verb == "create" && kind == "view" && options.has("temporary", "temp") {
			p.addNewRelation(options, rest, true)
		}
	}
}

// hasCascadeOption tells DROP ... CASCADE from a foreign key's ON DELETE CASCADE.
func hasCascadeOption(ts tokens) bool {
	for i := range ts.topLevel() {
		if ts.is(i, "cascade") && !ts.is(i-1, "delete", "update") {
			return true
		}
	}
	return false
}

func (p *parser) parseCreateTable(ts tokens, replaces bool) {
	if replaces {
		p.addTableWrite(ts, Alter)
	}
	for i := range ts.topLevel() {
		switch {
		case ts[i:].hasPrefix("partition", "of"):
			p.addTableWrite(ts[i+2:], Alter)
		case ts.is(i, "inherits"), ts.is(i, "union") && ts.is(i+1, "=", "(") && p.dialect == MySQL:
			parents, _, _ := ts[i+1:].trimPrefix("=").cutGroup()
			for parent := range parents.split(",") {
				p.addTableWrite(parent, Alter)
			}
		case ts.is(i, "as", "select"):
			p.WritesAnyTable = p.WritesAnyTable || ts.is(i+1, "execute")
			p.scanReferences(ts[i:])
			return
		case ts.is(i, "(") && ts.is(i+1, "select", "with"):
			p.scanReferences(ts[i:ts.nextIndex(i)])
		}
	}
}

func (p *parser) parseAlterTable(ts tokens) {
	p.addTableWrite(ts, Alter)
	for i := range ts.topLevel() {
		// These bring in a second table, or change what a write to this one triggers.
		p.ChangesSchema = p.ChangesSchema || ts.is(i, "attach", "detach", "inherit", "exchange", "trigger", "rule", "union") ||
			ts.is(i, "rename") && !ts.is(i+1, "column", "constraint", "index", "key") ||
			ts[i:].hasPrefix("set", "schema") || ts.is(i, "convert") && ts.is(i+1, "partition", "table")
		// A default or a conversion is evaluated for the rows already there.
		if ts.is(i, "default", "using") && p.countNameTokens(ts[i+1:]) > 0 {
			if last := i + p.countNameTokens(ts[i+1:]); ts.is(last+1, "(") {
				p.scanReferences(ts[i+1 : ts.nextIndex(last+1)])
			}
		}
	}
}
