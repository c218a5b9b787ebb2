package arc

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strings"
	"syscall"
	"time"

	"github.com/arclogin/arclogin/internal/input"
)

const (
	identityEndpoint = "IDENTITY_ENDPOINT"
	imdsEndpoint     = "IMDS_ENDPOINT"
	apiVersion       = "IMDS_API_VERSION"
	identityHeader   = "IDENTITY_HEADER"
	msiEndpoint      = "MSI_ENDPOINT"
)

// Settings is what a host's Arc variables say.
type Settings struct {
	// Endpoint is the agent's token URL, or "" if nothing names one.
	Endpoint string
	// Origin names the variable and the place that Endpoint came from.
	Origin string
	// APIVersion is IMDS_API_VERSION, or "".
	APIVersion string
	// Looked lists each place and what it held.
	Looked []string
	// Ignored lists the settings that were found and not used, with the reason.
	Ignored []string
}

// Settings reads the Arc variables. The first place that sets one wins, and a bad
// value is an error only there: a good one before it is the way to override it.
func (h Host) Settings() (Settings, error) {
	var s Settings
	for _, place := range h.places {
		found, err := place.read()
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
			s.Looked = append(s.Looked, place.name+": absent")
		case err != nil && s.Endpoint == "":
			return s, err
		case err != nil:
			s.Ignored = append(s.Ignored, err.Error())
		default:
			if err := s.take(place.name, found); err != nil {
				return s, err
			}
		}
	}
	return s, nil
}

// take adds what one place holds to s.
func (s *Settings) take(place string, found variables) error {
	// An empty value counts as none.
	maps.DeleteFunc(found, func(_ string, v variable) bool { return v.value == "" && v.err == nil })
	if v, ok := found[msiEndpoint]; ok {
		s.Ignored = append(s.Ignored, v.String()+" belongs to another kind of host")
	}
	if v, ok := found[identityEndpoint]; ok && found[identityHeader].value != "" {
		s.Ignored = append(s.Ignored, v.String()+" comes with "+identityHeader+", so it belongs to another kind of host")
		delete(found, identityEndpoint)
	}

	var held []string
	decided := s.Endpoint != ""
	for _, name := range []string{identityEndpoint, imdsEndpoint} {
		v, ok := found[name]
		if !ok {
			continue
		}
		held = []string{"has the endpoint"}
		endpoint, err := v.endpoint()
		switch {
		case err != nil && !decided:
			return input.Errorf("%s %w", v, err).WithFix("remove it, or set it as the agent does: " + identityEndpoint + "=" + DefaultEndpoint)
		case s.Endpoint == "":
			s.Endpoint, s.Origin = endpoint, v.String()
		case endpoint != s.Endpoint:
			s.Ignored = append(s.Ignored, v.String()+" is overridden by "+s.Origin)
		}
	}

	if v, ok := found[apiVersion]; ok {
		held = append(held, "has the API version")
		if s.APIVersion == "" {
			if err := v.checkAPIVersion(); err != nil {
				return input.Errorf("%s %w", v, err).WithFix("remove it, or set it to a version such as 2020-06-01")
			}
			s.APIVersion = v.value
		} else if v.value != s.APIVersion {
			s.Ignored = append(s.Ignored, v.String()+" is overridden by an earlier one")
		}
	}

	if len(held) == 0 {
		held = []string{"no Arc variables"}
	}
	s.Looked = append(s.Looked, place+": "+strings.Join(held, ", "))
	return nil
}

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
			found[key] = variable{name: key, value: strings.TrimSpace(getenv(key)), where: name}
		}
		return found, nil
	}}
}

func settingsFile(path string, parse func(text string) input.Variables) place {
	return place{path, func() (variables, error) {
		text, err := input.ReadText(path)
		return inFile(path, parse(text)), err
	}}
}

func inFile(path string, assignments input.Variables) variables {
	found := variables{}
	for name, v := range assignments {
		found[name] = variable{name, v.Value, fmt.Sprintf("%s:%d", path, v.Line), v.Err}
	}
	return found
}

func parseShell(text string) input.Variables {
	return input.ShellVariables(text, identityEndpoint, imdsEndpoint, apiVersion)
}

// parseSystemd reads a system.conf drop-in.
func parseSystemd(text string) input.Variables {
	found := input.Variables{}
	input.SystemdSettings(text, func(key, value string, line int) {
		if key == "DefaultEnvironment" {
			found.AddSystemd(value, line)
		}
	})
	return found
}
