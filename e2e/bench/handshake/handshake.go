// Package handshake does the bare Arc handshake with the standard library and no checks.
// It is what the benchmark measures arclogin against, and is not safe to use.
package handshake

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"
)

// Main prints a token for the audience in the first argument.
func Main() {
	if err := handshake(); err != nil {
		log.Fatal(err)
	}
}

func handshake() error {
	req, err := http.NewRequest(http.MethodGet, "http://127.0.0.1:40342/metadata/identity/oauth2/token?api-version=2020-06-01&resource="+os.Args[1], nil)
	if err != nil {
		return err
	}
	var reply struct {
		Token string `json:"access_token"`
	}
	send := func() (challenge string, err error) {
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return "", err
		}
		defer resp.Body.Close()
		return resp.Header.Get("Www-Authenticate"), json.NewDecoder(resp.Body).Decode(&reply)
	}

	req.Header.Set("Metadata", "true")
	challenge, err := send()
	if err != nil {
		return err
	}
	key, err := os.ReadFile(strings.TrimPrefix(challenge, "Basic realm="))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Basic "+string(key))
	if _, err := send(); err != nil {
		return err
	}
	_, err = fmt.Printf(`{"status":{"token":%q}}`+"\n", reply.Token)
	return err
}
