package document

import (
	"cmp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/arclogin/arclogin/internal/safefile"
)

const (
	maxDepth = 100
	// maxValues is many times what a kubeconfig of 8 MiB holds, and keeps memory under 512 MiB.
	maxValues = 250_000
)

// limitError is a limit that a file passes, in words that follow its name.
type limitError string

func (e limitError) Error() string { return string(e) }

const (
	errTooDeep       limitError = "is nested more than 100 deep"
	errTooManyValues limitError = "has more than 250,000 values"
	errExpandsTooFar limitError = "is larger than 8 MiB or 250,000 values once its YAML aliases are expanded"
)

// checkBeforeParsing keeps the parsers within memory. Neither takes a limit, and 8 MiB of "a," or of "["
// would cost them a gigabyte. Every value needs some punctuation, so counting that gives an upper bound.
func checkBeforeParsing(text string) error {
	const maxBrackets = 10 * maxDepth // with room for those inside strings
	values := strings.Count(text, "- ") + strings.Count(text, "-\n")
	brackets := 0
	for _, c := range []byte(text) {
		switch c {
		case '[', '{':
			values++
			brackets++
		case ']', '}':
			brackets = max(brackets-1, 0)
		case ',', ':', '?':
			values++
		}
		if brackets > maxBrackets {
			return errTooDeep
		}
	}
	if values > maxValues {
		return errTooManyValues
	}
	return nil
}

// inspection is what a walk of a parsed document has found so far.
type inspection struct {
	// nodes counts keys and values, and size their bytes, as they would be written out again.
	nodes, size     int
	repeatedKeyLine int
}

// walk follows aliases as a decoder would, and stops at the first limit that is passed.
func (found *inspection) walk(node *yaml.Node, depth int) error {
	if node.Alias != nil {
		node = node.Alias
	}
	found.nodes += 1 + depth/10 // a deep one costs more, for its indent
	found.size += writtenSize(node.Value, depth)
	if depth > maxDepth {
		return errTooDeep
	}
	if found.size > safefile.MaxLargeSize || found.nodes > 2*maxValues {
		return errExpandsTooFar
	}

	keys := map[string]bool{}
	for i, child := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0
		if isKey && child.Tag != mergeTag {
			if keys[child.Value] {
				found.repeatedKeyLine = cmp.Or(found.repeatedKeyLine, child.Line)
			}
			keys[child.Value] = true
		}
		if err := found.walk(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// writtenSize estimates a scalar's size in YAML. Each of its lines is indented,
// and where the indent fills a line, the writer starts a new one at every space.
func writtenSize(value string, depth int) int {
	lines := strings.Count(value, "\n") + depth/20*strings.Count(value, " ")
	return len(value) + lines*2*depth
}
