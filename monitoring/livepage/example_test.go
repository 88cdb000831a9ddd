package livepage_test

import (
	"fmt"
	"net/http"
	"time"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/monitoring/livepage"
)

func ExampleHandler() {
	cache := gormcache.New(gormcache.Config{SingleProcess: true})

	http.Handle("/debug/gormcache", livepage.Handler(cache))
}

func ExampleDiagnose() {
	before := gormcache.Stats{}
	after := gormcache.Stats{Tables: []gormcache.TableStats{{Table: "products", MemoryHits: 1000, Misses: 3000, NotFound: 3000}}}

	d := livepage.Diagnose(before, after, 10*time.Second)
	fmt.Println(d.Condition, "on", d.Table)
	fmt.Println(d.Action)
	// Output:
	// penetration on products
	// Tag the model with bloom or range, and find the caller that sends these keys.
}
