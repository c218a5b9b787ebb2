package credential_test

import (
	"fmt"
	"time"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/credential"
)

func ExampleMarshalExec() {
	// A plugin passes os.Getenv("KUBERNETES_EXEC_INFO").
	version, err := credential.ParseExecInfo(`{"apiVersion": "client.authentication.k8s.io/v1"}`)
	if err != nil {
		fmt.Println(err)
		return
	}
	now := time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)
	document, _ := credential.MarshalExec(version, "example", credential.EarlyExpiry(now, time.Hour))
	fmt.Printf("%s", document)
	// Output: {"kind":"ExecCredential","apiVersion":"client.authentication.k8s.io/v1","spec":{"interactive":false},"status":{"expirationTimestamp":"2030-01-01T12:55:00Z","token":"example"}}
}

func ExampleKubeconfig_RemoveOtherCredentials() {
	config := credential.NewKubeconfig(clientcmdv1.Cluster{Server: "https://api.example"})
	config.User.Token = "a bootstrap token, which would turn the plugin off"
	config.User.Exec = &clientcmdv1.ExecConfig{Command: "/usr/bin/arclogin"}
	fmt.Println(config.RemoveOtherCredentials())
	// Output: [token]
}
