# A cluster that is ready for applications: storage, load balancers, autoscaling and GitOps.
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig

metadata:
  name: demo
  region: us-east-1
  version: "1.33"

addons:
  - name: aws-ebs-csi-driver
    useDefaultPodIdentityAssociations: true

# The controllers run here. Karpenter starts the nodes for everything else.
managedNodeGroups:
  - name: system
    instanceType: m7g.large
    privateNetworking: true
    minSize: 2
    maxSize: 3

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
allowVolumeExpansion: true
parameters: {type: gp3, encrypted: "true"}
---
apiVersion: fitout/v1
kind: HelmRelease
metadata: {name: aws-load-balancer-controller}
spec:
  chart: aws-load-balancer-controller
  version: 1.14.0
---
apiVersion: fitout/v1
kind: HelmRelease
metadata: {name: argocd, namespace: argocd}
spec:
  chart: argo-cd
  repo: https://argoproj.github.io/argo-helm
  version: 9.0.0
  values:
    dex: {enabled: false}
    configs:
      secret:
        argocdServerAdminPassword: "{{resolve:secretsmanager:fitout/argocd:SecretString:passwordHash}}"
---
# fitout fills in the role, the subnets and the security group.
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
