package kubeconfig

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"regexp"
	"strings"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/invocation"
	"github.com/arclogin/arclogin/internal/safefile"
	"github.com/arclogin/arclogin/internal/safetext"
)

// newCluster returns the entry for server, with the CA in caFile embedded.
func newCluster(ctx context.Context, server, caFile string) (cluster clientcmdv1.Cluster, err error) {
	// Without TLS, client-go does not run the plugin at all.
	if err := invocation.CheckURL("--server", server, "https"); err != nil {
		return cluster, err
	}
	data, err := safefile.ReadFile(ctx, caFile, safefile.MaxSize)
	if err == nil {
		data, err = CertificatesIn(caFile, data)
	}
	return clientcmdv1.Cluster{Server: server, CertificateAuthorityData: data}, err
}

// ClusterOnly returns the server and the CA that k names, and none of the credentials in k.From.
func (k Request) ClusterOnly(ctx context.Context) (cluster clientcmdv1.Cluster, err error) {
	if k.From == "" {
		return newCluster(ctx, k.Server, k.CAFile)
	}
	notify := k.Client.Notify
	k.Client.Notify = func(string) {} // what it says is about converting the file
	config, err := k.open(ctx, "")
	if err != nil {
		return cluster, err
	}
	from, where := config.Cluster, " in "+safetext.Line(k.From)
	if from.ProxyURL != "" {
		notify("the proxy-url" + where + " is not carried over; kubelet takes HTTPS_PROXY from its own environment")
	}
	ca := from.CertificateAuthorityData
	if len(ca) == 0 && from.CertificateAuthority != "" {
		ca, err = safefile.ReadFile(ctx, from.CertificateAuthority, safefile.MaxSize)
	}
	if err == nil {
		ca, err = CertificatesIn("the cluster"+where, ca)
	}
	cluster = clientcmdv1.Cluster{Server: from.Server, TLSServerName: from.TLSServerName, CertificateAuthorityData: ca}
	return cluster, cmp.Or(invocation.CheckURL("the server"+where, from.Server, "https"), err)
}

// CertificatesIn returns all of a file's certificates as PEM, and never a key that lies beside them.
// encoding/pem would pass over, in silence, one that is indented, damaged or joined to the last.
func CertificatesIn(name string, data []byte) (bundle []byte, err error) {
	const fix = "give the cluster's CA as PEM or DER; certificate-authority-data must be decoded with 'base64 -d'"
	certificates, errDER := x509.ParseCertificates(data)
	if errDER != nil {
		text, err := safefile.Text(name, data)
		if err != nil {
			return nil, err
		}
		// A line that is commented out, a key, any other block, or a certificate that has lost its BEGIN line.
		parts := regexp.MustCompile(`(?m:^\s*#.*)|(?s:BEGIN [A-Z ]*KEY-.*?-END)|BEGIN ([A-Z0-9 ]+)-+([^-]*)|\b(MI|LS0t)[A-Za-z0-9+/]{60}`)
		for _, at := range parts.FindAllStringIndex(text, -1) {
			block := parts.FindStringSubmatch(text[at[0]:at[1]])
			if !strings.HasSuffix(block[1], "CERTIFICATE") && block[1] != "PKCS7" && block[3] == "" {
				continue
			}
			der, _ := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(block[2]), ""))
			certificate, err := x509.ParseCertificate(der)
			if err != nil {
				line := 1 + strings.Count(text[:at[0]], "\n")
				return nil, badinput.Errorf("%s:%d: certificate %d is damaged, or is not plain X.509", safetext.Line(name), line, len(certificates)+1).WithFix("copy it again, or remove it")
			}
			certificates = append(certificates, certificate)
		}
	}
	for _, certificate := range certificates {
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}
	if bundle == nil {
		return nil, badinput.Errorf("%s holds no certificate", safetext.Line(name)).WithFix(fix)
	}
	return bundle, nil
}
