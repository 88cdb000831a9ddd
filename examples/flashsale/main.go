// Flashsale is a small shop under the traffic of a sale. It runs the same
// traffic with and without the plugin, then drills four failures, and exits
// non-zero if the cache does not shield the database from one of them.
//
//	go run ./examples/flashsale          # embedded SQLite and Redis
//	go run ./examples/flashsale -serve   # the live page, under live traffic
//
// On a database of yours it creates two tables with random names and drops them
// afterwards. On a Redis of yours it uses a namespace of its own, and "kills"
// Redis only by cutting its own connections.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

type options struct {
	postgres, mysql, redis string
	serve                  bool
	port                   int
}

// saleLoad is a thousand reads a second.
var saleLoad = loadProfile{callers: 100, period: 100 * time.Millisecond}

func main() {
	var o options
	flag.StringVar(&o.postgres, "postgres", "", "use the PostgreSQL database at this `DSN` in place of embedded SQLite")
	flag.StringVar(&o.mysql, "mysql", "", "use the MySQL or MariaDB database at this `DSN` in place of embedded SQLite")
	flag.StringVar(&o.redis, "redis", "", "use the Redis at this `URL`, such as redis://127.0.0.1:6379, in place of an embedded one")
	flag.BoolVar(&o.serve, "serve", false, "serve the live page and repeat the drills until interrupted")
	flag.IntVar(&o.port, "port", 8080, "the loopback port for -serve; 0 picks a free one")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "flashsale: unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}
	logging.Disable() // go-redis would log each dial that the last drill refuses

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, printer{os.Stdout}, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "flashsale:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out printer, o options) (err error) {
	s, err := openShop(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	out.printf("A shop with %d products, on %s and %s.\n", productCount, s.database.name, s.redis.name)
	if o.serve {
		return serve(ctx, out, s, o.port)
	}
	if err := compare(ctx, out, s, 20_000); err != nil {
		return err
	}
	return runDrills(ctx, out, s, drills, saleLoad)
}

// printer writes the report and ignores write errors.
type printer struct{ w io.Writer }

func (p printer) printf(format string, args ...any) { _, _ = fmt.Fprintf(p.w, format, args...) }
