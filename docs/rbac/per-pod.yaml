# Per-pod pulls: nodes may ask for their pods' tokens with the audience that Entra accepts.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: arclogin-per-pod
rules:
- {apiGroups: [""], verbs: [request-serviceaccounts-token-audience], resources: ["api://AzureADTokenExchange"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: arclogin-per-pod
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: arclogin-per-pod}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
