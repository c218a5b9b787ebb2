package identity

import (
	"net/http"
	"os"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
)

// sdkSteering lists the variables by which the SDK would choose a source of its own.
// With either of the last two, it may ask the VM metadata address for a region,
// and not through our transport.
var sdkSteering = []string{
	"IDENTITY_ENDPOINT", "IMDS_ENDPOINT", "IDENTITY_HEADER", "IDENTITY_SERVER_THUMBPRINT", "MSI_ENDPOINT", "MSI_SECRET",
	"AZURE_REGIONAL_AUTHORITY_NAME", "MSAL_FORCE_REGION",
}

var sdkEnvironment sync.Mutex

// setSDKEnvironment makes variables all that steers the SDK, which has no option for
// a source, until restore is called. Nothing else changes the process environment.
func setSDKEnvironment(variables map[string]string) (restore func()) {
	sdkEnvironment.Lock()
	before := map[string]*string{}
	set := func(name string, value *string) {
		// These fail only for a name or value that could not have come from an environment.
		if value == nil {
			_ = os.Unsetenv(name)
		} else {
			_ = os.Setenv(name, *value)
		}
	}
	replace := func(name string, value *string) {
		if _, saved := before[name]; !saved {
			before[name] = nil
			if old, ok := os.LookupEnv(name); ok {
				before[name] = &old
			}
		}
		set(name, value)
	}
	for _, name := range sdkSteering {
		replace(name, nil)
	}
	for name, value := range variables {
		replace(name, &value)
	}
	return func() {
		for name, value := range before {
			set(name, value)
		}
		sdkEnvironment.Unlock()
	}
}

func sdkOptions(transport http.RoundTripper) azcore.ClientOptions {
	return azcore.ClientOptions{Transport: sdkTransport{transport}, Retry: policy.RetryOptions{MaxRetries: -1}}
}

// sdkTransport stands in for an http.Client, which would follow redirects.
type sdkTransport struct{ http.RoundTripper }

func (t sdkTransport) Do(req *http.Request) (*http.Response, error) { return t.RoundTrip(req) }
