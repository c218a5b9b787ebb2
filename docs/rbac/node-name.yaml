# --node-name: the machine may act as this one node, and as nothing else.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: arclogin-node-NODE_NAME
rules:
- {apiGroups: [""], verbs: [impersonate], resources: [users], resourceNames: ["system:node:NODE_NAME"]}
- {apiGroups: [""], verbs: [impersonate], resources: [groups], resourceNames: ["system:nodes"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: arclogin-node-NODE_NAME-OBJECT_ID
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: arclogin-node-NODE_NAME}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: "OBJECT_ID"}
