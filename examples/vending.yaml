format: 1
units:
  - unit: Sandbox             # its name or its id
    blueprint: vended
    cluster: main
    regions: [us-east-1]
    createCluster: true
    accounts: []              # old accounts for which UpdateManagedAccount may create the cluster too
