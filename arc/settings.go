package arc

import (
	"cmp"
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

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/settings"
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
func (s *Settings) take(place string, found settings.Variables) error {
	// An empty value counts as none.
	maps.DeleteFunc(found, func(_ string, v settings.Variable) bool { return v.Value == "" && v.Err == nil })
	describe := func(name string) string {
		if line := found[name].Line; line > 0 {
			return fmt.Sprintf("%s in %s:%d", name, place, line)
		}
		return name + " in " + place
	}
	if _, ok := found[msiEndpoint]; ok {
		s.Ignored = append(s.Ignored, describe(msiEndpoint)+" belongs to another kind of host")
	}
	if _, ok := found[identityEndpoint]; ok && found[identityHeader].Value != "" {
		s.Ignored = append(s.Ignored, describe(identityEndpoint)+" comes with "+identityHeader+", so it belongs to another kind of host")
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
		endpoint, err := ParseEndpoint(v.Value)
		switch err := cmp.Or(v.Err, err); {
		case err != nil && !decided:
			return badinput.Errorf("%s %w", describe(name), err).WithFix("remove it, or set it as the agent does: " + identityEndpoint + "=" + DefaultEndpoint)
		case s.Endpoint == "":
			s.Endpoint, s.Origin = endpoint.String(), describe(name)
		case err != nil || endpoint.String() != s.Endpoint:
			s.Ignored = append(s.Ignored, describe(name)+" is overridden by "+s.Origin)
		}
	}

	if v, ok := found[apiVersion]; ok {
		held = append(held, "has the API version")
		switch _, errDate := time.Parse(time.DateOnly, strings.TrimSuffix(v.Value, "-preview")); {
		case s.APIVersion == "" && cmp.Or(v.Err, errDate) != nil:
			return badinput.Errorf("%s %w", describe(apiVersion), cmp.Or(v.Err, errors.New("is not an API version"))).WithFix("remove it, or set it to a version such as 2020-06-01")
		case s.APIVersion == "":
			s.APIVersion = v.Value
		case v.Value != s.APIVersion:
			s.Ignored = append(s.Ignored, describe(apiVersion)+" is overridden by an earlier one")
		}
	}

	if len(held) == 0 {
		held = []string{"no Arc variables"}
	}
	s.Looked = append(s.Looked, place+": "+strings.Join(held, ", "))
	return nil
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
