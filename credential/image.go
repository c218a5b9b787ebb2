package credential

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	providerv1 "k8s.io/kubelet/pkg/apis/credentialprovider/v1"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safefile"
)

// ParseImageRequest reads kubelet's request for image credentials. The older versions
// are subsets of v1, so its type serves for all. Errors never quote the request.
func ParseImageRequest(data []byte) (*providerv1.CredentialProviderRequest, error) {
	const group = providerv1.GroupName
	const notARequest = "is not a CredentialProviderRequest in JSON"
	text, err := safefile.Text("", data)
	if err != nil {
		return nil, badRequest(notARequest)
	}
	var request providerv1.CredentialProviderRequest
	err = json.Unmarshal([]byte(text), &request)
	switch {
	case err != nil, request.Kind != "CredentialProviderRequest":
		return nil, badRequest(notARequest)
	case !slices.Contains([]string{group + "/v1", group + "/v1beta1", group + "/v1alpha1"}, request.APIVersion):
		return nil, badRequest("has an apiVersion other than " + group + "/v1, v1beta1 or v1alpha1")
	case request.Image == "":
		return nil, badRequest("names no image")
	}
	return &request, nil
}

func badRequest(problem string) error {
	return badinput.Errorf("the request %s", problem).
		WithFix("kubelet sends it on stdin; 'arclogin help acr' shows one to try by hand")
}

// MarshalImageResponse returns response as one line of JSON, in the version of request.
func MarshalImageResponse(
	request *providerv1.CredentialProviderRequest, response providerv1.CredentialProviderResponse,
) ([]byte, error) {
	response.TypeMeta = metav1.TypeMeta{APIVersion: request.APIVersion, Kind: "CredentialProviderResponse"}
	return jsonLine(response)
}
