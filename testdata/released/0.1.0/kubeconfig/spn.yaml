apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJmRENDQVNHZ0F3SUJBZ0lVR1VhM0w4djlZMlBTNEt5SEFmeE5NbFpvVFVFd0NnWUlLb1pJemowRUF3SXcKRWpFUU1BNEdBMVVFQXd3SFkyeDFjM1JsY2pBZ0Z3MHlOakV5TWpVeE5qQXlNVE5hR0E4eU1USTJNVEl3TVRFMgpNREl4TTFvd0VqRVFNQTRHQTFVRUF3d0hZMngxYzNSbGNqQlpNQk1HQnlxR1NNNDlBZ0VHQ0NxR1NNNDlBd0VICkEwSUFCQktkUUxwTkpLdU9QN0tTUUVaODgwUTJrazNGMmN3LzVSdkdKVDdIN3dkNUtza1hpRU0vbmZHNC9nRGkKQ3Fabng0MnlybVMwQWp1MU1UenVJK213N0VLalV6QlJNQjBHQTFVZERnUVdCQlFMY1htV3RHSXE3aW92MzdNYwpzdXJ5Y1JVa25EQWZCZ05WSFNNRUdEQVdnQlFMY1htV3RHSXE3aW92MzdNY3N1cnljUlVrbkRBUEJnTlZIUk1CCkFmOEVCVEFEQVFIL01Bb0dDQ3FHU000OUJBTUNBMGtBTUVZQ0lRQytQd3F1NHRpano1TDNOVk1veDVubXRvdHEKS0tnQkY5Vm5jT2tHQnlpZXlnSWhBTSs1TDFObDV0ZStnSmJ5SDVWT0xXSDlsSi9UL1d2a1ZyTGcwU3ZjNE8zNwotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
    server: https://api.example:443
  name: edge
contexts:
- context:
    cluster: edge
    user: kubelet
  name: edge
current-context: edge
kind: Config
users:
- name: kubelet
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1
      args:
      - get-token
      - --server-id
      - 6dae42f8-4368-4678-94ff-3960e28e3630
      - --client-id
      - 33333333-0000-4000-8000-0000000000cc
      - --login
      - spn
      - --tenant-id
      - 7e4a4700-0000-4000-8000-000000000001
      - --environment
      - AzurePublicCloud
      command: /usr/bin/arclogin
      env:
      - name: HTTPS_PROXY
        value: http://proxy.example:3128
      - name: SSL_CERT_FILE
        value: /etc/ssl/proxy.pem
      - name: AZURE_CLIENT_SECRET
        value: emulated-secret
      interactiveMode: Never
