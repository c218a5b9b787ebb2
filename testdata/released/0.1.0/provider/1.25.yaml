# Pulls from Azure Container Registry for kubelet 1.25 on linux. Start kubelet with:
#   --image-credential-provider-config=/etc/kubernetes/credential-providers.yaml
#   --image-credential-provider-bin-dir=/usr/lib/arclogin/providers
# kubelet does not start unless both this file and /usr/lib/arclogin/providers/arclogin exist.
# This kubelet has no v1 config: it would exit on one. Leave the KubeletCredentialProviders gate on.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: CredentialProviderConfig
providers:
- apiVersion: credentialprovider.kubelet.k8s.io/v1beta1
  args:
  - acr
  defaultCacheDuration: 10m0s
  matchImages:
  - '*.azurecr.io'
  - '*.*.geo.azurecr.io'
  - '*.azurecr.cn'
  - '*.*.geo.azurecr.cn'
  - '*.azurecr.us'
  - '*.*.geo.azurecr.us'
  - '*.azurecr.de'
  - '*.*.geo.azurecr.de'
  name: arclogin
