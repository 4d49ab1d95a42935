AWSTemplateFormatVersion: "2010-09-09"
Description: A stack, or a StackSet's, that is complete only once its cluster has working nodes.

Parameters:
  ServiceToken:
    Type: String
    Description: The output of that name, of the hub in its own account and region, or else of infra/stack-relay.yaml.

Resources:
  Cluster:
    Type: Custom::Fitout
    Properties:
      ServiceToken: {Ref: ServiceToken}
      Cluster: main
      Blueprint: vended
      Options: '{"createCluster": true}'
