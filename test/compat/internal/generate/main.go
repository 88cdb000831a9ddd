// Command generate writes package query with gorm.io/gen.
package main

import (
	"gorm.io/gen"

	"github.com/gormcache/gormcache/test/compat/internal/model"
)

func main() {
	g := gen.NewGenerator(gen.Config{OutPath: "internal/query"})
	g.ApplyInterface(func(model.Prices) {}, model.Book{})
	g.Execute()
}
