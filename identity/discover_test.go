package identity_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/arclogin/arclogin/arc"
	"github.com/arclogin/arclogin/identity"
	"github.com/arclogin/arclogin/internal/testhost"
)

const azureTag = "7783-7084-3265-9085-8269-3286-77\n"

func reasonOf(err error) identity.Reason {
	if failure, ok := errors.AsType[*identity.Error](err); ok {
		return failure.Reason
	}
	return 0
}

// The five rules, on every mix of traces: above all, never the VM without its mark.
func TestChoiceOfSource(t *testing.T) {
	testhost.Property(t, func(r *rapid.T) {
		files := map[string]string{}
		maybe := func(path, content string) bool {
			present := rapid.IntRange(0, 3).Draw(r, path) == 0
			if present {
				files[path] = content
			}
			return present
		}
		inDefault := maybe("etc/default/himds", "IMDS_ENDPOINT=http://localhost:1")
		inDropIn := maybe("run/systemd/system.conf.d/azcmagent.conf", "DefaultEnvironment=IMDS_ENDPOINT=http://localhost:2")
		installed := maybe("opt/azcmagent/bin/himds", "")
		hasKeys := maybe("var/opt/azcmagent/tokens/", "")
		neverEnrolled := maybe("var/opt/azcmagent/agentconfig.json", `{"resourceName":""}`)
		maybe("sys/class/dmi/id/sys_vendor", "Microsoft Corporation\n")
		maybe("var/lib/waagent/", "")
		tag := rapid.SampledFrom([]string{azureTag, "", "Default string", azureTag[1:], "x" + azureTag}).Draw(r, "tag")
		files["sys/class/dmi/id/chassis_asset_tag"] = tag
		env := rapid.SampledFrom([]string{
			"", "IMDS_ENDPOINT=http://localhost:3", "MSI_ENDPOINT=http://localhost:4", "IDENTITY_ENDPOINT=http://localhost:5 IDENTITY_HEADER=h",
		}).Draw(r, "env")
		prefer := identity.Preference{
			Kind:       rapid.SampledFrom([]identity.Kind{"", identity.Auto, identity.Auto, identity.Arc, identity.VM}).Draw(r, "kind"),
			VMEndpoint: rapid.SampledFrom([]string{"", "http://127.0.0.1:6"}).Draw(r, "vm endpoint"),
		}

		named := inDefault || inDropIn || installed || strings.HasPrefix(env, "IMDS")
		var want identity.Kind
		switch {
		case prefer.Kind == identity.Arc || prefer.Kind == identity.VM:
			want = prefer.Kind
		case tag == azureTag && (!named || neverEnrolled):
			want = identity.VM
		case named || hasKeys:
			want = identity.Arc
		}

		client := identity.Client{
			Host: new(arc.NewLinuxHost(testhost.Tree(t, files), testhost.Getenv(strings.Fields(env)...))),
			Dial: func(_ context.Context, _, address string) (net.Conn, error) {
				if !netip.MustParseAddrPort(address).Addr().IsLoopback() {
					t.Errorf("discovery dialled %s", address)
				}
				return nil, syscall.ECONNREFUSED
			},
		}
		source, err := client.Discover(t.Context(), prefer)
		if source.Kind != want || (want == "") != (reasonOf(err) == identity.NoSource) || (want == "") != (source.Evidence == "") {
			r.Fatalf("got %+v, %v; want %q", source, err, want)
		}
	})
}
