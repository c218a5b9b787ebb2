package safetext

import (
	"encoding/base64"
	"strings"
	"testing"
	"unicode"
)

func tokenWith(payload string) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"RS256"}`)) + "." + encode([]byte(payload)) + ".c2ln"
}

func TestParseClaims(t *testing.T) {
	got, err := ParseClaims(tokenWith(`{"oid":"o\u001b\n1","azp":"c","aud":["a","b"],"exp":86400}`))
	want := "object ID: o 1\nclient ID: c\ntenant:    (not in the token)\naudience:  a, b\nexpires:   1970-01-02T00:00:00Z"
	if err != nil || got.String() != want {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := ParseClaims("opaque"); err == nil {
		t.Error("an opaque token has claims")
	}
}

func FuzzClaims(f *testing.F) {
	f.Add(`{"oid":"o","appid":"c","tid":"t","aud":"a","exp":1e9,"iat":"1"}`)
	f.Add(`{"exp":1e400}`)
	f.Add(`null`)
	f.Fuzz(func(t *testing.T, payload string) {
		for _, token := range []string{payload, tokenWith(payload)} {
			got, _ := ParseClaims(token)
			lines := strings.Split(got.String(), "\n")
			if len(lines) != 5 || strings.ContainsFunc(strings.Join(lines, ""), unicode.IsControl) {
				t.Errorf("not five plain lines: %q", got)
			}
		}
	})
}
