# Pulls from Azure Container Registry for kubelet 1.33 on linux. Start kubelet with:
#   --image-credential-provider-config=/etc/kubernetes/credential-providers.yaml
#   --image-credential-provider-bin-dir=/usr/lib/arclogin/providers
# kubelet does not start unless both this file and /usr/lib/arclogin/providers/arclogin exist.
# This kubelet has no built-in ACR support: without a provider, private pulls get 401.
# Only pods whose service account has both annotations get credentials; none gets the node's.
# Nodes need the verb request-serviceaccounts-token-audience on api://AzureADTokenExchange.
# This kubelet needs --feature-gates=KubeletServiceAccountTokenForCredentialProviders=true.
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
  tokenAttributes:
    requireServiceAccount: true
    requiredServiceAccountAnnotationKeys:
    - kubernetes.azure.com/acr-client-id
    - kubernetes.azure.com/acr-tenant-id
    serviceAccountTokenAudience: api://AzureADTokenExchange
