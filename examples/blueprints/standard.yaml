apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: ${CLUSTER_NAME}
  region: ${AWS_REGION}
addons:
  - {name: vpc-cni, version: latest, useDefaultPodIdentityAssociations: true}
  - {name: aws-ebs-csi-driver, useDefaultPodIdentityAssociations: true}
managedNodeGroups:
  - {name: general, instanceType: m6i.large, minSize: 2, maxSize: 6, privateNetworking: true}
