package document

import (
	"strings"

	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"
)

// isJSON reports whether text starts with a JSON comment, or with a brace and no bare key.
// YAML's parser cannot stand in: it rejects some tabs and escapes, and reads a missing comma as text.
func isJSON(text string) bool {
	rest, hasBrace := strings.CutPrefix(strings.TrimSpace(text), "{")
	rest = strings.TrimSpace(rest)
	hasComment := strings.HasPrefix(rest, "//") || strings.HasPrefix(rest, "/*")
	return hasComment || hasBrace && (strings.HasPrefix(rest, `"`) || rest == "}")
}

func parseJSON(text string) (Document, error) {
	value, err := hujson.Parse([]byte(text + "\n")) // a comment on the last line needs its end
	if err != nil {
		return Document{}, err
	}
	lines := lineCounter{text: text, line: 1}
	var found inspection
	if err := found.walk(lines.asNode(value), 0); err != nil {
		return Document{}, err
	}
	value.Standardize()
	return Document{JSON: value.Pack(), repeatedKeyLine: found.repeatedKeyLine}, nil
}

// lineCounter turns the offsets of values, which it must meet in order, into lines.
type lineCounter struct {
	text         string
	offset, line int
}

// asNode gives JSON the shape of YAML, so that one inspection serves both.
func (c *lineCounter) asNode(value hujson.Value) *yaml.Node {
	c.line += strings.Count(c.text[c.offset:value.StartOffset], "\n")
	c.offset = value.StartOffset
	node := &yaml.Node{Line: c.line}
	switch value := value.Value.(type) {
	case hujson.Literal:
		node.Value = value.String()
	case *hujson.Array:
		for _, item := range value.Elements {
			node.Content = append(node.Content, c.asNode(item))
		}
	case *hujson.Object:
		node.Kind = yaml.MappingNode
		for _, member := range value.Members {
			node.Content = append(node.Content, c.asNode(member.Name), c.asNode(member.Value))
		}
	}
	return node
}
