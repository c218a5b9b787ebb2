package input

import (
	"bytes"
	"encoding/json"
	"maps"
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
