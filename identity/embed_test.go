package identity_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/arclogin/arclogin/arc"
	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/testhost"
)

func tokenServer(t *testing.T, token string, before func(*http.Request)) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		before(r)
		_, _ = io.WriteString(w, `{"access_token": "`+token+`", "expires_in": "86400"}`)
	}))
	t.Cleanup(server.Close)
	return server
}

func vmToken(ctx context.Context, server *httptest.Server) (identity.Token, error) {
	return identity.Client{Host: &arc.Host{}}.Token(ctx, identity.Source{Kind: identity.VM, Endpoint: server.URL}, identity.Selector{}, "audience")
}

// No request is answered until every call has one waiting, which a lock would prevent.
func TestNothingIsHeldWhileARequestWaits(t *testing.T) {
	t.Setenv("MSI_ENDPOINT", "http://127.0.0.1:9/")
	t.Setenv("MSAL_FORCE_REGION", "westus")
	before := slices.Sorted(slices.Values(os.Environ()))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var arrived, calls sync.WaitGroup
	release := make(chan struct{})
	for range 20 {
		arrived.Add(1)
		arrive := sync.OnceFunc(arrived.Done)
		server := tokenServer(t, "ours", func(*http.Request) { arrive(); <-release })
		calls.Go(func() {
			if token, err := vmToken(ctx, server); token.Value != "ours" {
				t.Errorf("no token: %v", err)
			}
		})
	}
	arrived.Add(1)
	arrive := sync.OnceFunc(arrived.Done)
	calls.Go(func() {
		client := identity.Client{Dial: func(context.Context, string, string) (net.Conn, error) {
			arrive()
			<-release
			return nil, net.ErrClosed
		}}
		stop, stopNow := context.WithCancel(ctx)
		go func() { <-release; stopNow() }()
		_, _ = client.ApplicationToken(stop, identity.Application{Authority: "https://127.0.0.1:9/", TenantID: "t", ClientID: "c", Secret: "s", DisableInstanceDiscovery: true}, "audience")
	})
	arrived.Wait()
	if during := slices.Sorted(slices.Values(os.Environ())); !slices.Equal(before, during) {
		t.Error("the environment is changed while requests wait")
	}
	close(release)
	calls.Wait()
}

func TestDiscoverNeverSeesTheSteering(t *testing.T) {
	t.Setenv("IDENTITY_ENDPOINT", "http://localhost:1/token")
	server := tokenServer(t, "ours", func(*http.Request) {})
	ctx, cancel := context.WithCancel(t.Context())
	var calls sync.WaitGroup
	calls.Go(func() {
		defer cancel()
		for range 200 {
			_, _ = vmToken(ctx, server)
		}
	})
	client := identity.Client{Host: new(arc.NewLinuxHost(t.TempDir(), os.Getenv))}
	for ctx.Err() == nil {
		if source, err := client.Discover(t.Context(), identity.Preference{Kind: identity.Arc}); source.Endpoint != "http://localhost:1/token" {
			t.Errorf("got %+v, %v", source, err)
			break
		}
	}
	calls.Wait()
}

func TestTheHostsOwnCredentialNeverGetsOurToken(t *testing.T) {
	var query string
	ours := tokenServer(t, "ours", func(r *http.Request) { query = r.URL.RawQuery })
	testhost.Must(vmToken(t.Context(), ours))(t)
	if query != "api-version=2018-02-01&resource=audience" {
		t.Errorf("the query was %q", query)
	}

	theirs := tokenServer(t, "theirs", func(*http.Request) {})
	t.Setenv("IDENTITY_ENDPOINT", theirs.URL)
	t.Setenv("IDENTITY_HEADER", "x")
	dialer := &dialLog{server: strings.TrimPrefix(theirs.URL, "http://")}
	options := azcore.ClientOptions{Transport: &http.Client{Transport: &http.Transport{DialContext: dialer.dial}}}
	host := testhost.Must(azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{ClientOptions: options}))(t)
	if token, err := host.GetToken(t.Context(), policy.TokenRequestOptions{Scopes: []string{"audience/.default"}}); token.Token != "theirs" {
		t.Errorf("got %q, %v", token.Token, err)
	}
}
