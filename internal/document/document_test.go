package document

import (
	"bytes"
	"strings"
	"testing"

	"pgregory.net/rapid"
	k8syaml "sigs.k8s.io/yaml"

	"github.com/arclogin/arclogin/internal/testhost"
)

var scalars = []string{
	"a", "a b", "y", "No", "ON", "oFF", "true", "True", "'yes'", `"off"`, "!!str yes", "!!bool yes", "!!str 1", "!custom 1",
	"~", "null", "''", "1", "-1", "+1", "0123", "0o17", "089", "0x1F", "0b11", "1_000", "1.0", "1.23456789", "1e3", ".5",
	"9007199254740993", "1:30", "2020-06-01", "2020-06-01T10:00:00Z", "!!timestamp 2020-06-01", "!!binary aGk=",
	"!!float 1", "!!int x", `"\u00e9\t<"`, "*text", "*first",
}

func drawYAML(r *rapid.T, depth int) string {
	kind := "scalar"
	if depth > 0 {
		kind = rapid.SampledFrom([]string{"scalar", "list", "mapping"}).Draw(r, "kind")
	}
	if kind == "scalar" {
		return rapid.SampledFrom(scalars).Draw(r, "scalar")
	}
	var items []string
	for range rapid.IntRange(0, 3).Draw(r, "items") {
		items = append(items, drawYAML(r, depth-1)+" ")
	}
	if kind == "list" {
		return "[" + strings.Join(items, ", ") + "]"
	}
	keys := []string{
		"a", "b", "yes", "1", "1.23456789", "2020-06-01", "*text ", "<<", "'<<'",
		"<<: *first , c", "<<: [*first , *second ], c",
	}
	for i := range items {
		items[i] = rapid.SampledFrom(keys).Draw(r, "key") + ": " + items[i]
	}
	return "{" + strings.Join(items, ", ") + "}"
}

// kubelet and client-go read these files too, and must see the same values.
func TestYAMLMeansWhatItDoesToKubernetes(t *testing.T) {
	const anchors = "text: &text t\nfirst: &first {a: 1}\nsecond: &second {a: 2, b: 2}\nblock: |\n  yes\nempty:\nvalue: "
	agrees := func(t rapid.TB, value string) {
		want, wantErr := k8syaml.YAMLToJSON([]byte(anchors + value))
		got, err := ToJSON("file", []byte(anchors+value))
		if !bytes.Equal(got, want) || (err == nil) != (wantErr == nil) {
			t.Errorf("%s gives %s, %v; want %s, %v", value, got, err, want, wantErr)
		}
	}
	for _, scalar := range append(scalars, ".inf", ".nan", "18446744073709551615", "<<", "{~: a}", "{[a]: b}") {
		agrees(t, scalar)
	}
	testhost.Property(t, func(r *rapid.T) { agrees(r, drawYAML(r, 3)) })
}

func TestEachFormGoesToItsParser(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\t\"a\": \"\\/\", // note\n}": `{"a":"\/"}`,
		"/* note */ {\"a\": 1} // end":    `{"a":1}`,
		"{ // note\n\"a\": 1}":            `{"a":1}`,
		"\t{ }":                           `{}`,
		"{} # note":                       `{}`,
		"{a: 1} # note":                   `{"a":1}`,
		"/a: 1":                           `{"/a":1}`,
		`"a": 1`:                          `{"a":1}`,
	} {
		got, err := ToJSON("file", []byte(text))
		if err != nil || strings.Join(strings.Fields(string(got)), "") != want {
			t.Errorf("%q gives %s, %v", text, got, err)
		}
	}
}

func TestAmbiguityIsReadAndThenNamed(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\nb: {c: 1}\na: 2":          "file:3 repeats a key",
		"{\"a\": 1,\n\"a\": 2}":          "file:2 repeats a key",
		"a: 1\n---\n---\nb: 2":           "file:3 starts a second document",
		"a: 1\n---\nb: ]":                "starts a second document",
		"---\na: 1\n---\n# end\n":        "",
		"a: &a {b: 1}\n<<: *a\n<<: *a\n": "",
	} {
		got := ""
		if err := testhost.Must(Parse("file", []byte(text)))(t).CheckUnambiguous(); err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}
