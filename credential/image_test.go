package credential

import (
	"os"
	"strings"
	"testing"

	providerv1 "k8s.io/kubelet/pkg/apis/credentialprovider/v1"
	providerv1alpha1 "k8s.io/kubelet/pkg/apis/credentialprovider/v1alpha1"
	"sigs.k8s.io/yaml"

	"github.com/arclogin/arclogin/internal/testhost"
)

func TestTheOldestKubeletCanDecodeTheAnswer(t *testing.T) {
	sample := strings.Replace(string(testhost.Must(os.ReadFile("../testdata/acr/request.json"))(t)), "/v1", "/v1alpha1", 1)
	for form, data := range testhost.SavedForms(sample) {
		request := testhost.Must(ParseImageRequest(data))(t)
		answer := testhost.Must(MarshalImageResponse(request, providerv1.CredentialProviderResponse{
			CacheKeyType: providerv1.RegistryPluginCacheKeyType, Auth: map[string]providerv1.AuthConfig{request.Image: {Password: "p"}},
		}))(t)
		var got providerv1alpha1.CredentialProviderResponse
		if err := yaml.UnmarshalStrict(answer, &got); err != nil || got.APIVersion != providerv1alpha1.SchemeGroupVersion.String() || got.Auth["edge.azurecr.io/team/app"].Password != "p" {
			t.Errorf("%s: %s, %v", form, answer, err)
		}
	}
}

func FuzzImageRequest(f *testing.F) {
	f.Add(testhost.Must(os.ReadFile("../testdata/acr/request.json"))(f))
	f.Add([]byte(`{"kind":"CredentialProviderRequest","apiVersion":"hunter2","serviceAccountToken":"hunter2"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		request, err := ParseImageRequest(data)
		if err == nil && request.Image == "" || err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %+v, %v", request, err)
		}
	})
}
