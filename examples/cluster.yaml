# An ordinary eksctl file. fitout adds eksctl's default add-ons: vpc-cni, kube-proxy, coredns and metrics-server.
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig

metadata:
  name: demo
  region: us-east-1
  version: "1.33"

iam:
  withOIDC: true
  serviceAccounts:
    - metadata: {name: reports, namespace: shop}
      attachPolicyARNs:
        - arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess

addons:
  - name: aws-ebs-csi-driver
    version: latest
    useDefaultPodIdentityAssociations: true

managedNodeGroups:
  - name: general
    instanceType: m7g.large
    minSize: 2
    maxSize: 6
