# Pulls from Azure Container Registry for kubelet 1.29 on linux. Start kubelet with:
#   --image-credential-provider-config=/etc/kubernetes/credential-providers.yaml
#   --image-credential-provider-bin-dir=/usr/lib/arclogin/providers
# kubelet does not start unless both this file and /usr/lib/arclogin/providers/arclogin exist.
# From this version the DisableKubeletCloudCredentialProviders gate is on, which turns off
# kubelet's built-in ACR support. Leave it on: this provider takes over.
apiVersion: kubelet.config.k8s.io/v1
kind: CredentialProviderConfig
providers:
- apiVersion: credentialprovider.kubelet.k8s.io/v1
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
