package arc

import (
	"strings"

	"github.com/arclogin/arclogin/internal/processenv"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/settings"
)

// place is somewhere that variables are published.
type place struct {
	name string
	read func() (settings.Variables, error)
}

func environment(name string, getenv func(string) string) place {
	getenv = processenv.WithoutOverrides(getenv)
	return place{name: name, read: func() (settings.Variables, error) {
		found := settings.Variables{}
		for _, key := range []string{identityEndpoint, imdsEndpoint, apiVersion, identityHeader, msiEndpoint} {
			found[key] = settings.Variable{Value: strings.TrimSpace(getenv(key))}
		}
		return found, nil
	}}
}

func settingsFile(path string, parse func(text string) settings.Variables) place {
	return place{name: path, read: func() (settings.Variables, error) {
		text, err := safefile.ReadText(path)
		if err != nil {
			return nil, err
		}
		return parse(text), nil
	}}
}

func parseShell(text string) settings.Variables {
	return settings.ShellVariables(text, identityEndpoint, imdsEndpoint, apiVersion)
}
