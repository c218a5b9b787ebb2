package arc_test

import (
	"errors"
	"fmt"

	"github.com/arclogin/arclogin/arc"
)

func ExampleHost_Settings() {
	// For this machine, use arc.NewHost(os.Getenv).
	environment := map[string]string{"IMDS_ENDPOINT": "http://localhost:40342"}
	host := arc.NewLinuxHost("/mnt/node-image", func(name string) string { return environment[name] })
	settings, err := host.Settings()
	fmt.Println(settings.Endpoint)
	fmt.Println(settings.Origin, err)
	// Output:
	// http://localhost:40342/metadata/identity/oauth2/token
	// IMDS_ENDPOINT in the environment <nil>
}

func ExampleHost_VetChallenge() {
	host := arc.Host{KeyDir: "/var/opt/azcmagent/tokens"}
	_, err := host.VetChallenge("Basic realm=/etc/shadow")
	fmt.Println(errors.Is(err, arc.ErrBadChallenge))
	// Output: true
}
