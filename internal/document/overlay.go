package document

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"

	k8sjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// Overlay applies to original the changes that turn before into after. With before and
// after made from a struct, the fields of original that the struct lacks are kept.
func Overlay(original, before, after json.RawMessage) (json.RawMessage, error) {
	if bytes.Equal(before, after) {
		return original, nil
	}
	if merged, was, now, ok := decodeAll[map[string]json.RawMessage](original, before, after); ok && merged != nil && now != nil {
		maps.DeleteFunc(merged, func(key string, _ json.RawMessage) bool { return was[key] != nil && now[key] == nil })
		for key := range now {
			value, err := Overlay(merged[key], was[key], now[key])
			if err != nil {
				return nil, err
			}
			if value != nil {
				merged[key] = value
			}
		}
		return json.Marshal(merged)
	}
	if items, was, now, ok := decodeAll[[]json.RawMessage](original, before, after); ok {
		for i := range min(len(items), len(was), len(now)) {
			var err error
			if now[i], err = Overlay(items[i], was[i], now[i]); err != nil {
				return nil, err
			}
		}
		return json.Marshal(now)
	}
	return after, nil
}

func decodeAll[T any](a, b, c json.RawMessage) (x, y, z T, ok bool) {
	ok = json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && json.Unmarshal(c, &z) == nil
	return x, y, z, ok
}

// ToYAML returns an object as YAML, with its keys sorted.
func ToYAML[Object any](object Object) ([]byte, error) {
	data, err := json.Marshal(object)
	// JSON input may hold escapes that the YAML library cannot read, so it is decoded here.
	var tree map[string]any
	if err := cmp.Or(err, k8sjson.Unmarshal(data, &tree)); err != nil {
		return nil, err
	}
	return yaml.Marshal(tree)
}
