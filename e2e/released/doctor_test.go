package released

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/arclogin/arclogin/internal/testhost"
)

// doctor runs line with -o json, checks the fields of the report, and returns each check as NAME:STATUS.
func doctor(t *testing.T, line string, code int) (checks []string) {
	t.Helper()
	// Maps, because a struct would also take a name in another case.
	var report map[string]any
	testhost.Check(t, json.Unmarshal([]byte(shell(t, line+" -o json", code)), &report))
	if report["ok"] != (code == 0) {
		t.Errorf("%s: ok is %v", line, report["ok"])
	}
	list, _ := report["checks"].([]any)
	for _, item := range list {
		check, _ := item.(map[string]any)
		field := func(name string) string {
			value, ok := check[name].(string)
			if !ok {
				t.Errorf("%s: %v lacks the string %q", line, item, name)
			}
			return value
		}
		if detail, remedy := field("detail"), field("remedy"); field("status") == "fail" && (detail == "" || remedy == "") {
			t.Errorf("%s: %v is not explained", line, item)
		}
		checks = append(checks, field("name")+":"+field("status"))
	}
	return checks
}

func TestDoctorChecks(t *testing.T) {
	t.Parallel()
	if !testhost.InSandbox(t, "--cloud") {
		return
	}
	kubeconfig, _ := install(t, "kubeconfig/new.yaml", apiServer(t))
	for _, c := range []struct {
		line string
		code int
		want string
	}{
		{`arclogin doctor --kubeconfig '` + kubeconfig + `' --registry edge.azurecr.io/app --image-config "$FIXTURES/provider/1.34.yaml" --image-bin-dir . --kubelet-version 1.34`, 0,
			`source:ok settings:ok enrolment:ok agent:ok key:ok token:ok kubeconfig:ok stanza:ok api-server:ok clock:ok
			authentication:ok authorization:ok registry:ok pull:ok image-config:ok`},
		{`AZURE_CLIENT_ID=$CLIENT arclogin doctor --client-id=`, 0, `source:ok settings:warn token:ok`},
		{`arclogin doctor --source vm --client-id $APP --registry edge.azurecr.io`, 6, `enrolment:skipped agent:ok key:skipped token:fail registry:skipped`},
	} {
		// New checks may come anywhere.
		got, want := doctor(t, c.line, c.code), strings.Fields(c.want)
		if known := slices.DeleteFunc(slices.Clone(got), func(check string) bool { return !slices.Contains(want, check) }); !slices.Equal(known, want) {
			t.Errorf("%s\nwant %v\ngot  %v", c.line, want, got)
		}
	}
}
