package main

import (
	"os"
	"strings"
	"testing"

	"github.com/docker/docker-credential-helpers/client"
	"github.com/docker/docker-credential-helpers/credentials"

	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/safetext"
	"github.com/arclogin/arclogin/internal/testhost"
)

func TestDockersOwnClient(t *testing.T) {
	t.Parallel()
	if !testhost.InSandbox(t, "--cloud") {
		return
	}
	link := t.TempDir() + "/docker-credential-arclogin"
	testhost.Check(t, os.Symlink(testhost.Binary("arclogin"), link))
	helper := client.NewShellProgramFunc(link)

	login := testhost.Must(client.Get(helper, "https://edge.azurecr.io"))(t)
	if claims := testhost.Must(safetext.ParseClaims(login.Secret))(t); claims.ObjectID != emulator.SystemIdentity.ObjectID || claims.Audience != "edge.azurecr.io" {
		t.Errorf("the login is for %v", claims)
	}
	if _, err := client.Get(helper, "https://index.docker.io/v1/"); !credentials.IsErrCredentialsNotFound(err) {
		t.Errorf("another registry: %v", err)
	}
	// The client shows only what the helper puts on stdout.
	if err := client.Store(helper, login); err == nil || !strings.Contains(err.Error(), "stores nothing") {
		t.Errorf("storing a login: %v", err)
	}
	if stored := testhost.Must(client.List(helper))(t); len(stored) != 0 {
		t.Errorf("listed %v", stored)
	}
	testhost.Check(t, client.Erase(helper, login.ServerURL))
}
