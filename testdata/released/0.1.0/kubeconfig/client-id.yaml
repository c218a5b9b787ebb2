apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJmRENDQVNHZ0F3SUJBZ0lVR1VhM0w4djlZMlBTNEt5SEFmeE5NbFpvVFVFd0NnWUlLb1pJemowRUF3SXcKRWpFUU1BNEdBMVVFQXd3SFkyeDFjM1JsY2pBZ0Z3MHlOakV5TWpVeE5qQXlNVE5hR0E4eU1USTJNVEl3TVRFMgpNREl4TTFvd0VqRVFNQTRHQTFVRUF3d0hZMngxYzNSbGNqQlpNQk1HQnlxR1NNNDlBZ0VHQ0NxR1NNNDlBd0VICkEwSUFCQktkUUxwTkpLdU9QN0tTUUVaODgwUTJrazNGMmN3LzVSdkdKVDdIN3dkNUtza1hpRU0vbmZHNC9nRGkKQ3Fabng0MnlybVMwQWp1MU1UenVJK213N0VLalV6QlJNQjBHQTFVZERnUVdCQlFMY1htV3RHSXE3aW92MzdNYwpzdXJ5Y1JVa25EQWZCZ05WSFNNRUdEQVdnQlFMY1htV3RHSXE3aW92MzdNY3N1cnljUlVrbkRBUEJnTlZIUk1CCkFmOEVCVEFEQVFIL01Bb0dDQ3FHU000OUJBTUNBMGtBTUVZQ0lRQytQd3F1NHRpano1TDNOVk1veDVubXRvdHEKS0tnQkY5Vm5jT2tHQnlpZXlnSWhBTSs1TDFObDV0ZStnSmJ5SDVWT0xXSDlsSi9UL1d2a1ZyTGcwU3ZjNE8zNwotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
    server: https://api.example:443
  name: default
contexts:
- context:
    cluster: default
    user: default
  name: default
current-context: default
kind: Config
users:
- name: default
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1
      args:
      - get-token
      - --server-id
      - 6dae42f8-4368-4678-94ff-3960e28e3630
      - --source
      - arc
      - --client-id
      - 22222222-0000-4000-8000-0000000000cc
      command: /usr/bin/arclogin
      env:
      - name: IDENTITY_ENDPOINT
        value: http://localhost:40342/metadata/identity/oauth2/token
      - name: IMDS_ENDPOINT
        value: http://localhost:40342
      interactiveMode: Never
      provideClusterInfo: false
