apiVersion: v1
kind: Config
current-context: edge
clusters:
- name: edge
  cluster:
    server: https://edge.example:443
    certificate-authority: pki/ca.crt
    proxy-url: http://proxy.example:3128
    field-from-the-future: kept
    extensions:
    - name: fleet
      extension: {rack: 7, serial: 9007199254740993, note: "café"}
contexts:
- name: edge
  context: {cluster: edge, user: kubelet-bootstrap, namespace: kube-system}
- name: admin
  context: {cluster: edge, user: admin}
users:
- name: kubelet-bootstrap
  user:
    token: abcdef.emulated-secret
    as: someone
    as-groups: [edge]
- name: admin
  user: {client-certificate: pki/admin.crt, client-key: /etc/pki/admin.key}
