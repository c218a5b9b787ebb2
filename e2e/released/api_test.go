package released

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"

	"github.com/arclogin/arclogin/internal/testhost"
)

// The baseline is source, because export data changes with the version of Go.
func TestPublicPackagesStayCompatible(t *testing.T) {
	const module = "github.com/arclogin/arclogin/"
	files := token.NewFileSet()
	// The baseline's own imports are listed too, since the package may have dropped one.
	baselines, paths := map[string]*ast.File{}, []string{}
	for _, name := range []string{"arc", "identity", "credential"} {
		file := testhost.Must(parser.ParseFile(files, fixture(t, "api/"+name+".go"), nil, 0))(t)
		baselines[module+name], paths = file, append(paths, module+name)
		for _, spec := range file.Imports {
			paths = append(paths, strings.Trim(spec.Path.Value, `"`))
		}
	}
	list := exec.Command("go", append([]string{"list", "-export", "-f", "{{.ImportPath}}={{.Export}}"}, paths...)...)
	list.Env = append(os.Environ(), "CGO_ENABLED=0") // as the commands were built, so nothing is compiled again
	list.Stderr = os.Stderr
	exportFile := testhost.Getenv(strings.Split(string(testhost.Must(list.Output())(t)), "\n")...)
	compiled := importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exportFile(path)) })

	for path, file := range baselines {
		config := types.Config{Importer: compiled, IgnoreFuncBodies: true}
		old := testhost.Must(config.Check(path, files, []*ast.File{file}, nil))(t)
		for _, change := range apidiff.Changes(old, testhost.Must(compiled.Import(path))(t)).Changes {
			if change.Compatible {
				t.Logf("%s: %s", path, change.Message)
			} else {
				t.Errorf("%s breaks its users: %s", path, change.Message)
			}
		}
	}
}
