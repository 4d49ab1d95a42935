format: 1
units:
  - {unit: Sandbox, blueprint: private, cluster: main, regions: [us-east-1], createCluster: true}
