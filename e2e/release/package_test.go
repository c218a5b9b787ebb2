//go:build e2e && linux

package release

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/testhost"
)

const maxBinarySize = 14 << 20

var checkout, _ = filepath.Abs("../..")

func TestMain(m *testing.M) { testhost.Main(m) }

// shell runs a script in dir, which is never the checkout, and returns all that it printed.
func shell(t *testing.T, dir, script string) string {
	t.Helper()
	if os.Getenv("ARCLOGIN_DIST") == "" {
		testhost.Unable(t, `run this through "make test-dist"`)
	}
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "CHECKOUT="+checkout, "DIST="+os.Getenv("ARCLOGIN_DIST"), "EMULATOR="+testhost.Binary("arc-emulator"), "MAKEFLAGS=")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s\n%v\n%s", script, err, output)
	}
	return string(output)
}

func expect(t *testing.T, output string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(output, want) {
			t.Errorf("no %q in:\n%s", want, output)
		}
	}
}

// checkInstalled uses everything that was installed under dir/usr.
func checkInstalled(t *testing.T, dir string) {
	t.Helper()
	expect(t, shell(t, dir, `"$EMULATOR" run -- env -i usr/bin/arclogin -o claims`), emulator.SystemIdentity.ObjectID)
	// A container is given the provider directory and nothing else.
	alone := t.TempDir()
	shell(t, dir, `cp -a usr/lib/arclogin/providers/. `+alone)
	for _, provider := range []string{"arclogin acr", "acr-credential-provider", "azure-acr-credential-provider", "azure-acr-credential-provider-linux-amd64"} {
		expect(t, shell(t, alone, `"$EMULATOR" run --cloud -- ./`+provider+` <"$CHECKOUT/testdata/acr/request.json"`), `"password":"eyJ`)
	}
	expect(t, shell(t, dir, `echo edge.azurecr.io | "$EMULATOR" run --cloud -- usr/bin/docker-credential-arclogin get`), `"Secret": "eyJ`)
	expect(t, shell(t, dir, `usr/bin/arclogin version`), "(commit "+strings.TrimSpace(shell(t, dir, `git -C "$CHECKOUT" rev-parse --short=12 HEAD`)))
	expect(t, shell(t, dir, `zcat usr/share/man/man1/arclogin.1.gz | groff -man -Tascii -P-cbou`), "EXIT STATUS")
	expect(t, shell(t, dir, `cat usr/share/doc/arclogin/*`), "The arclogin authors", "/azidentity@", "k8s.io/client-go@")
	expect(t, shell(t, dir, `cat usr/share/arclogin/systemd/*`), "ExecStartPre=", "--image-credential-provider-bin-dir=/usr/lib/arclogin/providers")
	expect(t, shell(t, dir, `zsh -n usr/share/zsh/*/_arclogin
		bash -c '. usr/share/bash-completion/completions/arclogin; COMP_WORDS=(arclogin doctor --wa) COMP_CWORD=2; _arclogin; echo "<$COMPREPLY>"'`), "<--wait>")
}

const emptyDpkgRoot = "mkdir -p var/lib/dpkg/updates var/lib/dpkg/info var/log; touch var/lib/dpkg/status\n"

func TestDeb(t *testing.T) {
	root := t.TempDir()
	shell(t, root, emptyDpkgRoot+`dpkg --root="$PWD" --log=/dev/null --path-include='*' --install "$DIST"/*_amd64.deb`)
	checkInstalled(t, root)
	if extra := shell(t, root, `ls var/lib/dpkg/info | grep -E 'inst$|rm$' || true; ls -d etc 2>/dev/null || true`); extra != "arclogin.prerm\n" {
		t.Errorf("want no script but the warning, and no files in /etc; got %s", extra)
	}
	expect(t, shell(t, root, `dpkg-deb --field "$DIST"/*_arm64.deb Architecture`), "arm64")
}

func TestRPM(t *testing.T) {
	root := t.TempDir()
	shell(t, root, `rpm --root="$PWD" --nodeps --install "$DIST"/*.x86_64.rpm`)
	checkInstalled(t, root)
	scripts := shell(t, root, `rpm --root="$PWD" --query --scripts --package "$DIST"/*.rpm | grep -oE '^[a-z]+ (scriptlet|program)' | sort -u`)
	if scripts != "preuninstall scriptlet\n" {
		t.Errorf("want no script but the warning; got %s", scripts)
	}
}

func TestTarball(t *testing.T) {
	root := t.TempDir()
	shell(t, root, `mkdir usr; tar -C usr -xzf "$DIST"/*_linux_amd64.tar.gz`)
	checkInstalled(t, root)
}

// In 0.1.0 the program was in bin and the link in the provider directory, so an upgrade swaps the two.
func TestUpgradeFromTheFirstLayout(t *testing.T) {
	old := testhost.Tree(t, map[string]string{"program": "#!/bin/sh\n", "nfpm.yaml": `
name: arclogin
version: 0.1.0
arch: amd64
maintainer: The arclogin authors
contents:
  - {src: program, dst: /usr/bin/arclogin}
  - {type: symlink, src: ../../../bin/arclogin, dst: /usr/lib/arclogin/providers/arclogin}
  - {type: symlink, src: ../../../bin/arclogin, dst: /usr/lib/arclogin/providers/acr-credential-provider}
`})
	shell(t, old, `for kind in deb rpm; do "$ARCLOGIN_TOOLS/nfpm/nfpm" package --target old.$kind; done
		mkdir -p bin lib/arclogin/providers; cp program bin/arclogin; ln -s ../../../bin/arclogin lib/arclogin/providers/arclogin`)
	for name, script := range map[string]string{
		"deb":     emptyDpkgRoot + `for deb in "$OLD/old.deb" "$DIST"/*_amd64.deb; do dpkg --root="$PWD" --log=/dev/null --path-include='*' --install "$deb"; done`,
		"rpm":     `for rpm in "$OLD/old.rpm" "$DIST"/*.x86_64.rpm; do rpm --root="$PWD" --nodeps --upgrade "$rpm"; done`,
		"tarball": `mkdir usr; cp -a "$OLD/bin" "$OLD/lib" usr; tar -C usr -xzf "$DIST"/*_linux_amd64.tar.gz`,
		"make":    `mkdir usr; cp -a "$OLD/bin" "$OLD/lib" usr; make -C "$CHECKOUT" install BIN="$PWD/built" PREFIX="$PWD/usr"`,
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			shell(t, root, "OLD='"+old+"'\n"+script)
			checkInstalled(t, root)
		})
	}
}

func TestInstallFromAClone(t *testing.T) {
	root := t.TempDir()
	shell(t, root, `git clone --quiet "file://$CHECKOUT" clone; make -C clone install PREFIX="$PWD/usr"; rm -rf clone`)
	checkInstalled(t, root)
}

func TestDistIsReproducible(t *testing.T) {
	shell(t, t.TempDir(), `(cd "$DIST" && sha256sum --check --quiet SHA256SUMS && test $(wc -l <SHA256SUMS) = 7)
		umask 077; make -C "$CHECKOUT" dist DIST="$PWD/again"; diff "$DIST/SHA256SUMS" again/SHA256SUMS`)
}

func TestBinariesAreStaticStrippedAndSmall(t *testing.T) {
	dir := t.TempDir()
	shell(t, dir, `unzip -q "$DIST"/*.zip; for arch in amd64 arm64; do tar -xzOf "$DIST"/*_linux_$arch.tar.gz lib/arclogin/providers/arclogin >$arch; done`)
	for _, name := range []string{"amd64", "arm64", "arclogin.exe"} {
		path := filepath.Join(dir, name)
		size := testhost.Must(os.Stat(path))(t).Size()
		if t.Logf("%s: %.2f MiB", name, float64(size)/(1<<20)); size > maxBinarySize {
			t.Errorf("%s is over 14 MiB", name)
		}
		if name == "arclogin.exe" {
			continue
		}
		if file := testhost.Must(elf.Open(path))(t); file.Section(".interp") != nil || file.Section(".symtab") != nil {
			t.Errorf("%s is not static and stripped", name)
		}
	}
}
