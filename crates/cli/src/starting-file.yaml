# An eksctl ClusterConfig. `fitout schema` prints a JSON Schema for your editor.
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig

# The control plane must exist already, unless you pass --create-cluster.
metadata:
  name: "${CLUSTER_NAME}"
  region: ${AWS_REGION}

# Each add-on that calls AWS gets a role of its own, with the policies that EKS recommends.
addonsConfig:
  autoApplyPodIdentityAssociations: true

# In any order. With no version, an add-on gets EKS's default and then stays as it is.
addons:
  - name: vpc-cni
  - name: kube-proxy
  - name: coredns
  - name: eks-pod-identity-agent
  - name: aws-ebs-csi-driver

managedNodeGroups:
  - name: general
    instanceTypes: [m6i.large, m6a.large]
    minSize: 2
    maxSize: 6
    privateNetworking: true
    volumeEncrypted: true

# An administrator, which --create-cluster requires:
# accessConfig:
#   accessEntries:
#     - principalARN: arn:aws:iam::111122223333:role/admin
#       accessPolicies:
#         - policyARN: arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy
#           accessScope: {type: cluster}

# A role for one of your own workloads:
# iam:
#   podIdentityAssociations:
#     - namespace: shop
#       serviceAccountName: reports
#       permissionPolicyARNs: ["arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"]
