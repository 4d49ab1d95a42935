# A production cluster for an account with nothing in it: its own VPC, NAT, and an endpoint that only that VPC reaches.
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: ${CLUSTER_NAME}
  region: ${AWS_REGION}
  version: "1.33"
vpc:
  cidr: 10.20.0.0/16
  nat: {gateway: HighlyAvailable}
  clusterEndpoints: {publicAccess: false, privateAccess: true}
cloudWatch:
  clusterLogging: {enableTypes: [audit, authenticator]}
accessConfig:
  authenticationMode: API
  accessEntries:
    # Control Tower puts this role in every account. Add those that your people sign in with.
    - principalARN: arn:${AWS_PARTITION}:iam::${AWS_ACCOUNT_ID}:role/AWSControlTowerExecution
      accessPolicies:
        - policyARN: arn:${AWS_PARTITION}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy
          accessScope: {type: cluster}
addons:
  - {name: vpc-cni, useDefaultPodIdentityAssociations: true}
  - {name: aws-ebs-csi-driver, useDefaultPodIdentityAssociations: true}
managedNodeGroups:
  - {name: system, instanceType: m7g.large, minSize: 2, maxSize: 3, privateNetworking: true}
karpenter:
  version: 1.8.2
  withSpotInterruptionQueue: true
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: gp3
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
parameters: {type: gp3, encrypted: "true"}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  amiSelectorTerms: [{alias: al2023@latest}]
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  limits: {cpu: "200"}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
