package sqltext

import "slices"

func (p *parser) parseInsert(ts tokens) bool {
	w := Write{Op: Insert, Replace: ts.is(0, "replace"), Positional: true}
	name, ts, ok := p.parseTableName(p.parseModifiers(ts[1:], &w).trimPrefix("into"))
	if !ok {
		return false
	}
	w.Table = name
	if w.Replace {
		w.Op |= Delete
	}
	proposed := "excluded"
	if p.dialect == SQLite && p.dialect.IsSameColumn(name.Table, proposed) || ts.is(0, "as") && p.dialect.IsSameColumn(ts.at(1).text, proposed) {
		proposed = "" // the table itself has taken the name
	}
	if ts = p.skipPartitions(ts); ts.is(0, "as") {
		ts = ts.from(2)
	}
	readable := true
	if inside, rest, ok := ts.cutGroup(); ok {
		w.Positional, ts = false, rest
		w.Columns, readable = p.parseNames(inside)
	}
	end := findRowsEnd(ts)
	rows := ts[:end].trimPrefix("overriding", "system", "value")
	if p.dialect == MySQL {
		as := rows.find("as")
		proposed = "values"
		if as+2 == len(rows) {
			rows, proposed = rows[:as], rows[as+1].text
		}
	}
	if readable {
		p.parseRows(rows, &w)
	}
	if w.Rows == nil {
		proposed = "" // the name may belong to a table of the SELECT
	}
	p.parseOnConflict(ts[end:], proposed, &w)
	p.Writes = append(p.Writes, w)
	return true
}

func findRowsEnd(ts tokens) int {
	for i := range ts.topLevel() {
		if ts.is(i, "on") && ts.is(i+1, "conflict", "duplicate") || ts.is(i, "returning") && ts.is(i-1, ")", "values") {
			return i
		}
	}
	return len(ts)
}

// parseNames reads a list of plain column names.
func (p *parser) parseNames(ts tokens) (names []string, ok bool) {
	for item := range ts.split(",") {
		if len(item) != 1 || !p.isName(item[0]) {
			return nil, false
		}
		names = append(names, p.normalizeName(item[0]))
	}
	return names, true
}

// parseRows leaves w.Rows nil unless ts spells out every row.
func (p *parser) parseRows(ts tokens, w *Write) {
	switch {
	case len(ts) == 2 && ts.hasPrefix("default", "values"):
		w.Rows, w.Columns, w.Positional = [][]Value{nil}, nil, false
	case ts.is(0, "set") && !ts.has("returning"):
		items, ok := p.parseAssignments(ts[1:], "")
		if !ok {
			return
		}
		w.Rows, w.Columns, w.Positional = [][]Value{nil}, nil, false
		for _, item := range items {
			w.Columns, w.Rows[0] = append(w.Columns, item.Column), append(w.Rows[0], item.Value)
		}
	case ts.is(0, "values", "value"):
		var rows [][]Value
		for item := range ts[1:].split(",") {
			inside, ok := item.trimPrefix("row").unwrapGroup()
			row := p.appendValues(nil, inside)
			if !ok || len(rows) > 0 && len(row) != len(rows[0]) || !w.Positional && len(row) != len(w.Columns) {
				return
			}
			rows = append(rows, row)
		}
		w.Rows = rows
		w.Positional = w.Positional && (len(rows) == 0 || len(rows[0]) > 0)
	}
}

// parseOnConflict reads ON CONFLICT and ON DUPLICATE KEY UPDATE.
func (p *parser) parseOnConflict(ts tokens, proposed string, w *Write) {
	var updates []int
	for i := range ts.topLevel() {
		if ts.is(i, "update") && (ts.is(i-1, "do") || ts.is(i-1, "key") && ts.is(i-2, "duplicate")) {
			updates = append(updates, i)
		}
		w.Ignore = w.Ignore || ts.is(i, "nothing") && ts.is(i-1, "do")
	}
	if len(updates) == 0 {
		return
	}
	w.Op, w.Upsert = w.Op|Update, true
	if len(updates) > 1 {
		return
	}
	head, list := ts[:updates[0]], ts[updates[0]+1:].trimPrefix("set")
	if inside, rest, ok := head.trimPrefix("on", "conflict").cutGroup(); ok && !rest.has("conflict") {
		w.ConflictColumns, _ = p.parseNames(inside)
	}
	end := p.findSetEnd(list)
	// MariaDB's RETURNING ends the list, but in MySQL it may be a column.
	if i := list[:end].find("returning"); i < end && !slices.ContainsFunc(list[i:end], func(t token) bool { return t.word == "=" || t.word == ":=" }) {
		end = i
	}
	items, _ := p.parseAssignments(list[:end], proposed)
	for _, item := range items {
		w.Set = append(w.Set, item.Assignment)
	}
}
