AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  The roles that a fitout hub assumes in this account, one for each kind of work, and the rules that forward this
  region's events to it. Deploy it directly or as a StackSet.

Parameters:
  HubAccountId:
    Type: String
    AllowedPattern: ^\d{12}$
  PermissionsBoundaryName:
    Type: String
    Default: ""
    Description: >-
      IAM lets fitout create or change only roles that have this permissions boundary. Leave it empty for the one in this
      template, or give the name, with any path, of a policy in this account. With none, a run can make an administrator.
  PassableRoles:
    Type: CommaDelimitedList
    Default: ""
    Description: >-
      Patterns for the ARNs of the roles that a run may give to control planes, nodes, add-ons and pods, besides those
      named fitout-*.
  ChartSecrets:
    Type: CommaDelimitedList
    Default: ""
    Description: >-
      Patterns for the ARNs of the secrets, parameters and KMS keys that a chart's values may refer to, besides the
      secrets named fitout/* and the parameters under /fitout/values/.
  RolesRegion:
    Type: String
    Default: ""
    Description: The roles are global. Where this is deployed in several regions, the one that creates them; deploy it first.
  HubRegion:
    Type: String
    Default: ""
    Description: Turns on the forwarding of events, and the schedule.
  HubName:
    Type: String
    Default: fitout
    Description: The name of the hub's stack, and so of its event bus.
  DriftSchedule:
    Type: String
    Default: rate(1 day)
    Description: How often the enrolled clusters of this account and region are planned. Empty for never.
  ForwardRequests:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Lets whoever may put events in this account have any blueprint applied to its clusters.
  AllowDestroyRequests:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Lets them ask for a destroy or a prune too. Set it in the stack that creates the roles.

Conditions:
  HasRoles: {Fn::Or: [{Fn::Equals: [{Ref: RolesRegion}, ""]}, {Fn::Equals: [{Ref: RolesRegion}, {Ref: AWS::Region}]}]}
  Forwards: {Fn::Not: [{Fn::Equals: [{Ref: HubRegion}, ""]}]}
  HasEventsRole: {Fn::And: [{Condition: HasRoles}, {Condition: Forwards}]}
  HasSchedule: {Fn::And: [{Condition: Forwards}, {Fn::Not: [{Fn::Equals: [{Ref: DriftSchedule}, ""]}]}]}
  ForwardsRequests: {Fn::And: [{Condition: Forwards}, {Fn::Equals: [{Ref: ForwardRequests}, "true"]}]}
  HasBoundary: {Fn::Not: [{Fn::Equals: [{Ref: PermissionsBoundaryName}, none]}]}
  ShipsBoundary: {Fn::And: [{Condition: HasRoles}, {Fn::Equals: [{Ref: PermissionsBoundaryName}, ""]}]}
  HasChartSecrets: {Fn::Not: [{Fn::Equals: [{Fn::Join: ["", {Ref: ChartSecrets}]}, ""]}]}
  PassesOthers: {Fn::Not: [{Fn::Equals: [{Fn::Join: ["", {Ref: PassableRoles}]}, ""]}]}

Resources:
  # The most that a role of fitout's can do, whatever its policies say: all but the usual ways to gain more rights.
  # It outlives the stack, since IAM does not delete a policy that is a role's boundary.
  Boundary:
    Type: AWS::IAM::ManagedPolicy
    Condition: ShipsBoundary
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      Path: /fitout/
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Applications
            Effect: Allow
            NotAction: [account:*, iam:*, identitystore:*, organizations:*, sso:*, sso-directory:*, sts:AssumeRole, sts:AssumeRoot]
            Resource: "*"
          - Sid: ReadsAndNodes
            Effect: Allow
            Action: [account:Get*, account:List*, iam:Get*, iam:List*, organizations:Describe*, organizations:List*,
              iam:CreateServiceLinkedRole, iam:AddRoleToInstanceProfile, iam:CreateInstanceProfile,
              iam:DeleteInstanceProfile, iam:RemoveRoleFromInstanceProfile, iam:TagInstanceProfile]
            Resource: "*"
          - Sid: ServiceLinkedRoles
            Effect: Allow
            Action: [iam:AttachRolePolicy, iam:PutRolePolicy]
            Resource: {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/aws-service-role/*"}
          - Effect: Allow
            Action: [iam:PassRole, sts:AssumeRole]
            Resource: {Fn::Sub: "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/fitout-*"}
          - Fn::If:
              - PassesOthers
              - Effect: Allow
                Action: [iam:PassRole, sts:AssumeRole]
                Resource: {Ref: PassableRoles}
              - {Ref: AWS::NoValue}
          - Sid: RolesThatOtherAccountsOffer
            Effect: Allow
            Action: sts:AssumeRole
            NotResource: {Fn::Sub: "arn:${AWS::Partition}:iam::${AWS::AccountId}:*"}
          - Sid: NeverTheOrganizationsAdministrators
            Effect: Deny
            Action: [iam:PassRole, sts:AssumeRole]
            Resource:
              - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/OrganizationAccountAccessRole"}
              - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/AWSControlTowerExecution"}
              - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/AWSAFT*"}
              - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/*"}
          - Sid: NeverActAsAnotherRole
            Effect: Deny
            Action: [cloudformation:ExecuteChangeSet, cloudformation:UpdateStack, cloudformation:UpdateStackSet,
              codebuild:StartBuild, codebuild:StartBuildBatch, codebuild:UpdateProject, ec2-instance-connect:Send*,
              eks:AssociateAccessPolicy, eks:CreateAccessEntry, eks:UpdateAccessEntry, glue:UpdateDevEndpoint,
              lambda:UpdateFunctionCode, lambda:UpdateFunctionConfiguration, ssm:CreateAssociation, ssm:SendCommand,
              ssm:StartSession]
            Resource: "*"
          - Sid: NeverFitoutItself
            Effect: Deny
            Action: [events:PutEvents, lambda:InvokeFunction, s3:*, sns:Publish, ssm:DeleteParameter*, ssm:PutParameter, states:*]
            Resource:
              - {Fn::Sub: "arn:${AWS::Partition}:events:*:${HubAccountId}:event-bus/${HubName}"}
              - {Fn::Sub: "arn:${AWS::Partition}:lambda:*:${HubAccountId}:function:${HubName}-*"}
              - {Fn::Sub: "arn:${AWS::Partition}:s3:::${HubName}-bucket-*"}
              - {Fn::Sub: "arn:${AWS::Partition}:s3:::fitout-artifacts-*"}
              - {Fn::Sub: "arn:${AWS::Partition}:sns:*:*:fitout-stack-requests"}
              - {Fn::Sub: "arn:${AWS::Partition}:ssm:*:*:parameter/fitout/*"}
              - {Fn::Sub: "arn:${AWS::Partition}:states:*:${HubAccountId}:stateMachine:${HubName}*"}
          # A relay is handed the cluster's tokens, and a VPC's stack decides where a cluster goes.
          - Sid: NeverARelayOrAVpc
            Effect: Deny
            Action: [cloudformation:CreateChangeSet, cloudformation:CreateStack, cloudformation:DeleteStack, lambda:*]
            Resource:
              - {Fn::Sub: "arn:${AWS::Partition}:lambda:*:${AWS::AccountId}:function:fitout-*-relay-*"}
              - {Fn::Sub: "arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/fitout-*-vpc-*/*"}
          - Sid: NeverAskForARun
            Effect: Deny
            Action: events:PutEvents
            Resource: "*"
            Condition: {"ForAnyValue:StringEquals": {events:detail-type: [fitout Run Requested, fitout Stack Request]}}

  Guardrails:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasRoles
    Properties:
      Path: /fitout/
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: NeverChangeOrPassFitoutsOwnRoles
            Effect: Deny
            NotAction: [iam:Get*, iam:List*]
            Resource:
              - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/*"}
              - {Fn::Sub: "arn:${AWS::Partition}:iam::*:policy/fitout/*"}
          - Fn::If:
              - HasBoundary
              - Sid: OnlyRolesWithTheBoundary
                Effect: Deny
                Action: [iam:AttachRolePolicy, iam:CreateRole, iam:PutRolePermissionsBoundary, iam:PutRolePolicy,
                  iam:UpdateAssumeRolePolicy]
                Resource: "*"
                Condition:
                  StringNotEquals:
                    iam:PermissionsBoundary:
                      Fn::If: [ShipsBoundary, {Ref: Boundary}, {Fn::Sub: "arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundaryName}"}]
              - {Ref: AWS::NoValue}
          - Fn::If:
              - HasBoundary
              - {Sid: NeverRemoveTheBoundary, Effect: Deny, Action: iam:DeleteRolePermissionsBoundary, Resource: "*"}
              - {Ref: AWS::NoValue}

  ReadRole:
    Type: AWS::IAM::Role
    Condition: HasRoles
    Properties:
      RoleName: fitout-read
      Path: /fitout/
      # How the hub learns which boundary to put on the roles that it creates, and what this account may ask for.
      Tags:
        - Fn::If:
            - HasBoundary
            - Key: fitout:boundary
              Value:
                Fn::If: [ShipsBoundary, {Ref: Boundary}, {Fn::Sub: "arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundaryName}"}]
            - {Ref: AWS::NoValue}
        - {Key: "fitout:destroy-requests", Value: {Ref: AllowDestroyRequests}}
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:root"}}
            Action: sts:AssumeRole
            Condition:
              ArnLike:
                aws:PrincipalArn:
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/plan/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/trigger/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/rollout/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/access/*"}
      ManagedPolicyArns: [{Ref: Guardrails}]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [eks:DescribeAccessEntry, eks:DescribeAddon, eks:DescribeAddonConfiguration,
                  eks:DescribeAddonVersions, eks:DescribeCluster, eks:DescribeFargateProfile, eks:DescribeNodegroup,
                  eks:DescribePodIdentityAssociation, eks:ListAddons, eks:ListAssociatedAccessPolicies,
                  eks:ListFargateProfiles, eks:ListNodegroups, eks:ListPodIdentityAssociations,
                  iam:GetOpenIDConnectProvider, iam:GetPolicy, iam:GetRole, iam:GetRolePolicy,
                  iam:ListAttachedRolePolicies, iam:ListRolePolicies,
                  ec2:DescribeInstances, ec2:DescribeInstanceTypes, ec2:DescribeLaunchTemplateVersions, ec2:DescribeSubnets,
                  ec2:DescribeKeyPairs, ec2:DescribeRouteTables, ec2:DescribeSecurityGroups, ec2:DescribeVpcEndpoints,
                  ec2:DescribeVpcs, ec2:DescribeLaunchTemplates, eks:ListAccessEntries, iam:ListInstanceProfilesForRole,
                  iam:ListOpenIDConnectProviders, iam:ListRoles, eks:DescribeClusterVersions, eks:DescribeUpdate,
                  eks:ListClusters, eks:ListCapabilities, eks:DescribeCapability, cloudformation:DescribeStacks,
                  ec2:DescribeInstanceTypeOfferings, ec2:DescribeCapacityReservations, eks:DescribeInsight,
                  eks:ListInsights, eks:ListUpdates, logs:DescribeLogGroups, ec2:DescribeTags, iam:GetInstanceProfile,
                  ecr:GetAuthorizationToken, events:DescribeRule, events:ListTargetsByRule, sqs:GetQueueAttributes,
                  sqs:GetQueueUrl, sqs:ListQueueTags, cloudformation:DescribeStackEvents,
                  cloudformation:DescribeStackResources, ec2:DescribeAvailabilityZones, ec2:DescribeNetworkInterfaces,
                  ec2:DescribePlacementGroups, ec2:DescribeVpcEndpointServices, elasticloadbalancing:DescribeTags,
                  autoscaling:DescribeAutoScalingGroups]
                Resource: "*"
              # Through a relay it can do only what its own token allows.
              - Effect: Allow
                Action: [lambda:GetFunction, lambda:InvokeFunction, lambda:ListTags]
                Resource: {Fn::Sub: "arn:${AWS::Partition}:lambda:*:${AWS::AccountId}:function:fitout-*-relay-*"}
              # A plan pins each chart's digest, so it logs in to repositories. It reads no other secret.
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: {Fn::Sub: "arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret:fitout/repositories/*"}
              - {Sid: RuntimeRegistry, Effect: Allow, Action: ecr:BatchGetImage, Resource: "*"}
              - Effect: Allow
                Action: ssm:GetParameter
                Resource:
                  - {Fn::Sub: "arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/fitout/clusters/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:ssm:*::parameter/aws/service/*"}

  # Each cluster's lock, and the note of its last run.
  LockRole:
    Type: AWS::IAM::Role
    Condition: HasRoles
    Properties:
      RoleName: fitout-lock
      Path: /fitout/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:root"}}
            Action: sts:AssumeRole
            Condition:
              ArnLike: {aws:PrincipalArn: {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/*"}}
      ManagedPolicyArns: [{Ref: Guardrails}]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [ssm:DeleteParameter, ssm:GetParametersByPath, ssm:PutParameter]
                Resource: {Fn::Sub: "arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/fitout/clusters/*"}

  AccessRole:
    Type: AWS::IAM::Role
    Condition: HasRoles
    Properties:
      RoleName: fitout-access
      Path: /fitout/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:root"}}
            Action: sts:AssumeRole
            Condition:
              ArnLike:
                aws:PrincipalArn:
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/access/*"}
      ManagedPolicyArns: [{Ref: Guardrails}]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: eks:CreateAccessEntry
                Resource: "*"
                Condition:
                  ArnEquals:
                    eks:principalArn:
                      - {Fn::GetAtt: [ReadRole, Arn]}
                      - {Fn::GetAtt: [ServiceAccountsRole, Arn]}
              - Effect: Allow
                Action: [eks:DescribeAccessEntry, eks:ListAssociatedAccessPolicies, eks:TagResource]
                Resource: "*"
              # An entry that was made for an earlier role of the same name has to be made anew.
              - Effect: Allow
                Action: eks:DeleteAccessEntry
                Resource:
                  - {Fn::Sub: "arn:${AWS::Partition}:eks:*:${AWS::AccountId}:access-entry/*/fitout-read/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:eks:*:${AWS::AccountId}:access-entry/*/fitout-service-accounts/*"}
              - Effect: Allow
                Action: eks:UpdateAccessEntry
                Resource: {Fn::Sub: "arn:${AWS::Partition}:eks:*:${AWS::AccountId}:access-entry/*/fitout-read/*"}
                Condition: {"ForAllValues:StringEquals": {eks:kubernetesGroups: fitout-read}}
              - Effect: Allow
                Action: eks:AssociateAccessPolicy
                Resource: {Fn::Sub: "arn:${AWS::Partition}:eks:*:${AWS::AccountId}:access-entry/*/fitout-read/*"}
                Condition: {ArnLike: {eks:policyArn: {Fn::Sub: "arn:${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSViewPolicy"}}}
              - Effect: Allow
                Action: eks:AssociateAccessPolicy
                Resource: {Fn::Sub: "arn:${AWS::Partition}:eks:*:${AWS::AccountId}:access-entry/*/fitout-service-accounts/*"}

  RolesRole:
    Type: AWS::IAM::Role
    Condition: HasRoles
    Properties:
      RoleName: fitout-roles
      Path: /fitout/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:root"}}
            Action: sts:AssumeRole
            Condition:
              ArnLike:
                aws:PrincipalArn:
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/roles/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/control-plane/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/rest/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/remove/*"}
      ManagedPolicyArns: [{Ref: Guardrails}]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [iam:CreateRole, iam:TagRole, iam:CreateOpenIDConnectProvider, iam:TagOpenIDConnectProvider,
                  iam:AddClientIDToOpenIDConnectProvider, iam:GetOpenIDConnectProvider, iam:GetRole, iam:GetRolePolicy,
                  iam:ListAttachedRolePolicies, iam:ListRolePolicies,
                  eks:CreatePodIdentityAssociation, eks:DescribePodIdentityAssociation, eks:ListPodIdentityAssociations,
                  eks:UpdatePodIdentityAssociation, eks:TagResource, eks:AssociateAccessPolicy, eks:CreateAccessEntry,
                  eks:DescribeAccessEntry, eks:ListAssociatedAccessPolicies, eks:UpdateAccessEntry,
                  eks:DeleteAccessEntry, eks:DeletePodIdentityAssociation, eks:DisassociateAccessPolicy, eks:UntagResource,
                  eks:CreateCapability, eks:DeleteCapability, eks:DescribeCapability, eks:DescribeUpdate, eks:UpdateCapability,
                  iam:ListInstanceProfilesForRole]
                Resource: "*"
              - Effect: Allow
                Action: [sqs:CreateQueue, sqs:DeleteQueue, sqs:GetQueueAttributes, sqs:GetQueueUrl, sqs:ListQueueTags,
                  sqs:SetQueueAttributes, sqs:TagQueue, events:DeleteRule, events:DescribeRule, events:ListTargetsByRule,
                  events:PutRule, events:PutTargets, events:RemoveTargets, events:TagResource]
                Resource:
                  - {Fn::Sub: "arn:${AWS::Partition}:sqs:*:${AWS::AccountId}:fitout-*-interruptions-*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:events:*:${AWS::AccountId}:rule/fitout-*-interruptions-*"}
              # A guard against mistakes, not against attack, since this role can also tag.
              - Effect: Allow
                Action: [iam:AttachRolePolicy, iam:PutRolePermissionsBoundary, iam:PutRolePolicy, iam:UpdateAssumeRolePolicy,
                  iam:DeleteOpenIDConnectProvider, iam:DeleteRole, iam:DeleteRolePermissionsBoundary, iam:DeleteRolePolicy,
                  iam:DetachRolePolicy, iam:UntagRole]
                Resource: "*"
                Condition: {"Null": {"aws:ResourceTag/fitout:cluster": "false"}}
              - Effect: Allow
                Action: iam:PassRole
                Resource: {Fn::Sub: "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/fitout-*"}
                Condition: {StringEqualsIfExists: {iam:PassedToService: [eks.amazonaws.com, pods.eks.amazonaws.com, capabilities.eks.amazonaws.com]}}
              - Fn::If:
                  - PassesOthers
                  - Effect: Allow
                    Action: iam:PassRole
                    Resource: {Ref: PassableRoles}
                    Condition: {StringEqualsIfExists: {iam:PassedToService: [eks.amazonaws.com, pods.eks.amazonaws.com, capabilities.eks.amazonaws.com]}}
                  - {Ref: AWS::NoValue}

  # An identity for the Kubernetes API, which it may reach through a relay.
  ServiceAccountsRole:
    Type: AWS::IAM::Role
    Condition: HasRoles
    Properties:
      RoleName: fitout-service-accounts
      Path: /fitout/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:root"}}
            Action: sts:AssumeRole
            Condition:
              ArnLike:
                aws:PrincipalArn:
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/service-accounts/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/node-networking/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/workloads/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/rest/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/remove/*"}
      ManagedPolicyArns: [{Ref: Guardrails}]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: {Fn::Sub: "arn:${AWS::Partition}:lambda:*:${AWS::AccountId}:function:fitout-*-relay-*"}

  # Only the function that runs Helm can read a chart's secret values.
  ChartsRole:
    Type: AWS::IAM::Role
    Condition: HasRoles
    Properties:
      RoleName: fitout-charts
      Path: /fitout/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:root"}}
            Action: sts:AssumeRole
            Condition:
              ArnLike: {aws:PrincipalArn: {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/workloads/*"}}
      ManagedPolicyArns: [{Ref: Guardrails}]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [ec2:DescribeInstances, ecr:GetAuthorizationToken], Resource: "*"}
              - {Sid: RuntimeRegistry, Effect: Allow, Action: ecr:GetDownloadUrlForLayer, Resource: "*"}
              - Effect: Allow
                Action: [secretsmanager:GetSecretValue, ssm:GetParameter]
                Resource:
                  - {Fn::Sub: "arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret:fitout/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/fitout/values/*"}
              - Fn::If:
                  - HasChartSecrets
                  - {Effect: Allow, Action: [kms:Decrypt, secretsmanager:GetSecretValue, ssm:GetParameter], Resource: {Ref: ChartSecrets}}
                  - {Ref: AWS::NoValue}

  AddonsRole:
    Type: AWS::IAM::Role
    Condition: HasRoles
    Properties:
      RoleName: fitout-addons
      Path: /fitout/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:root"}}
            Action: sts:AssumeRole
            Condition:
              ArnLike:
                aws:PrincipalArn:
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/addons-before-nodes/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/addons-after-nodes/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/upgrade/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/rest/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/remove/*"}
      ManagedPolicyArns: [{Ref: Guardrails}]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [eks:CreateAddon, eks:DeleteAddon, eks:DescribeAddon, eks:DescribeUpdate, eks:UpdateAddon,
                  eks:TagResource, eks:CreatePodIdentityAssociation, eks:DeletePodIdentityAssociation,
                  eks:DescribePodIdentityAssociation, eks:ListPodIdentityAssociations, eks:UpdatePodIdentityAssociation,
                  eks:UntagResource, iam:GetRole]
                Resource: "*"
              - Effect: Allow
                Action: iam:PassRole
                Resource: {Fn::Sub: "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/fitout-*"}
                Condition: {StringEqualsIfExists: {iam:PassedToService: [eks.amazonaws.com, pods.eks.amazonaws.com]}}
              - Fn::If:
                  - PassesOthers
                  - Effect: Allow
                    Action: iam:PassRole
                    Resource: {Ref: PassableRoles}
                    Condition: {StringEqualsIfExists: {iam:PassedToService: [eks.amazonaws.com, pods.eks.amazonaws.com]}}
                  - {Ref: AWS::NoValue}

  NodeGroupsRole:
    Type: AWS::IAM::Role
    Condition: HasRoles
    Properties:
      RoleName: fitout-node-groups
      Path: /fitout/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:root"}}
            Action: sts:AssumeRole
            Condition:
              ArnLike:
                aws:PrincipalArn:
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/node-groups/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/upgrade/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/rest/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/remove/*"}
      ManagedPolicyArns: [{Ref: Guardrails}]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # EKS checks most of these on the caller's behalf when it creates a group.
              - Effect: Allow
                Action: [eks:CreateNodegroup, eks:DescribeNodegroup, eks:TagResource,
                  eks:CreateFargateProfile, eks:DescribeFargateProfile, eks:DescribeAddon,
                  ec2:AuthorizeSecurityGroupIngress, ec2:CreateSecurityGroup, ec2:ImportKeyPair,
                  ec2:CreateLaunchTemplate, ec2:CreateLaunchTemplateVersion, ec2:CreateTags, ec2:DeleteTags,
                  ec2:DescribeKeyPairs, ec2:DescribeLaunchTemplates, ec2:DescribeLaunchTemplateVersions,
                  ec2:DescribeRouteTables, ec2:DescribeSecurityGroups, ec2:DescribeSubnets, ec2:DescribeVpcs,
                  ec2:RunInstances, iam:GetRole, iam:ListAttachedRolePolicies,
                  eks:DeleteFargateProfile, eks:DeleteNodegroup, eks:DescribeUpdate, eks:UntagResource,
                  eks:UpdateNodegroupConfig, eks:UpdateNodegroupVersion, ec2:DescribeNetworkInterfaces, ec2:DescribeInstances,
                  ec2:DescribeTags, ec2:CreatePlacementGroup, ec2:DescribePlacementGroups, autoscaling:DescribeAutoScalingGroups]
                Resource: "*"
              - Effect: Allow
                Action: [autoscaling:CreateOrUpdateTags, autoscaling:DeleteTags, autoscaling:ResumeProcesses,
                  autoscaling:SuspendProcesses]
                Resource: "*"
                Condition: {"Null": {"aws:ResourceTag/eks:nodegroup-name": "false"}}
              - Effect: Allow
                Action: [ec2:AuthorizeSecurityGroupEgress, ec2:DeleteKeyPair, ec2:DeleteLaunchTemplate, ec2:DeletePlacementGroup,
                  ec2:DeleteSecurityGroup]
                Resource: "*"
                Condition: {"Null": {"aws:ResourceTag/fitout:cluster": "false"}}
              - Effect: Allow
                Action: iam:CreateServiceLinkedRole
                Resource: "*"
                Condition: {StringEquals: {iam:AWSServiceName: [eks-nodegroup.amazonaws.com, eks-fargate.amazonaws.com]}}
              - Effect: Allow
                Action: iam:PassRole
                Resource: {Fn::Sub: "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/fitout-*"}
                Condition: {StringEqualsIfExists: {iam:PassedToService: [eks.amazonaws.com, eks-nodegroup.amazonaws.com, eks-fargate-pods.amazonaws.com]}}
              - Fn::If:
                  - PassesOthers
                  - Effect: Allow
                    Action: iam:PassRole
                    Resource: {Ref: PassableRoles}
                    Condition: {StringEqualsIfExists: {iam:PassedToService: [eks.amazonaws.com, eks-nodegroup.amazonaws.com, eks-fargate-pods.amazonaws.com]}}
                  - {Ref: AWS::NoValue}

  ClustersRole:
    Type: AWS::IAM::Role
    Condition: HasRoles
    Properties:
      RoleName: fitout-clusters
      Path: /fitout/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:root"}}
            Action: sts:AssumeRole
            Condition:
              ArnLike:
                aws:PrincipalArn:
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/control-plane/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/upgrade/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/remove/*"}
      ManagedPolicyArns: [{Ref: Guardrails}]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [eks:CreateCluster, eks:DescribeCluster, eks:TagResource, iam:GetRole, iam:ListAttachedRolePolicies,
                  eks:AssociateEncryptionConfig, eks:DescribeUpdate, eks:UpdateClusterConfig, eks:UpdateClusterVersion,
                  eks:DescribeAddon, eks:DescribeInsight, eks:DescribeInsightsRefresh, eks:ListInsights,
                  eks:StartInsightsRefresh, logs:DescribeLogGroups,
                  ec2:DescribeSubnets, ec2:DescribeVpcs, kms:CreateGrant, kms:DescribeKey]
                Resource: "*"
              - Effect: Allow
                Action: logs:PutRetentionPolicy
                Resource: {Fn::Sub: "arn:${AWS::Partition}:logs:*:${AWS::AccountId}:log-group:/aws/eks/*/cluster:*"}
              # EKS lets Auto Mode's nodes in on the caller's behalf.
              - {Effect: Allow, Action: eks:CreateAccessEntry, Resource: "*", Condition: {StringEquals: {eks:accessEntryType: EC2}}}
              - Effect: Allow
                Action: eks:AssociateAccessPolicy
                Resource: "*"
                Condition: {ArnLike: {eks:policyArn: {Fn::Sub: "arn:${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSAutoNodePolicy"}}}
              - Effect: Allow
                Action: eks:DeleteCluster
                Resource: "*"
                Condition: {"Null": {"aws:ResourceTag/fitout:cluster": "false"}}
              - Effect: Allow
                Action: iam:CreateServiceLinkedRole
                Resource: "*"
                Condition: {StringEquals: {iam:AWSServiceName: eks.amazonaws.com}}
              - Effect: Allow
                Action: iam:PassRole
                Resource: {Fn::Sub: "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/fitout-*"}
                Condition: {StringEqualsIfExists: {iam:PassedToService: [eks.amazonaws.com, ec2.amazonaws.com]}}
              - Fn::If:
                  - PassesOthers
                  - Effect: Allow
                    Action: iam:PassRole
                    Resource: {Ref: PassableRoles}
                    Condition: {StringEqualsIfExists: {iam:PassedToService: [eks.amazonaws.com, ec2.amazonaws.com]}}
                  - {Ref: AWS::NoValue}

  NetworksRole:
    Type: AWS::IAM::Role
    Condition: HasRoles
    Properties:
      RoleName: fitout-networks
      Path: /fitout/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:root"}}
            Action: sts:AssumeRole
            Condition:
              ArnLike:
                aws:PrincipalArn:
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/control-plane/*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::${HubAccountId}:role/fitout/functions/remove/*"}
      ManagedPolicyArns: [{Ref: Guardrails}]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [cloudformation:CreateStack, cloudformation:DeleteStack, cloudformation:DescribeStackEvents,
                  cloudformation:DescribeStackResources, cloudformation:DescribeStacks]
                Resource: {Fn::Sub: "arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/fitout-*-vpc-*/*"}
              - Sid: OnlyThroughAStack
                Effect: Allow
                Action: [ec2:AllocateAddress, ec2:AssociateRouteTable, ec2:AssociateVpcCidrBlock, ec2:AttachInternetGateway,
                  ec2:AuthorizeSecurityGroupEgress, ec2:AuthorizeSecurityGroupIngress, ec2:CreateEgressOnlyInternetGateway,
                  ec2:CreateInternetGateway, ec2:CreateNatGateway, ec2:CreateRoute, ec2:CreateRouteTable, ec2:CreateSubnet,
                  ec2:CreateTags, ec2:CreateVpc, ec2:CreateVpcEndpoint, ec2:DeleteEgressOnlyInternetGateway,
                  ec2:DeleteInternetGateway, ec2:DeleteNatGateway, ec2:DeleteRoute, ec2:DeleteRouteTable, ec2:DeleteSubnet,
                  ec2:DeleteTags, ec2:DeleteVpc, ec2:DeleteVpcEndpoints, ec2:Describe*, ec2:DetachInternetGateway,
                  ec2:DisassociateAddress, ec2:DisassociateRouteTable, ec2:DisassociateVpcCidrBlock, ec2:ModifySubnetAttribute,
                  ec2:ModifyVpcAttribute, ec2:ReleaseAddress, ec2:RevokeSecurityGroupEgress, route53:AssociateVPCWithHostedZone]
                Resource: "*"
                Condition: {StringEquals: {aws:CalledViaFirst: cloudformation.amazonaws.com}}
              # What a cluster leaves in its VPC has no one tag for IAM to check.
              - Effect: Allow
                Action: [ec2:CreateSecurityGroup, ec2:DeleteNetworkInterface, ec2:DeleteSecurityGroup,
                  ec2:DescribeNetworkInterfaces, ec2:DescribeSecurityGroups, ec2:DescribeSubnets, ec2:DescribeVpcs,
                  ec2:GetSecurityGroupsForVpc, elasticloadbalancing:DeleteLoadBalancer, elasticloadbalancing:DescribeTags]
                Resource: "*"
              - {Effect: Allow, Action: ec2:CreateTags, Resource: "*", Condition: {StringEquals: {ec2:CreateAction: CreateSecurityGroup}}}
              - Effect: Allow
                Action: [ec2:AuthorizeSecurityGroupIngress, ec2:RevokeSecurityGroupIngress]
                Resource: "*"
                Condition: {"Null": {"aws:ResourceTag/aws:eks:cluster-name": "false"}}
              - Effect: Allow
                Action: [lambda:CreateFunction, lambda:DeleteFunction, lambda:GetFunction, lambda:InvokeFunction, lambda:ListTags,
                  lambda:TagResource, lambda:UpdateFunctionCode, lambda:UpdateFunctionConfiguration]
                Resource: {Fn::Sub: "arn:${AWS::Partition}:lambda:*:${AWS::AccountId}:function:fitout-*-relay-*"}
              - Effect: Allow
                Action: iam:PassRole
                Resource: {Fn::Sub: "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/fitout-*-relay-*"}
                Condition: {StringEquals: {iam:PassedToService: lambda.amazonaws.com}}

  EventsRole:
    Type: AWS::IAM::Role
    Condition: HasEventsRole
    Properties:
      RoleName: fitout-events
      Path: /fitout/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sts:AssumeRole
            Condition: {StringEquals: {aws:SourceAccount: {Ref: AWS::AccountId}}}
      Policies:
        - PolicyName: forward
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: RuntimeForwarding
                Effect: Allow
                Action: events:PutEvents
                Resource: {Fn::Sub: "arn:${AWS::Partition}:events:${HubRegion}:${HubAccountId}:event-bus/${HubName}"}

  ClustersRule:
    Type: AWS::Events::Rule
    Condition: Forwards
    Properties:
      EventPattern:
        source: [aws.eks]
        detail-type: [AWS API Call via CloudTrail]
        detail:
          errorCode: [{exists: false}]
          $or:
            - eventName: [CreateCluster, UpdateClusterVersion]
            - {eventName: [TagResource], requestParameters: {tags: {"fitout:blueprint": [{exists: true}]}}}
      Targets:
        - Id: hub
          Arn: {Fn::Sub: "arn:${AWS::Partition}:events:${HubRegion}:${HubAccountId}:event-bus/${HubName}"}
          RoleArn:
            Fn::If: [HasEventsRole, {Fn::GetAtt: [EventsRole, Arn]}, {Fn::Sub: "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/fitout/fitout-events"}]
          DeadLetterConfig: {Arn: {Fn::GetAtt: [LostEvents, Arn]}}

  RequestsRule:
    Type: AWS::Events::Rule
    Condition: ForwardsRequests
    Properties:
      EventPattern:
        detail-type: [fitout Run Requested, fitout Stack Request]
      Targets:
        - Id: hub
          Arn: {Fn::Sub: "arn:${AWS::Partition}:events:${HubRegion}:${HubAccountId}:event-bus/${HubName}"}
          RoleArn:
            Fn::If: [HasEventsRole, {Fn::GetAtt: [EventsRole, Arn]}, {Fn::Sub: "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/fitout/fitout-events"}]
          DeadLetterConfig: {Arn: {Fn::GetAtt: [LostEvents, Arn]}}

  ScheduleRule:
    Type: AWS::Events::Rule
    Condition: HasSchedule
    Properties:
      ScheduleExpression: {Ref: DriftSchedule}
      Targets:
        - Id: hub
          Arn: {Fn::Sub: "arn:${AWS::Partition}:events:${HubRegion}:${HubAccountId}:event-bus/${HubName}"}
          RoleArn:
            Fn::If: [HasEventsRole, {Fn::GetAtt: [EventsRole, Arn]}, {Fn::Sub: "arn:${AWS::Partition}:iam::${AWS::AccountId}:role/fitout/fitout-events"}]
          DeadLetterConfig: {Arn: {Fn::GetAtt: [LostEvents, Arn]}}

  # What could not be forwarded, as when the hub does not allow this account yet.
  LostEvents:
    Type: AWS::SQS::Queue
    Condition: Forwards
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties: {MessageRetentionPeriod: 1209600, SqsManagedSseEnabled: true}

  LostEventsPolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: Forwards
    Properties:
      Queues: [{Ref: LostEvents}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: {Fn::GetAtt: [LostEvents, Arn]}
            Condition:
              ArnLike: {aws:SourceArn: {Fn::Sub: "arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/*"}}

Outputs:
  LostEventsUrl:
    Condition: Forwards
    Value: {Ref: LostEvents}
