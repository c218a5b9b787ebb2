package emulator

import (
	"crypto"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// The files of a state directory.
const (
	// CAFile is the one that clients need.
	CAFile         = "ca.pem"
	caKeyFile      = "ca.key"
	signingKeyFile = "signing.key"
)

// Keys are what others come to trust an emulator by.
type Keys struct {
	Signing   *rsa.PrivateKey
	Authority *Authority
}

// NewKeys makes fresh keys.
func NewKeys() (Keys, error) {
	signing, errSigning := newSigningKey()
	authority, errAuthority := NewAuthority()
	return Keys{signing, authority}, errors.Join(errSigning, errAuthority)
}

// KeptKeys returns the keys in dir, which it makes and stores the first time.
func KeptKeys(dir string) (Keys, error) {
	if _, err := os.Stat(filepath.Join(dir, CAFile)); !errors.Is(err, fs.ErrNotExist) {
		return loadKeys(dir)
	}
	keys, err := NewKeys()
	if err != nil {
		return Keys{}, err
	}
	return keys, keys.store(dir)
}

func (k Keys) store(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, key := range map[string]crypto.PrivateKey{signingKeyFile: k.Signing, caKeyFile: k.Authority.Key} {
		encoded, err := KeyPEM(key)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name), encoded, 0o600); err != nil {
			return err
		}
	}
	// Last, because it marks the directory as complete.
	return os.WriteFile(filepath.Join(dir, CAFile), CertificatePEM(k.Authority.Certificate), 0o644)
}

func loadKeys(dir string) (Keys, error) {
	ca, err := tls.LoadX509KeyPair(filepath.Join(dir, CAFile), filepath.Join(dir, caKeyFile))
	if err != nil {
		return Keys{}, fmt.Errorf("the CA in %s: %w", dir, err)
	}
	caKey, _ := ca.PrivateKey.(crypto.Signer) // every key that tls loads is one

	path := filepath.Join(dir, signingKeyFile)
	encoded, err := os.ReadFile(path)
	if err != nil {
		return Keys{}, err
	}
	if block, _ := pem.Decode(encoded); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if signing, ok := parsed.(*rsa.PrivateKey); ok {
			return Keys{signing, &Authority{ca.Leaf, caKey}}, nil
		}
	}
	return Keys{}, fmt.Errorf("%s is not an RSA key in PKCS #8 PEM", path)
}
