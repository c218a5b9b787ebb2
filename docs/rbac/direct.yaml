# Direct use: the machine has a kubelet's rights over the whole cluster, every Secret included.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: arclogin-direct-OBJECT_ID
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: "OBJECT_ID"}
