package acr

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	providerv1 "k8s.io/kubelet/pkg/apis/credentialprovider/v1"

	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safetext"
	"github.com/arclogin/arclogin/internal/wire"
)

// The service account annotations that name a pod's identity.
const (
	ClientIDAnnotation = "kubernetes.azure.com/acr-client-id"
	TenantIDAnnotation = "kubernetes.azure.com/acr-tenant-id"
)

const (
	// refreshTokenUser tells ACR that the password is a refresh token.
	refreshTokenUser = "00000000-0000-0000-0000-000000000000"
	// shortCache is for credentials whose life is unknown.
	shortCache = 5 * time.Minute
)

// Provider answers kubelet's requests for image credentials.
type Provider struct {
	Registries
	Audience string
	// Authority is where pods sign in. By default it follows from the registry's suffix.
	Authority string
	// NodeToken gets the node's own token.
	NodeToken func(ctx context.Context, client identity.Client, audience string) (identity.Token, error)
	// Password, if set, is called for a login to hand to kubelet instead of the node's identity.
	Password func() (providerv1.AuthConfig, error)
	// Binding, if set, is where pods get their tokens, in place of Entra.
	Binding Binding

	// MirrorsAsNode gives a mirrored image the node's login, even if the pod has an identity.
	MirrorsAsNode bool
	// NoAuthority and NoSuffix say why the cloud's sign-in URL or its registries' suffix
	// is not known. Each fails only the pulls that need the value.
	NoAuthority, NoSuffix error

	Identity identity.Client
	Network  Network
}

// Answer returns the credentials for one image. For a host that is not ACR it fetches nothing.
func (p Provider) Answer(
	ctx context.Context, request *providerv1.CredentialProviderRequest,
) (providerv1.CredentialProviderResponse, error) {
	response := providerv1.CredentialProviderResponse{
		CacheKeyType: providerv1.RegistryPluginCacheKeyType,
		// kubelet takes an absent duration for its default, so one is always stated.
		CacheDuration: &metav1.Duration{},
	}
	host := ImageHost(request.Image)
	server := p.LoginServer(host)
	if server == "" {
		p.Network.Trace(safetext.Excerpt(host) + " is not an Azure Container Registry")
		return response, p.NoSuffix
	}

	var auth providerv1.AuthConfig
	var err error
	hosts := []string{server, host}
	switch {
	case p.pullsAsPod(request, host):
		// Not cached at all, so that no setting of kubelet's can hand it to another pod.
		response.CacheKeyType = providerv1.ImagePluginCacheKeyType
		auth, err = p.forPod(ctx, server, request)
	case p.Password != nil:
		if p.withoutMirrors().LoginServer(host) == "" {
			hosts = []string{server} // a lasting secret is never offered to a mirrored host
		}
		response.CacheDuration.Duration = shortCache
		auth, err = p.Password()
	default:
		auth, err = p.ForNode(ctx, server)
		response.CacheDuration.Duration = cacheFor(auth.Password, time.Now())
	}
	if err != nil {
		return response, err
	}

	response.Auth = map[string]providerv1.AuthConfig{}
	for _, host := range hosts {
		response.Auth[host] = auth
		// Once an entry matches, kubelet no longer tries without credentials. This empty one,
		// which it tries last, keeps anonymous pulls working where the identity has no role.
		if _, parent, ok := strings.Cut(host, "."); ok {
			response.Auth["*."+parent] = providerv1.AuthConfig{}
		}
	}
	return response, nil
}

// pullsAsPod holds for every request under a binding, so that one without a token fails
// instead of getting the node's login.
func (p Provider) pullsAsPod(request *providerv1.CredentialProviderRequest, host string) bool {
	_, isMirrored := p.Mirrors[strings.ToLower(host)]
	if isMirrored && p.MirrorsAsNode {
		return false
	}
	return p.Binding != Binding{} || request.ServiceAccountToken != ""
}

// ForNode returns the node's own login to a login server.
func (p Provider) ForNode(ctx context.Context, server string) (providerv1.AuthConfig, error) {
	return p.login(ctx, server, func() (string, error) {
		token, err := p.NodeToken(ctx, p.Identity, p.Audience)
		return token.Value, err
	})
}

// forPod signs in as the pod's own identity. It never uses the node's.
func (p Provider) forPod(
	ctx context.Context, server string, request *providerv1.CredentialProviderRequest,
) (providerv1.AuthConfig, error) {
	if p.Binding != (Binding{}) {
		return p.login(ctx, server, func() (string, error) { return p.Binding.token(ctx, p.Network, request, p.Audience) })
	}
	if p.Authority == "" && p.NoAuthority != nil {
		return providerv1.AuthConfig{}, p.NoAuthority
	}
	app := identity.Application{
		ClientID:  strings.TrimSpace(request.ServiceAccountAnnotations[ClientIDAnnotation]),
		TenantID:  strings.TrimSpace(request.ServiceAccountAnnotations[TenantIDAnnotation]),
		Assertion: request.ServiceAccountToken,
		Authority: cmp.Or(p.Authority, cloudOf(server).Authority),
		// The authority is ours or the operator's, never the pod's, so Entra need not confirm it.
		DisableInstanceDiscovery: true,
	}
	if app.ClientID == "" || app.TenantID == "" {
		const cause = "the request has a service account token, but not both annotations that name its identity"
		const fix = "annotate the service account with " + ClientIDAnnotation + " and " + TenantIDAnnotation +
			", and list both in the provider's tokenAttributes"
		return providerv1.AuthConfig{}, badinput.Errorf(cause).WithFix(fix)
	}
	return p.login(ctx, server, func() (string, error) {
		token, err := p.Identity.ApplicationToken(ctx, app, p.Audience)
		return token.Value, err
	})
}

// login gets an Entra token, and exchanges it at the registry.
func (p Provider) login(
	ctx context.Context, server string, getToken func() (string, error),
) (providerv1.AuthConfig, error) {
	// Loading the trust store is most of a login's work, so it is done while the token is on its way.
	// The handshake uses the same copy, and reports any error.
	go func() { _, _ = x509.SystemCertPool() }()
	start := time.Now()
	token, err := getToken()
	if err != nil {
		return providerv1.AuthConfig{}, err
	}
	tokenTime := time.Since(start)

	refreshToken, err := Registry{LoginServer: server, Network: p.Network}.Exchange(ctx, token)
	timedOut := err != nil && ctx.Err() != nil
	if timedOut && tokenTime > time.Since(start)/2 {
		err = fmt.Errorf("the identity source %w: its token took %s, which left too little for the registry %s",
			wire.ErrSlow, tokenTime.Round(100*time.Millisecond), server)
	}
	return providerv1.AuthConfig{Username: refreshTokenUser, Password: refreshToken}, err
}

// cacheFor returns half the life of a fresh refresh token.
func cacheFor(refreshToken string, now time.Time) time.Duration {
	claims, err := safetext.ParseClaims(refreshToken)
	if err != nil || claims.Expires.IsZero() {
		return shortCache
	}
	life := claims.Expires.Sub(now)
	if !claims.Issued.IsZero() {
		wholeLife := claims.Expires.Sub(claims.Issued)
		clockIsWrong := life <= 0 || life > wholeLife
		if clockIsWrong {
			life = wholeLife
		}
	}
	return max(life/2, 0).Truncate(time.Second)
}
