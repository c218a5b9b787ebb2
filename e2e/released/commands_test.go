package released

import (
	"slices"
	"strings"
	"testing"

	"github.com/arclogin/arclogin/internal/emulator"
	"github.com/arclogin/arclogin/internal/testhost"
)

var arcloginRows = []row{
	{`arclogin`, `"kind":"ExecCredential".*` + system},
	{`arclogin version; arclogin --version; ./acr-credential-provider --version`, `^(arclogin \S+ \(commit [^\n]*\n){3}$`},
	{`arclogin help; arclogin --help; arclogin -h`, `(Usage.*){3}`},
	{`arclogin help acr; arclogin acr --help; arclogin acr -h`, `(Usage: arclogin acr .*){3}`},
	{`arclogin -v doctor`, system},

	{`arclogin get-token --output json --server-id api://edge`, `ExecCredential.*api://edge`},
	{`arclogin get-token -o token`, `^\{"iss[^\n]*` + aks + `[^\n]*\}\n$`},
	{`arclogin -o claims`, `^object ID: ` + system + `\nclient ID: ` + emulator.SystemIdentity.ClientID + `\ntenant:    ` + emulator.TenantID +
		`\naudience:  ` + aks + `\nexpires:   \d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ\n`},
	{`KUBERNETES_EXEC_INFO='{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}' arclogin`, `k8s.io/v1"`},
	{`KUBERNETES_EXEC_INFO='{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential"}' arclogin`, `k8s.io/v1beta1"`},
	{`IDENTITY_ENDPOINT=http://127.0.0.1:40342/metadata/identity/oauth2/token arclogin kubeconfig $NEW`, `http://127.0.0.1:40342`},
	{`IMDS_ENDPOINT=http://127.0.0.1:40342 IMDS_API_VERSION=2021-02-01 arclogin kubeconfig $NEW`, `http://127.0.0.1:40342.*2021-02-01`},

	// What kubelogin and the AKS Flex Node helper were given.
	{`arclogin token kubelogin --server-id api://edge`, `api://edge`},
	{`arclogin get-token --login msi --legacy --pop-enabled --pop-claims u=a --use-azurerm-env-vars=false`, system},
	{`arclogin get-token -l msi --cache-dir a --token-cache-dir a --logtostderr --username a --password a --login-hint a --redirect-url a --azure-pipelines-service-connection-id a`, system},
	{`for level in "-v 4" -v4 -v=4 "--v 4" --v=4; do arclogin get-token $level; done`, `(ExecCredential.*){5}`},
	{`AZURE_CLIENT_ID=$CLIENT arclogin --disable-environment-override`, system},
	{`AAD_SERVICE_PRINCIPAL_CLIENT_ID=$CLIENT arclogin`, user},
	{`AZURE_CLI_TIMEOUT=soon arclogin || echo $?`, `^2\n`},
	{`arclogin $SPN --client-secret $SECRET --environment AzurePublicCloud --disable-instance-discovery`, app},
	{`arclogin -l spn --client-id $APP -t $TENANT --client-secret $SECRET -e AzureChinaCloud -v 2>&1`, `login.chinacloudapi.cn.*` + app},
	{`arclogin $SPN --client-secret $SECRET --authority-host https://login.example -v 2>&1`, `login.example.*` + app},
	{`arclogin $SPN --client-certificate $PROOFS/client.pfx --client-certificate-password $SECRET`, app},
	{`arclogin $SPN -l workloadidentity --federated-token-file $PROOFS/federated-token`, app},
	{`AAD_LOGIN_METHOD=spn AZURE_CLIENT_ID=$APP AZURE_TENANT_ID=$TENANT AZURE_CLIENT_SECRET=$SECRET arclogin`, app},
	{`AAD_SERVICE_PRINCIPAL_CLIENT_SECRET=$SECRET AZURE_AUTHORITY_HOST=https://login.example arclogin $SPN -v 2>&1`, `login.example.*` + app},
	{`AZURE_CLIENT_CERTIFICATE_PATH=$PROOFS/client.pfx AZURE_CLIENT_CERTIFICATE_PASSWORD=$SECRET arclogin $SPN`, app},
	{`AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE=$PROOFS/client.pfx AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE_PASSWORD=$SECRET arclogin $SPN`, app},
	{`AZURE_FEDERATED_TOKEN_FILE=$PROOFS/federated-token arclogin $SPN -l workloadidentity`, app},
	{`AZURE_USERNAME=a AZURE_PASSWORD=a AAD_USER_PRINCIPAL_NAME=a AAD_USER_PRINCIPAL_PASSWORD=a arclogin`, system},

	{`arclogin kubeconfig $NEW --node-name edge-01 --command /opt/arclogin --server-id api://edge --out file; cat file`, `system:node:edge-01.*api://edge.*/opt/arclogin`},
	{`arclogin kubeconfig --from "$FIXTURES/kubelogin-spn.yaml" --context edge`, `command: \S*/arclogin`},

	{`ask edge.azurecr.example.com | arclogin acr --registry-suffix azurecr.example.com --registry-audience https://containerregistry.azure.net --authority-host https://login.example`, system},
	{`ask a.example | arclogin acr --registry-mirror a.example:edge.azurecr.io; ask b.example | arclogin acr -r b.example:edge.azurecr.io`, system + `.*"b.example".*` + system},

	// What acr-credential-provider was given.
	{`echo "{useManagedIdentityExtension: true, userAssignedIdentityID: $CLIENT}" >azure.json; ask | ./acr-credential-provider azure.json`, user},
	{`echo '{"cloud": "AzureStackCloud", "useManagedIdentityExtension": true}' >azure.json; echo '{"containerRegistryDNSSuffix": ".acr.example"}' >cloud.json
	  ask edge.acr.example | AZURE_ENVIRONMENT_FILEPATH=cloud.json arclogin acr azure.json`, system},
	{`ask | ./acr-credential-provider -v 2 --logtostderr --log-flush-frequency 5s --vmodule a=1`, system},
	{`ask | ./acr-credential-provider --ib-sni-name a 2>&1 || echo $?`, `--ib-sni-name needs --ib-apiserver-ip.*\n2\n`},

	{`arclogin acr-config --kubelet-version 1.29 --os windows --out file; cat file`, `name: arclogin.exe`},
	{`arclogin acr-config --kubelet-version 1.34 --per-pod --authority-host https://login.example`, `- https://login.example.*tokenAttributes`},
	{`AZURE_AUTHORITY_HOST=https://login.example arclogin acr-config --kubelet-version 1.34`, `- https://login.example`},
	{`arclogin acr-config --kubelet-version 1.34 --registry-suffix acr.example --registry-audience api://acr --registry-mirror a.example:edge.azurecr.io -r b.example:edge.azurecr.io`,
		`- acr.example.*- api://acr.*- a.example:edge.*- b.example:edge`},

	// The flags that name files are used with the fixtures.
	{`arclogin doctor --output text --wait 1s --server-id api://edge`, `api://edge`},
	{`arclogin doctor --registry edge.acr.example/app --registry-suffix acr.example --registry-audience https://containerregistry.azure.net`, `edge.acr.example`},
}

func TestArcloginCommandLines(t *testing.T) {
	t.Parallel()
	if !testhost.InSandbox(t, "--cloud") {
		return
	}
	for _, r := range arcloginRows {
		r.check(t)
	}
}

func TestIdentityFlagsOfEveryCommand(t *testing.T) {
	t.Parallel()
	if !testhost.InSandbox(t, "--cloud") {
		return
	}
	// The first digits are shared by all of an identity's IDs, so these match a token and a file alike.
	const isUser = `22222222-|userAssignedIdentities/nodes`
	for _, command := range []string{"get-token", "kubeconfig $NEW", "acr", "acr-config --kubelet-version 1.34", "doctor"} {
		for _, r := range []row{
			{`RUN --client-id $CLIENT --source arc --timeout 20s --verbose`, isUser},
			{`RUN --object-id $OBJECT -v`, isUser},
			{`RUN --identity-resource-id $RESOURCE`, isUser},
			{`AZURE_CLIENT_ID=$CLIENT RUN`, isUser},
			{`AZURE_CLIENT_ID=$CLIENT RUN --client-id=`, system + `|- --client-id=\n`},
			// With no agent to be found, only the VM service can answer.
			{`IMDS_ENDPOINT=$NOWHERE ARCLOGIN_VM_ENDPOINT=$NOWHERE RUN --source vm --vm-endpoint $VM`, system + `|- vm\n.*- http://127.0.0.1:\d\d`},
			{`IMDS_ENDPOINT=$NOWHERE ARCLOGIN_SOURCE=vm RUN`, system + `|- vm\n.*- http://127.0.0.1:\d\d`},
		} {
			r.line = "ask | " + strings.Replace(r.line, "RUN", "arclogin "+command, 1)
			r.check(t)
		}
	}
}

func TestExitCodes(t *testing.T) {
	t.Parallel()
	for code, line := range map[int]string{
		1:   `arc-emulator run -- arclogin >/dev/full`,
		2:   `arc-emulator run -- arclogin --no-such-flag`,
		3:   `arc-emulator run --host bare -- arclogin`,
		4:   `arc-emulator run --fault stopped -- arclogin --timeout 200ms`,
		5:   `arc-emulator run --unprivileged -- arclogin`,
		6:   `arc-emulator run --fault not-enrolled -- arclogin`,
		7:   `arc-emulator run --fault challenge-elsewhere -- arclogin`,
		8:   `ask | arc-emulator run --cloud --fault acr-refused -- arclogin acr`,
		125: `arc-emulator run --fault no-such-fault -- true`,
	} {
		shell(t, line, code)
	}
}

var faults = strings.Fields(`
	stopped silent unavailable throttled fail-after-key drop-after-key forget-key not-enrolled refused refused-after-key
	empty-token blank-token html oversized redirect no-challenge challenge-elsewhere challenge-link challenge-pipe
	challenge-large old-agent vm-stopped vm-404 vm-410 vm-429 vm-500 vm-no-identity vm-ambiguous acr-unavailable
	acr-throttled acr-firewall acr-refused acr-no-role acr-redirect acr-empty-token acr-future-certificate entra-unavailable`)

func TestEmulatorCommandLines(t *testing.T) {
	t.Parallel()
	const services = ` --fault unavailable:1 --agent-delay 1ms --token-life 1h --clock-error -1s --key-prefix /var/opt/azcmagent/tokens/ --cloud --log log `
	for _, r := range []row{
		{`arc-emulator; arc-emulator help; arc-emulator --help; arc-emulator -h; arc-emulator run --help; arc-emulator serve -h`, `(Usage.*){6}`},
		{`arc-emulator run --host arc` + services + `-- arclogin; cat log`, system + `.*agent GET`},
		{`arc-emulator run --host container -- arclogin`, system},
		{`arc-emulator run --host container-without-keys -- arclogin 2>&1 || echo $?`, `\n5\n$`},
		{`arc-emulator run --host bare --azure -- arclogin`, system},
		{`echo hello >himds; arc-emulator run --file /etc/default/himds=himds -- cat /etc/default/himds`, `^hello`},
		{`arc-emulator run --fault ` + strings.Join(faults, ",") + ` -- echo accepted`, `^accepted`},
		{`mkfifo out; arc-emulator serve --listen 127.0.0.1:0 --key-dir .` + services + `>out & head -n 6 out; kill $!; wait $!`,
			`^IMDS_ENDPOINT=.*\nARCLOGIN_VM_ENDPOINT=.*\nHTTPS_PROXY=.*\nSSL_CERT_FILE=.*\nARC_EMULATOR_DIR=`},
	} {
		r.check(t)
	}
	listed := strings.Split(shell(t, `arc-emulator faults | cut -d ' ' -f 1`, 0), "\n")
	for _, fault := range faults {
		if !slices.Contains(listed, fault) {
			t.Errorf("the fault %s is no longer listed", fault)
		}
	}
}
