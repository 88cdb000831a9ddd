package sqltext

// A new relation shadows one of the same name further along PostgreSQL's search path, and a
// temporary table shadows a permanent one in every dialect. Creation is recorded as an Alter
// of a name whose schema begins with NewRelationPrefix, to which only the tables that can be
// shadowed subscribe, so that CREATE TABLE IF NOT EXISTS does not invalidate the table
// itself.

// NewRelationPrefix begins the schema of a Name that represents a relation being created. No
// real schema's name begins with it.
const NewRelationPrefix = "\x00"

// MarkNewRelation returns the name that is altered when name may be created.
func MarkNewRelation(name Name) Name {
	return Name{Schema: NewRelationPrefix + name.Schema, Table: name.Table}
}

// MarkVisibleSchema returns the name that is altered when schema may join a search
// path, by its creation or by a grant.
func MarkVisibleSchema(schema string) Name {
	return Name{Schema: NewRelationPrefix + schema, Table: NewRelationPrefix + "schema"}
}

func (p *parser) addAlter(name Name) { p.Writes = append(p.Writes, Write{Table: name, Op: Alter}) }

// addNewRelation records the creation of the relation that ts begins with. options
// are the words before its kind. isCertain is set unless it may exist already.
func (p *parser) addNewRelation(options, ts tokens, isCertain bool) {
	name, _, ok := p.parseTableName(ts)
	isTemporary := options.has("temporary", "temp") ||
		p.dialect == Postgres && LowerASCII(name.Schema) == "pg_temp" || p.dialect == SQLite && LowerASCII(name.Schema) == "temp"
	switch {
	case !ok, isTemporary && p.inRoutine:
	case isTemporary:
		if p.dialect != MySQL {
			name.Schema = ""
		}
		if on := ts.find("on"); !ts.from(on).hasPrefix("on", "commit", "drop") {
			p.addAlter(name)
			p.TemporaryTables = append(p.TemporaryTables, name.Table)
		}
	case p.dialect != Postgres:
	case isCertain && name.Schema == "" && !p.inRoutine:
		p.addAlter(name) // the statement's own search path is not known
	default:
		p.addAlter(MarkNewRelation(name))
	}
}

// parseSelectInto reads PostgreSQL's SELECT ... INTO, which outside a routine creates a table.
func (p *parser) parseSelectInto(ts tokens) {
	if into := ts.find("into"); p.dialect == Postgres && !p.inRoutine && into < len(ts) {
		ts = ts[into+1:]
		rest := ts.trimLeft("local", "global", "temporary", "temp", "unlogged")
		p.addNewRelation(ts[:len(ts)-len(rest)], rest.trimPrefix("table"), true)
	}
}

// addVisibleSchemas records the schemas in the comma-separated list that ts begins with.
func (p *parser) addVisibleSchemas(ts tokens) {
	if p.dialect != Postgres {
		return
	}
	for item := range ts.split(",") {
		if !p.isName(item.at(0)) || item.is(0, "current_user", "current_role", "session_user") {
			p.ChangesSchema = true
		} else {
			p.addAlter(MarkVisibleSchema(item[0].text))
		}
	}
}
