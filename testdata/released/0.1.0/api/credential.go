package credential

import (
	"time"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	providerv1 "k8s.io/kubelet/pkg/apis/credentialprovider/v1"
)

func EarlyExpiry(now time.Time, life time.Duration) time.Time
func MarshalExec(version ExecVersion, token string, expiry time.Time) ([]byte, error)
func MarshalImageResponse(request *providerv1.CredentialProviderRequest, response providerv1.CredentialProviderResponse) ([]byte, error)
func ParseImageRequest(data []byte) (*providerv1.CredentialProviderRequest, error)

type ExecVersion string

const (
	ExecV1      ExecVersion = "client.authentication.k8s.io/v1"
	ExecV1beta1 ExecVersion = "client.authentication.k8s.io/v1beta1"
)

func ParseExecInfo(execInfo string) (ExecVersion, error)

type Kubeconfig struct {
	Cluster *clientcmdv1.Cluster
	User    *clientcmdv1.AuthInfo

	_ func() // the private fields made it incomparable
}

func NewKubeconfig(cluster clientcmdv1.Cluster) *Kubeconfig
func ParseKubeconfig(name string, data []byte, context string) (*Kubeconfig, error)
func (k *Kubeconfig) Marshal() ([]byte, error)
func (k *Kubeconfig) RemoveOtherCredentials() (removed []string)
func (k *Kubeconfig) ResolvePaths(dir string)
