package sqltext

// collectQualifiers fills Qualifiers from a script's tokens, after the statements have been read.
func (p *parser) collectQualifiers(ts tokens) {
	if p.dialect != MySQL || !p.WritesAnyTable && !p.ChangesSchema && !p.Prepares {
		return
	}
	p.collectOwnQualifiers(ts)
	for i, t := range ts {
		isDynamicSQL := ts.is(i-1, "immediate") || ts.is(i-1, "from") && ts.is(i-3, "prepare")
		if isDynamicSQL && (t.kind == stringToken || t.kind == escapedStringToken || t.kind == nameOrStringToken) {
			p.collectOwnQualifiers(lex(MySQL, lexMode{executesComments: true}, t.text, LowerASCII(t.text)).tokens)
		}
	}
}

func (p *parser) collectOwnQualifiers(ts tokens) {
	for i, t := range ts {
		qualifies := ts.is(i+1, ".") && !ts.is(i-1, ".") && !isTriggerRow(t)
		isDropped := ts.is(i-2, "drop", "replace") && ts.is(i-1, "database", "schema") && t.word != "if" ||
			ts.is(i-3, "database", "schema") && ts.is(i-1, "exists")
		if p.isName(t) && (qualifies || isDropped) {
			appendUnique(&p.Qualifiers, &p.qualifiers, t.text)
		}
	}
}
