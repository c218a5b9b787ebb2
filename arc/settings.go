package arc

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"net/url"
	"strconv"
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

const tokenPath = "/metadata/identity/oauth2/token"

// DefaultEndpoint is the token URL of an agent as it is installed.
const DefaultEndpoint = "http://localhost:40342" + tokenPath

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

// ParseEndpoint checks that value is an HTTP URL on loopback, and returns it with the
// token path if it had no path. Its errors complete a sentence and never repeat the value.
func ParseEndpoint(value string) (*url.URL, error) {
	endpoint, err := url.Parse(value)
	if err != nil || endpoint.Scheme != "http" || endpoint.Hostname() == "" {
		return nil, errors.New("is not an http:// URL")
	}
	if endpoint.User != nil || strings.ContainsAny(value, "?# \t") {
		return nil, errors.New("has more than a host, a port and a path")
	}
	if port, err := strconv.ParseUint(endpoint.Port(), 10, 16); strings.HasSuffix(endpoint.Host, ":"+endpoint.Port()) && (err != nil || port == 0) {
		return nil, errors.New("has no valid port")
	}
	address, err := netip.ParseAddr(endpoint.Hostname())
	if !strings.EqualFold(endpoint.Hostname(), "localhost") && (err != nil || !address.IsLoopback()) {
		return nil, fmt.Errorf("names %q, but the Arc agent must be on loopback", endpoint.Hostname())
	}
	if endpoint.Path = strings.TrimRight(endpoint.Path, "/"); endpoint.Path == "" {
		endpoint.Path = tokenPath
	}
	endpoint.RawPath = ""
	return endpoint, nil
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
