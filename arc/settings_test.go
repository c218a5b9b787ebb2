package arc

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/settings"
	"github.com/arclogin/arclogin/internal/testhost"
)

const (
	shellFile   = "etc/default/himds"
	systemdFile = "lib/systemd/system.conf.d/azcmagent.conf"
	port1       = "http://localhost:1" + tokenPath
)

func settingsFrom(t *testing.T, files map[string]string, env ...string) (Settings, error) {
	t.Helper()
	return NewLinuxHost(testhost.Tree(t, files), testhost.Getenv(env...)).Settings()
}

var goodFiles = []struct{ file, text, want string }{
	{shellFile, "IMDS_ENDPOINT=http://localhost:1", port1},
	{shellFile, "  export\tIMDS_ENDPOINT = 'http://localhost:1/'  # the agent", port1},
	{shellFile, `IMDS_ENDPOINT="http://localhost:1"; export IMDS_ENDPOINT`, port1},
	{shellFile, "export A=1 IMDS_ENDPOINT=http://localhost:$A B=2", port1},
	{shellFile, "port=1\nBASE=\"http://localhost:${port}\"\nIDENTITY_ENDPOINT=$BASE" + tokenPath, port1},
	{shellFile, "IMDS_ENDPOINT=http://local\\\nhost:1", port1},
	{shellFile, "IMDS_ENDPOINT=bad\nIMDS_ENDPOINT=http://localhost:1", port1},
	{shellFile, "if true; then\nX=\"open\nY=$(date)\nDIR=C:\\\nIMDS_ENDPOINT=http://localhost:1\nfi", port1},
	{shellFile, "# a comment \\\nIMDS_ENDPOINT=http://localhost:1", port1},
	{shellFile, "IMDS_ENDPOINT=http://[::1]:1", "http://[::1]:1" + tokenPath},
	{shellFile, "export PATH=$PATH:/x HOST=$(uname -n) IMDS_ENDPOINT=http://localhost:1", port1},
	{shellFile, "set -a; A=`id -u`; IMDS_ENDPOINT=http://localhost:1", port1},
	{shellFile, "SUFFIX=\nIMDS_ENDPOINT=http://localhost:1${SUFFIX}", port1},
	{shellFile, "echo '; IMDS_ENDPOINT=a' # or; IMDS_ENDPOINT=b", ""},
	{shellFile, `declare -x IMDS_ENDPOINT="http://localhost:1"`, port1},
	{shellFile, "readonly IMDS_ENDPOINT=http://localhost:1", port1},
	{shellFile, "[Service]\nEnvironment=\"A=b\" \"IMDS_ENDPOINT=http://localhost:1\"", port1},
	{shellFile, `[ -n "$IMDS_ENDPOINT" ] || logger "${IMDS_ENDPOINT:-none}" # IMDS_ENDPOINT=a`, ""},
	{shellFile, "IMDS_ENDPOINT=http://localhost:1\nEnvironment=\nlogger \"using IMDS_ENDPOINT=$IMDS_ENDPOINT\"", port1},
	{shellFile, "#IMDS_ENDPOINT=http://localhost:1", ""},
	{shellFile, "IMDS_ENDPOINT=http://localhost:1\nIMDS_ENDPOINT= # off", ""},
	{shellFile, "MY_IMDS_ENDPOINT=http://localhost:1", ""},
	{shellFile, "IDENTITY_ENDPOINT=https://app.example\nIDENTITY_HEADER=x", ""},
	{systemdFile, "[Manager]\nDefaultEnvironment=IMDS_ENDPOINT=http://localhost:1", port1},
	{systemdFile, `DefaultEnvironment = "A=b c" 'IMDS_ENDPOINT=http://localhost:1' D=$e`, port1},
	{systemdFile, `DefaultEnvironment=IMDS_ENDPOINT="http://localhost:1" # the agent`, port1},
	{systemdFile, "DefaultEnvironment=A=1\\\n# between\n  \"IMDS_ENDPOINT=http://localhost:1\"", port1},
	{systemdFile, "DefaultEnvironment=IMDS_ENDPOINT=http://localhost:1\nDefaultEnvironment=\"A=open", port1},
	{systemdFile, "DefaultEnvironment=IMDS_ENDPOINT=http://localhost:1\nDefaultEnvironment=", ""},
	{systemdFile, ";DefaultEnvironment=IMDS_ENDPOINT=http://localhost:1", ""},
	{systemdFile, "ManagerEnvironment=IMDS_ENDPOINT=http://localhost:1", ""},
}

func TestSettingsFiles(t *testing.T) {
	for _, c := range goodFiles {
		got, err := settingsFrom(t, map[string]string{c.file: c.text})
		if err != nil || got.Endpoint != c.want {
			t.Errorf("%q: got %q, %v; want %q", c.text, got.Endpoint, err, c.want)
		}
	}
}

func TestBadValuesNameFileAndLine(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{shellFile, "\nIMDS_ENDPOINT=localhost:hunter2", "himds:2 is not an http:// URL"},
		{shellFile, "IMDS_ENDPOINT=http://me:hunter2@localhost", "himds:1 has more than a host"},
		{shellFile, "IMDS_ENDPOINT=http://localhost.example", "must be on loopback"},
		{shellFile, "IMDS_ENDPOINT=http://localhost:", "no valid port"},
		{shellFile, "IMDS_ENDPOINT=http://localhost:99999", "no valid port"},
		{shellFile, "IMDS_ENDPOINT=http://localhost:${PORT}", "no earlier line"},
		{shellFile, "IMDS_ENDPOINT=http://localhost:${PORT:-1}", "other than ${NAME}"},
		{shellFile, "IMDS_ENDPOINT=`hunter2`", "never run"},
		{shellFile, "IMDS_ENDPOINT=http://localhost hunter2", "more text"},
		{shellFile, "\nsetenv IMDS_ENDPOINT http://hunter2", "himds:2 is set in a form that is not read"},
		{shellFile, "set -x IMDS_ENDPOINT $hunter2", "himds:1 is set in a form"},
		{shellFile, "[ -e /x ] && IMDS_ENDPOINT=hunter2", "himds:1 is set in a form"},
		{shellFile, "if true; then IMDS_API_VERSION=hunter2; fi", "himds:1 is set in a form"},
		{shellFile, `$env:IDENTITY_ENDPOINT = "hunter2"`, "himds:1 is set in a form"},
		{shellFile, ": ${IMDS_ENDPOINT:=hunter2}", "himds:1 is set in a form"},
		{shellFile, "IMDS_ENDPOINT: http://hunter2", "himds:1 is set in a form"},
		{shellFile, "IMDS_API_VERSION=hunter2", "himds:1 is not an API version"},
		{shellFile, "A=xx\n" + strings.Repeat("A=$A$A\n", 100) + "IMDS_ENDPOINT=$A", "himds:102 refers to"},
		{systemdFile, "[Manager]\n\nDefaultEnvironment=\"IMDS_ENDPOINT=http://localhost", "azcmagent.conf:3 has a quote"},
		{shellFile, strings.Repeat("#", safefile.MaxSize+1), "larger than 1 MiB"},
		{shellFile, "I\x00M\x00D\x00S\x00", "himds has NUL bytes"},
		{shellFile + "/", "", "not a regular file"},
	} {
		_, err := settingsFrom(t, map[string]string{c.file: c.text})
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60q: got %v; want %q", c.text, err, c.want)
		}
	}
}

func TestAnEarlierPlaceOverridesABadOne(t *testing.T) {
	got, err := settingsFrom(t, map[string]string{shellFile: "IMDS_ENDPOINT=bad"}, "IMDS_ENDPOINT=http://localhost:1")
	if err != nil || got.Endpoint != port1 || len(got.Ignored) != 1 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestSavedFormsReadTheSame(t *testing.T) {
	for _, file := range []string{shellFile, systemdFile} {
		sample := testhost.Must(os.ReadFile("../testdata/settings/" + filepath.Base(file)))(t)
		for form, data := range testhost.SavedForms(string(sample)) {
			got, err := settingsFrom(t, map[string]string{file: string(data)})
			if err != nil || got.Endpoint != DefaultEndpoint || got.APIVersion != "2021-02-01" {
				t.Errorf("%s, %s: got %+v, %v", file, form, got, err)
			}
		}
	}
}

func TestNeverEnrolled(t *testing.T) {
	for config, want := range map[string]bool{
		`{"resourceName":"","tenantId":"","cloud":"AzureCloud"}`: true,
		"\ufeff" + `{"ResourceName":null}`:                       true,
		`{}`:                                                     true,
		`{"resourceName":"","tenantId":"t"}`:                     false,
		`{"someNewLayout":{"resourceName":"pi"}}`:                false,
		`{"resourceName":"`:                                      false,
		`null`:                                                   false,
		``:                                                       false,
	} {
		root := testhost.Tree(t, map[string]string{"var/opt/azcmagent/agentconfig.json": config})
		if got := NewLinuxHost(root, testhost.Getenv()).NeverEnrolled(); got != want {
			t.Errorf("%s: got %v", config, got)
		}
	}
}

// Whatever a file holds, an endpoint that comes out of it is on loopback.
func FuzzSettings(f *testing.F) {
	for _, c := range goodFiles {
		f.Add([]byte(c.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		text, _ := safefile.Text("file", data)
		for _, found := range []settings.Variables{parseShell(text), settings.SystemdDefaults(text)} {
			var s Settings
			if s.add("file", found) != nil || s.Endpoint == "" {
				continue
			}
			if again, err := ParseEndpoint(s.Endpoint); err != nil || again.String() != s.Endpoint {
				t.Errorf("%q does not parse to itself: %v, %v", s.Endpoint, again, err)
			}
		}
	})
}
