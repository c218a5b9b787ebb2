package document

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	mergeTag     = "!!merge"
	nullTag      = "!!null"
	boolTag      = "!!bool"
	timestampTag = "!!timestamp"
)

// parseYAML parses to nodes, in which aliases are not yet expanded, so that the limits can be checked first.
// Kubernetes' own library has no such step. A test holds the values that come out against that library's.
func parseYAML(text string) (Document, error) {
	var root yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	err := decoder.Decode(&root)
	if errors.Is(err, io.EOF) {
		return Document{}, nil
	}
	if err != nil {
		return Document{}, err
	}
	var found inspection
	if err := found.walk(&root, 0); err != nil {
		return Document{}, err
	}
	value, err := valueOf(root.Content[0])
	if err != nil {
		return Document{}, err
	}
	data, err := json.Marshal(value)
	if err != nil {
		return Document{}, err
	}
	return Document{JSON: data, repeatedKeyLine: found.repeatedKeyLine, secondDocumentLine: nextDocumentLine(decoder)}, nil
}

// nextDocumentLine returns the line of the next document that is not empty, valid or not, or zero.
func nextDocumentLine(decoder *yaml.Decoder) int {
	for {
		var next yaml.Node
		err := decoder.Decode(&next)
		switch {
		case errors.Is(err, io.EOF):
			return 0
		case err != nil:
			return max(1, lineOf(err))
		case next.Content[0].Tag != nullTag:
			return next.Line
		}
	}
}

// valueOf returns a node as the maps, slices and scalars that JSON is made from.
func valueOf(node *yaml.Node) (any, error) {
	switch node.Kind {
	case yaml.AliasNode:
		return valueOf(node.Alias)
	case yaml.MappingNode:
		return objectOf(node)
	case yaml.SequenceNode:
		items := make([]any, 0, len(node.Content))
		for _, child := range node.Content {
			item, err := valueOf(child)
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		return items, nil
	}
	return scalarOf(node)
}

// objectOf lets the last of two equal keys win.
func objectOf(node *yaml.Node) (map[string]any, error) {
	object := map[string]any{}
	for pair := range slices.Chunk(node.Content, 2) {
		value, err := valueOf(pair[1])
		if err != nil {
			return nil, err
		}
		if pair[0].Tag == mergeTag {
			if err := merge(object, value); err != nil {
				return nil, err
			}
			continue
		}
		key, err := keyOf(pair[0])
		if err != nil {
			return nil, err
		}
		object[key] = value
	}
	return object, nil
}

// merge applies the value of a << key: a mapping, or a list of them in which the first wins.
func merge(object map[string]any, value any) error {
	sources, isList := value.([]any)
	if !isList {
		sources = []any{value}
	}
	for _, source := range slices.Backward(sources) {
		members, ok := source.(map[string]any)
		if !ok {
			return errors.New("only mappings can be merged")
		}
		maps.Copy(object, members)
	}
	return nil
}

func keyOf(node *yaml.Node) (string, error) {
	value, err := valueOf(node)
	if err != nil {
		return "", err
	}
	switch key := value.(type) {
	case string, bool, int:
		return fmt.Sprint(key), nil
	case float64:
		return strconv.FormatFloat(key, 'g', -1, 32), nil
	}
	return "", errors.New("JSON cannot hold this key")
}

// scalarOf follows Kubernetes, where a date stays text and YAML 1.1's words for true and false count.
func scalarOf(node *yaml.Node) (any, error) {
	if node.Tag == timestampTag {
		return node.Value, nil
	}
	isBare := node.Style == 0
	if isBare || node.Tag == boolTag {
		switch node.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return true, nil
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return false, nil
		}
	}
	var value any
	err := node.Decode(&value)
	return value, err
}
