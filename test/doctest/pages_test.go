package doctest

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	modulePath     = "github.com/gormcache/gormcache"
	repositoryRoot = "../.."
)

// readFile returns a file of the checkout.
func readFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(repositoryRoot, name))
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// findSubmatches returns the first group of each match.
func findSubmatches(pattern, text string) (all []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		all = append(all, match[1])
	}
	return all
}

func findSnippets(text string) []string { return findSubmatches("(?s)```go\n(.*?)```", text) }

// runProgram runs a program in dir, with env added to the environment.
func runProgram(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir, command.Env = dir, append(os.Environ(), env...)
	out, err := command.CombinedOutput()
	require.NoError(t, err, "%s %s\n%s", program, args, out)
	return string(out)
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
}

// snippetPreamble declares the imports and variables that a snippet which is not a whole program may use.
const snippetPreamble = `package snippet

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"gorm.io/gorm"

	"` + modulePath + `"
	"` + modulePath + `/monitoring/livepage"
	"` + modulePath + `/monitoring/otelcache"
	"` + modulePath + `/monitoring/promcache"
)

var _ = []any{fmt.Sprint, log.Print, http.Handle, strings.Cut, prometheus.Register, livepage.Handler, otelcache.Instrument, promcache.NewCollector}

type Product struct{ ID, Price int64 }

var (
	ctx   context.Context
	db    *gorm.DB
	rdb   *redis.Client
	cache *gormcache.Cache
	p     Product
	err   error
)
`

// TestEverySnippetCompiles checks types as the compiler does, but generates no
// code, which takes seconds for each package that imports these.
func TestEverySnippetCompiles(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob(filepath.Join(repositoryRoot, "docs", "*.md"))
	require.NoError(t, err)
	args := testenv.NewGoCommand("list", "-export", "-f", "{{.ImportPath}}={{.Export}}").Args[1:]
	positions := token.NewFileSet()
	var files []*ast.File
	for _, path := range append(pages, filepath.Join(repositoryRoot, "README.md")) {
		name, _ := filepath.Rel(repositoryRoot, path)
		for i, source := range findSnippets(readFile(t, name)) {
			switch keyword, _, _ := strings.Cut(source, " "); keyword {
			case "package":
			case "type", "func":
				source = snippetPreamble + source
			default:
				source = snippetPreamble + "func _() {\n" + source + "}\n"
			}
			file, err := parser.ParseFile(positions, fmt.Sprintf("%s, snippet %d", name, i+1), source, 0)
			require.NoError(t, err)
			files = append(files, file)
			for _, imported := range file.Imports {
				args = append(args, strings.Trim(imported.Path.Value, `"`))
			}
		}
	}
	require.Greater(t, len(files), 5)

	exports := map[string]string{}
	for line := range strings.Lines(runProgram(t, repositoryRoot, nil, "go", args...)) {
		path, export, _ := strings.Cut(strings.TrimSpace(line), "=")
		exports[path] = export
	}
	config := types.Config{
		Importer: importer.ForCompiler(positions, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) }),
	}
	for _, file := range files {
		_, err := config.Check("snippet", positions, []*ast.File{file}, nil)
		require.NoError(t, err)
	}
}
