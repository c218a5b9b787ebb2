package arc

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/arclogin/arclogin/internal/input"
)

// variable is one assignment. If its value could not be worked out, err says why.
type variable struct {
	name, value, where string
	err                error
}

func (v variable) String() string { return v.name + " in " + v.where }

func (v variable) endpoint() (string, error) {
	if v.err != nil {
		return "", v.err
	}
	endpoint, err := ParseEndpoint(v.value)
	if err != nil {
		return "", err
	}
	return endpoint.String(), nil
}

func (v variable) checkAPIVersion() error {
	if v.err != nil {
		return v.err
	}
	if _, err := time.Parse(time.DateOnly, strings.TrimSuffix(v.value, "-preview")); err != nil {
		return errors.New("is not an API version")
	}
	return nil
}

// variables holds the assignments in force, by name.
type variables map[string]variable

func (vs variables) set(v variable) {
	v.value = strings.TrimSpace(v.value)
	vs[v.name] = v
}

// place is somewhere that variables are published.
type place struct {
	name string
	read func() (variables, error)
}

func environment(name string, getenv func(string) string) place {
	getenv = input.WithoutOverrides(getenv)
	return place{name, func() (variables, error) {
		found := variables{}
		for _, key := range []string{identityEndpoint, imdsEndpoint, apiVersion, identityHeader, msiEndpoint} {
			found.set(variable{name: key, value: getenv(key), where: name})
		}
		return found, nil
	}}
}

func settingsFile(path string, parse func(text string, where func(line int) string) variables) place {
	return place{path, func() (variables, error) {
		data, err := input.ReadRegularFile(path)
		if err != nil {
			return nil, err
		}
		return parse(input.Text(data), func(line int) string { return fmt.Sprintf("%s:%d", path, line) }), nil
	}}
}
