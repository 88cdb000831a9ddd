// Command gormcache shows the state that gormcache keeps in Redis, and
// invalidates rows after a change that the plugin did not see, such as a manual
// SQL fix. It never connects to the database. See docs/operating.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

const usage = `Usage:
  gormcache status     [flags]
  gormcache invalidate [flags] TABLE [KEY...]
  gormcache invalidate [flags] -everything

status shows the epoch, the instances and the cached tables, and writes nothing.
invalidate drops the rows with those primary keys, or with none the whole table.
A composite key is its parts joined by commas, and a binary one is 0x and hex.

Flags:
  -redis URL       standalone or Cluster: redis://[user[:password]@]host:port
                   Sentinel: redis://host:port?master_name=NAME[&addr=host:port...]
                   rediss:// for TLS. The default is $GORMCACHE_REDIS_URL.
  -namespace NAME  Config.Namespace, or if that is not set the database's name
                   (for SQLite, the real path of its file)
  -database NAME   the same as -namespace
  -everything      drop every table, and have their definitions read again
  -timeout TIME    how long to wait for Redis (default 10s)

$GORMCACHE_REDIS_PASSWORD and $GORMCACHE_SENTINEL_PASSWORD stand in for
passwords that the URL leaves out.
`

func main() {
	redis.SetLogger(&logging.VoidLogger{})
	os.Exit(run(os.Args[1:], os.Getenv, os.Stdout, os.Stderr))
}

// run returns the exit code: 1 if the command failed, 2 for a usage error.
func run(args []string, getenv func(string) string, stdout, stderr io.Writer) int {
	redacted := findSecrets(args)
	r, err := parseArgs(args, getenv)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprint(stdout, usage)
		return 0
	}
	if err != nil {
		fmt.Fprintf(stderr, "gormcache: %s\n\n%s", redacted.redact(err), usage)
		return 2
	}
	ctx, cancel := context.WithTimeout(context.Background(), r.timeout)
	defer cancel()
	client, err := connect(ctx, r.url, getenv, &redacted)
	if err == nil {
		defer client.Close()
		err = r.command(ctx, client, r, stdout)
	}
	if err != nil {
		fmt.Fprintln(stderr, "gormcache:", redacted.redact(err))
		return 1
	}
	return 0
}

// A request is a parsed command line.
type request struct {
	command        func(context.Context, redis.UniversalClient, *request, io.Writer) error
	url, namespace string
	timeout        time.Duration
	everything     bool
	table          string
	keys           []string
}

func parseArgs(args []string, getenv func(string) string) (*request, error) {
	if len(args) == 0 {
		return nil, errors.New("name a command")
	}
	r := new(request)
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&r.url, "redis", "", "")
	flags.StringVar(&r.namespace, "namespace", "", "")
	flags.StringVar(&r.namespace, "database", "", "")
	flags.DurationVar(&r.timeout, "timeout", 10*time.Second, "")
	name := strings.ToLower(strings.TrimSpace(args[0]))
	switch name {
	case "status":
		r.command = printStatus
	case "invalidate":
		r.command = invalidate
		flags.BoolVar(&r.everything, "everything", false, "")
	case "help", "-h", "-help", "--help":
		return nil, flag.ErrHelp
	default:
		return nil, fmt.Errorf("unknown command %q", args[0])
	}
	if err := flags.Parse(args[1:]); err != nil {
		return nil, err
	}
	r.url = strings.TrimSpace(cmp.Or(r.url, getenv("GORMCACHE_REDIS_URL")))
	r.namespace = strings.TrimSpace(r.namespace)
	isFlag := func(arg string) bool {
		name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		return strings.HasPrefix(arg, "-") && flags.Lookup(name) != nil
	}
	rest := flags.Args()
	switch needsTable := name == "invalidate" && !r.everything; {
	case slices.ContainsFunc(rest, isFlag):
		return nil, errors.New("flags go before the table")
	case needsTable && len(rest) == 0:
		return nil, errors.New("name a table, or pass -everything")
	case !needsTable && len(rest) > 0:
		return nil, errors.New("status and -everything take no table or keys")
	case r.url == "":
		return nil, errors.New("pass -redis, or set GORMCACHE_REDIS_URL")
	case r.timeout <= 0:
		return nil, errors.New("-timeout must be positive")
	case needsTable:
		r.table, r.keys = rest[0], rest[1:]
	}
	return r, nil
}
