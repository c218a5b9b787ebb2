package settings

import "strings"

// SystemdDefaults reads the DefaultEnvironment= settings of a system.conf drop-in.
func SystemdDefaults(text string) Variables {
	found := Variables{}
	never := func(string) bool { return false }
	for line := range logicalLines(text, " ", never) {
		key, list, ok := cutAssignment(line.text)
		if !ok || key != "DefaultEnvironment" {
			continue
		}
		if strings.TrimSpace(list) == "" {
			clear(found) // an empty setting resets the list
		}
		found.addSystemdList(list, line.number)
	}
	return found
}

// addSystemdList adds the assignments in the value of an Environment= setting.
func (vs Variables) addSystemdList(list string, line int) {
	list = strings.TrimSpace(list)
	for list != "" && list[0] != '#' {
		word, rest, err := systemdWords.next(list, nil)
		if name, value, ok := strings.Cut(word, "="); ok {
			vs[strings.TrimSpace(name)] = Variable{Value: strings.TrimSpace(value), Line: line, Err: err}
		}
		list = strings.TrimSpace(rest)
	}
}
