apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: ${CLUSTER_NAME}
  region: ${AWS_REGION}
  version: "1.33"
vpc:
  subnetTags: {kubernetes.io/role/internal-elb: "1"}
  clusterEndpoints: {publicAccess: true, privateAccess: true}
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
  - {name: vpc-cni, version: latest, useDefaultPodIdentityAssociations: true}
  - {name: aws-ebs-csi-driver, useDefaultPodIdentityAssociations: true}
managedNodeGroups:
  - {name: general, instanceType: m6i.large, minSize: 2, maxSize: 6, privateNetworking: true}
