package released

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	configv1 "k8s.io/kubelet/config/v1"
	providerv1 "k8s.io/kubelet/pkg/apis/credentialprovider/v1"
	"sigs.k8s.io/yaml"

	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/testhost"
)

// apiServer allows everything, and at /caller says who is asking.
func apiServer(t *testing.T) *httptest.Server {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := `{"status": {"allowed": true, "userInfo": {"username": "node"}}}`
		if r.URL.Path == "/caller" {
			reply = fmt.Sprint(decoded(r.Header.Get("Authorization")), r.Header["Impersonate-User"], r.Header["Impersonate-Group"])
		}
		_, _ = io.WriteString(w, reply)
	}))
	t.Cleanup(server.Close)
	return server
}

// install copies a fixture, and changes only the addresses and paths that differ from run to run.
func install(t *testing.T, name string, api *httptest.Server) (path, text string) {
	encode := base64.StdEncoding.EncodeToString
	text = strings.NewReplacer(
		"/usr/bin/arclogin", testhost.Binary("arclogin"),
		"https://api.example:443", api.URL,
		encode([]byte(read(t, "ca.crt"))), encode(emulator.CertificatePEM(api.Certificate())),
		"http://127.0.0.1:8169", os.Getenv("ARCLOGIN_VM_ENDPOINT"),
		"http://proxy.example:3128", os.Getenv("HTTPS_PROXY"),
		"/etc/ssl/proxy.pem", os.Getenv("SSL_CERT_FILE"),
	).Replace(read(t, name))
	path = filepath.Join(t.TempDir(), "file.yaml")
	testhost.Write(t, path, text)
	return path, text
}

func TestKubeconfigs(t *testing.T) {
	t.Parallel()
	if !testhost.InSandbox(t, "--cloud") {
		return
	}
	api := apiServer(t)
	const itself = "[] []"
	for name, want := range map[string][]string{
		"new":         {system, aks, itself},
		"node-name":   {system, aks, "[system:node:edge-01] [system:nodes]"},
		"vm":          {system, aks, itself},
		"client-id":   {user, aks, itself},
		"object-id":   {user, aks, itself},
		"resource-id": {user, aks, itself},
		"system-only": {system, aks, itself},
		"server-id":   {system, "api://edge", itself},
		"spn":         {app, aks, itself},
	} {
		path, text := install(t, "kubeconfig/"+name+".yaml", api)
		config := testhost.Must(clientcmd.BuildConfigFromFlags("", path))(t)
		reply, err := testhost.Must(rest.HTTPClientFor(config))(t).Get(config.Host + "/caller")
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		caller := string(testhost.Must(io.ReadAll(reply.Body))(t))
		reply.Body.Close()
		for _, part := range want {
			if !strings.Contains(caller, part) {
				t.Errorf("%s: want %s, but the API server saw %s", name, part, caller)
			}
		}
		if again := shell(t, "arclogin kubeconfig --from '"+path+"'", 0); again != text {
			t.Errorf("%s: converting it changed\n%s\ninto\n%s", name, text, again)
		}
		if got := doctor(t, "arclogin doctor --kubeconfig '"+path+"'", 0); !slices.Contains(got, "authorization:ok") {
			t.Errorf("%s: doctor says %v", name, got)
		}
	}
}

func TestProviderConfigs(t *testing.T) {
	t.Parallel()
	if !testhost.InSandbox(t, "--cloud") {
		return
	}
	api := apiServer(t)
	for name, c := range map[string]struct{ kubelet, host, who string }{
		"1.25":         {"1.25", "edge.azurecr.io", system},
		"1.29":         {"1.29", "edge.azurecr.cn", system},
		"1.34":         {"1.34", "edge.azurecr.us", system},
		"per-pod-1.33": {"1.33", "edge.azurecr.io", app},
		"per-pod-1.34": {"1.34", "edge.azurecr.io", app},
		"mirror":       {"1.34", "mcr.microsoft.com", system},
		"suffix":       {"1.34", "edge.azurecr.example.com", system},
		"windows":      {"1.29", "edge.azurecr.io", system},
		"vm-client-id": {"1.34", "edge.azurecr.io", user},
	} {
		path, text := install(t, "provider/"+name+".yaml", api)
		var config configv1.CredentialProviderConfig
		testhost.Check(t, yaml.UnmarshalStrict([]byte(text), &config))
		provider, dir := config.Providers[0], filepath.Dir(path)
		program := filepath.Join(dir, provider.Name)
		testhost.Check(t, os.Symlink(testhost.Binary("arclogin"), program))

		request := providerv1.CredentialProviderRequest{Image: c.host + "/app"}
		request.Kind, request.APIVersion = "CredentialProviderRequest", provider.APIVersion
		if pod := provider.TokenAttributes; pod != nil {
			request.ServiceAccountToken = string(testhost.Must(os.ReadFile(os.Getenv("ARC_EMULATOR_DIR") + "/federated-token"))(t))
			keys := pod.RequiredServiceAccountAnnotationKeys
			request.ServiceAccountAnnotations = map[string]string{keys[0]: emulator.Application.ClientID, keys[1]: emulator.TenantID}
		}
		row{
			fmt.Sprintf("echo '%s' | '%s' '%s'", testhost.Must(json.Marshal(request))(t), program, strings.Join(provider.Args, "' '")),
			`"apiVersion":"` + provider.APIVersion + `".*"` + c.host + `":\{"username":"00000000-0000-0000-0000-000000000000","password":"\{[^}]*` + c.who,
		}.check(t)

		line := fmt.Sprintf("arclogin doctor --image-config '%s' --image-bin-dir '%s' --kubelet-version %s", path, dir, c.kubelet)
		if got := doctor(t, line, 0); !slices.Contains(got, "image-config:ok") {
			t.Errorf("%s: doctor says %v", name, got)
		}
	}
}
