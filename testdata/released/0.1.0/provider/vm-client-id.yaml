# Pulls from Azure Container Registry for kubelet 1.34 on linux. Start kubelet with:
#   --image-credential-provider-config=/etc/kubernetes/credential-providers.yaml
#   --image-credential-provider-bin-dir=/usr/lib/arclogin/providers
# kubelet does not start unless both this file and /usr/lib/arclogin/providers/arclogin exist.
# This kubelet has no built-in ACR support: without a provider, private pulls get 401.
apiVersion: kubelet.config.k8s.io/v1
kind: CredentialProviderConfig
providers:
- apiVersion: credentialprovider.kubelet.k8s.io/v1
  args:
  - acr
  - --source
  - vm
  - --client-id
  - 22222222-0000-4000-8000-0000000000cc
  - --vm-endpoint
  - http://127.0.0.1:8169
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
