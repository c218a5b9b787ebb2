package acr

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
)

const manifestTypes = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, " +
	"application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json"

// CheckPull does what a container runtime would, as far as the first byte of a layer, and returns
// the host that served it: "" if there is no image to try. reference is a tag, a digest or "".
func (r Registry) CheckPull(ctx context.Context, refreshToken, repository, reference string) (layerHost string, err error) {
	// Getting a scoped token proves nothing: one is issued, empty, to those without the right.
	form := url.Values{"grant_type": {"refresh_token"}, "service": {r.LoginServer}, "refresh_token": {refreshToken}, "scope": {"repository:" + repository + ":pull"}}
	scoped, err := r.token(ctx, "/oauth2/token", form, "access_token", refreshToken)
	if err != nil {
		return "", err
	}
	p := puller{r, "https://" + r.LoginServer + "/v2/" + repository, scoped}
	digest, err := p.findLayer(ctx, reference)
	if digest == "" {
		return "", err
	}
	return p.reachLayer(ctx, digest)
}

// puller reads one repository, which is at the URL base.
type puller struct {
	Registry
	base, scoped string
}

// listing is what we use of a manifest, an index or a list of tags.
type listing struct {
	Layers, Manifests []descriptor
	Tags              []string
}

type descriptor struct {
	Digest string
	// URLs are those of a foreign layer, which the registry does not hold.
	URLs []string
}

// list takes 404 for an empty listing: only those who may pull are told that something does not exist.
func (p puller) list(ctx context.Context, path string) (found listing, err error) {
	reply, err := p.send(ctx, request{
		url: p.base + path, secret: p.scoped, accept: []int{http.StatusOK, http.StatusNotFound},
		header: http.Header{"Authorization": {"Bearer " + p.scoped}, "Accept": {manifestTypes}},
	})
	if err == nil && reply.Status == http.StatusOK && json.Unmarshal(reply.Body, &found) != nil {
		return listing{}, p.errorf(Untrusted, "sent something other than a manifest or a list of tags")
	}
	return found, err
}

func (p puller) findLayer(ctx context.Context, reference string) (digest string, err error) {
	manifest := func(reference string) (listing, error) { return p.list(ctx, "/manifests/"+url.PathEscape(reference)) }
	found, err := manifest(cmp.Or(reference, "latest"))
	if err == nil && reference == "" && len(found.Layers)+len(found.Manifests) == 0 {
		// Any tag will do. A role that may pull but not list them is no fault.
		if all, _ := p.list(ctx, "/tags/list?n=1"); len(all.Tags) > 0 {
			found, err = manifest(all.Tags[0])
		}
	}
	if err == nil && len(found.Manifests) > 0 {
		found, err = manifest(found.Manifests[0].Digest)
	}
	if at := slices.IndexFunc(found.Layers, func(layer descriptor) bool { return len(layer.URLs) == 0 }); at >= 0 {
		digest = found.Layers[at].Digest
	}
	return digest, err
}

func (p puller) reachLayer(ctx context.Context, digest string) (host string, err error) {
	const firstByte = "bytes=0-0"
	served := []int{http.StatusOK, http.StatusPartialContent}
	reply, err := p.send(ctx, request{
		url: p.base + "/blobs/" + url.PathEscape(digest), secret: p.scoped, peek: true,
		header: http.Header{"Authorization": {"Bearer " + p.scoped}, "Range": {firstByte}},
		accept: append(served, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect),
	})
	if err != nil || slices.Contains(served, reply.Status) {
		return p.LoginServer, err
	}
	target, err := url.Parse(reply.Header.Get("Location"))
	if err != nil || target.Scheme != "https" || !isHost(target.Host) {
		return "", p.errorf(Untrusted, "redirected a layer to something other than an HTTPS URL")
	}
	// The URL is signed, so no token goes with it.
	_, err = p.send(ctx, request{url: target.String(), secret: target.RawQuery, peek: true, header: http.Header{"Range": {firstByte}}, accept: served})
	return target.Host, err
}
