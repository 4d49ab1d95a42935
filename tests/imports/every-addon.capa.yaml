apiVersion: cluster.x-k8s.io/v1beta1
kind: Cluster
metadata: {name: lab}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: AWSManagedControlPlane
metadata: {name: lab-control-plane}
spec:
  eksClusterName: lab
  region: us-east-1
  version: v1.33.0
  sshKeyName: ops
  addons:
    - {name: kube-proxy, version: v1.33.0-eksbuild.2}
    - {name: vpc-cni, version: v1.19.5-eksbuild.1, conflictResolution: overwrite}
    - {name: coredns, version: v1.11.4-eksbuild.2, configuration: '{"replicaCount": 3}'}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachinePool
metadata: {name: general}
spec:
  replicas: 3
  template:
    spec:
      infrastructureRef: {kind: AWSManagedMachinePool, name: general}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSManagedMachinePool
metadata: {name: general}
spec:
  instanceType: m6i.large
  scaling: {minSize: 1, maxSize: 5}
  taints: [{key: spare, effect: prefer-no-schedule}]
  lifecycleHooks: [{name: drain}]
