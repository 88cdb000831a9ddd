package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

const chartRows = 4

var eighths = []rune(" ▁▂▃▄▅▆▇█")

// renderChart draws the query rates of both instances side by side, on one scale.
func renderChart(plain, cached []float64) string {
	top := max(slices.Max(plain), slices.Max(cached), 1)
	width := len(plain) * 3 / 2
	var b strings.Builder
	line := func(margin, left, right string) {
		b.WriteString(strings.TrimRight(fmt.Sprintf("  %9s %-*s  %s", margin, width+1, left, right), " ") + "\n")
	}
	line("queries/s", fmt.Sprintf(" plain GORM, peak %.0f", slices.Max(plain)), fmt.Sprintf(" gormcache, peak %.0f", slices.Max(cached)))
	for row := chartRows - 1; row >= 0; row-- {
		scale := ""
		if row == chartRows-1 {
			scale = fmt.Sprintf("%.0f", top)
		}
		line(scale, "│"+renderBars(plain, top, row, width), "│"+renderBars(cached, top, row, width))
	}
	baselineWidth := baselineTicks * width / len(plain)
	axis := "└" + strings.Repeat("─", baselineWidth) + "┬" + strings.Repeat("─", width-baselineWidth-1)
	line("0", axis, axis)
	caption := strings.Repeat(" ", baselineWidth+1) + "the drill begins"
	line("", caption, caption)
	return b.String()
}

// renderBars is one row of a chart. Heights round up, so that a single query shows.
func renderBars(rates []float64, top float64, row, width int) string {
	cells := make([]rune, width)
	for i := range cells {
		height := int(math.Ceil(rates[i*len(rates)/width] / top * chartRows * 8))
		cells[i] = eighths[min(max(height-row*8, 0), 8)]
	}
	return string(cells)
}
