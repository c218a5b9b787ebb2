// Package credential reads and writes Kubernetes' credential formats: ExecCredential,
// kubeconfig and kubelet's image credential messages. It knows nothing of Azure.
package credential

import (
	"encoding/json"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientauthv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	clientauthv1beta1 "k8s.io/client-go/pkg/apis/clientauthentication/v1beta1"

	"github.com/arclogin/arclogin/internal/badinput"
	"github.com/arclogin/arclogin/internal/safetext"
)

// ExecVersion is an API version of ExecCredential.
type ExecVersion string

// The versions that client-go accepts.
const (
	ExecV1      ExecVersion = "client.authentication.k8s.io/v1"
	ExecV1beta1 ExecVersion = "client.authentication.k8s.io/v1beta1"
)

// ParseExecInfo returns the version that a KUBERNETES_EXEC_INFO value asks for: v1 if it is empty.
func ParseExecInfo(execInfo string) (ExecVersion, error) {
	if strings.TrimSpace(execInfo) == "" {
		return ExecV1, nil
	}
	var info metav1.TypeMeta
	if json.Unmarshal([]byte(execInfo), &info) != nil {
		return "", badinput.Errorf("KUBERNETES_EXEC_INFO is not a JSON object").
			WithFix("unset it: client-go sets it when it runs this program")
	}
	version := ExecVersion(info.APIVersion)
	if version != ExecV1 && version != ExecV1beta1 {
		asked := safetext.Excerpt(info.APIVersion)
		return "", badinput.Errorf("KUBERNETES_EXEC_INFO asks for the unsupported version %q", asked).
			WithFix("set the exec stanza's apiVersion to " + string(ExecV1))
	}
	return version, nil
}

// MarshalExec returns an ExecCredential as one line of JSON.
func MarshalExec(version ExecVersion, token string, expiry time.Time) ([]byte, error) {
	kind := metav1.TypeMeta{APIVersion: string(version), Kind: "ExecCredential"}
	expires := &metav1.Time{Time: expiry}
	if version == ExecV1beta1 {
		status := &clientauthv1beta1.ExecCredentialStatus{Token: token, ExpirationTimestamp: expires}
		return jsonLine(clientauthv1beta1.ExecCredential{TypeMeta: kind, Status: status})
	}
	status := &clientauthv1.ExecCredentialStatus{Token: token, ExpirationTimestamp: expires}
	return jsonLine(clientauthv1.ExecCredential{TypeMeta: kind, Status: status})
}

func jsonLine[Message any](message Message) ([]byte, error) {
	data, err := json.Marshal(message)
	return append(data, '\n'), err
}

// EarlyExpiry returns the expiry to report for a token that has life left at now.
//
// client-go has no margin of its own, so the time is early by the lesser of five minutes
// and half the life. It is never past, which would rerun the plugin for every request:
// a token with no life left gets one minute, and the API server is the judge.
func EarlyExpiry(now time.Time, life time.Duration) time.Time {
	if life <= 0 {
		return now.Add(time.Minute).Truncate(time.Second)
	}
	// The format holds whole seconds.
	expiry := now.Add(life - min(5*time.Minute, life/2)).Truncate(time.Second)
	if !expiry.After(now) {
		return now.Truncate(time.Second).Add(time.Second)
	}
	return expiry
}
