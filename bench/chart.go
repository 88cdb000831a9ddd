package main

import (
	"errors"
	"fmt"
	"html"
)

// bar is how many times faster than a peer gormcache does some work.
type bar struct {
	workload, peer string
	ratio          float64
}

// renderChart draws the headline ratios on a linear scale from zero. It has its own
// background, so that it reads on a dark page too.
func (r *report) renderChart() ([]byte, error) {
	if len(r.bars) == 0 {
		return nil, errors.New("-svg: none of the scenarios that ran has a headline ratio")
	}
	const width, left, longest, top, pitch = 760, 300, 390, 70, 40
	maximum := 1.0
	for _, b := range r.bars {
		maximum = max(maximum, b.ratio)
	}
	bottom := top + pitch*len(r.bars)
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="system-ui, sans-serif" font-size="14" fill="#1f2328">
<title>%[3]s</title>
<rect width="%[1]d" height="%[2]d" rx="6" fill="#fff"/>
<text x="16" y="28" font-size="17" font-weight="600">%[3]s</text>
<text x="16" y="48" font-size="12" fill="#59636e">%[4]s</text>
`, width, bottom+28, "How many times as fast as go-gorm/caches", html.EscapeString(r.sections[0]))
	even := left + longest/maximum
	for i, b := range r.bars {
		y, length := top+pitch*i, longest*b.ratio/maximum
		svg = fmt.Appendf(svg, `<text x="16" y="%d">%s</text>
<text x="16" y="%d" font-size="11" fill="#59636e">against %s</text>
<rect x="%d" y="%d" width="%.1f" height="24" fill="#0969da"/>
<text x="%.1f" y="%d" font-weight="600">%.1fx</text>
`, y+12, html.EscapeString(b.workload), y+26, html.EscapeString(b.peer), left, y+2, length, max(left+length, even)+8, y+19, b.ratio)
	}
	return fmt.Appendf(svg, `<path d="M%.1[1]f %[2]dV%[3]d" stroke="#1f2328" stroke-dasharray="3 3"/>
<text x="%.1[1]f" y="%[4]d" font-size="11" fill="#59636e" text-anchor="middle">1x</text>
</svg>
`, even, top-6, bottom, bottom+14), nil
}
