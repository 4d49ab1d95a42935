AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: The fitout hub - its functions, state machines, event bus and bucket. Deploy it with infra/deploy.

# The functions hold no rights over clusters themselves. Each may assume only the roles of member.yaml that its
# stage needs, in the hub's own account too. The parts marked Generated come from statemachine/stages.rs.

Parameters:
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
    Description: Must match the zips that were built.
  MemberAccounts:
    Type: String
    Default: ""
    AllowedPattern: ^(\d{12}(,\d{12})*)?$
    # It goes in each function's environment, which holds 4 KB.
    MaxLength: 3250
    Description: Up to 250 accounts besides this one that runs may work in, separated by commas. For more, set OrganizationId.
  OrganizationId:
    Type: String
    Default: ""
    AllowedPattern: ^(o-[a-z0-9]{10,32})?$
    Description: Lets runs work in every account of this organization.
  ManagementAccountId:
    Type: String
    Default: ""
    AllowedPattern: ^(\d{12})?$
    Description: For account vending, the account that Control Tower's events come from.
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: For private cluster endpoints, subnets for the functions that call Kubernetes, separated by commas.
  SecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Their security groups, separated by commas.
  FunctionTimeout:
    Type: Number
    Default: 120
    MinValue: 60
    MaxValue: 900
    Description: Seconds. Also how long the lock of a stopped run is left alone.
  LogRetentionDays:
    Type: Number
    Default: 90
    AllowedValues: [7, 14, 30, 60, 90, 180, 365, 731, 1827, 3653]
  RunRetentionDays:
    Type: Number
    Default: 400
    MinValue: 2
    Description: How long the bucket keeps each run's spec, plan and report.
  AlarmTopicArn:
    Type: String
    Default: ""
    Description: An SNS topic to notify when a run fails or an event is lost.

Conditions:
  HasMembers: {Fn::Not: [{Fn::Equals: [{Ref: MemberAccounts}, ""]}]}
  HasOrganization: {Fn::Not: [{Fn::Equals: [{Ref: OrganizationId}, ""]}]}
  HasManagement: {Fn::Not: [{Fn::Equals: [{Ref: ManagementAccountId}, ""]}]}
  HasTopic: {Fn::Not: [{Fn::Equals: [{Ref: AlarmTopicArn}, ""]}]}
  InVpc: {Fn::Not: [{Fn::Equals: [{Fn::Join: ["", {Ref: SubnetIds}]}, ""]}]}

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [{Ref: Architecture}]
    MemorySize: 256
    Timeout: {Ref: FunctionTimeout}
    Tracing: Active
    LoggingConfig: {LogGroup: {Ref: FunctionLogs}}
    Environment:
      Variables:
        FITOUT_BUCKET: {Ref: Bucket}
        FITOUT_ACCOUNT: {Ref: AWS::AccountId}
        FITOUT_MEMBER_ACCOUNTS: {Ref: MemberAccounts}
        FITOUT_ORGANIZATION: {Ref: OrganizationId}
        FITOUT_MANAGEMENT_ACCOUNT: {Ref: ManagementAccountId}
        FITOUT_STATE_MACHINE: {Fn::Sub: "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}"}
        FITOUT_FUNCTION_TIMEOUT: {Ref: FunctionTimeout}

Resources:
  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration: [{ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}}]
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      VersioningConfiguration: {Status: Enabled}
      LifecycleConfiguration:
        Rules:
          - {Id: runs, Status: Enabled, Prefix: runs/, ExpirationInDays: {Ref: RunRetentionDays}}
          - {Id: index, Status: Enabled, Prefix: clusters/, ExpirationInDays: {Ref: RunRetentionDays}}
          - {Id: large-specs, Status: Enabled, Prefix: specs/runs/, ExpirationInDays: {Ref: RunRetentionDays}}
          - {Id: plan-specs, Status: Enabled, Prefix: specs/plans/, ExpirationInDays: {Ref: RunRetentionDays}}
          - Id: old-versions
            Status: Enabled
            ExpiredObjectDeleteMarker: true
            NoncurrentVersionExpiration: {NoncurrentDays: 30}

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: {Ref: Bucket}
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [{Fn::Sub: "${Bucket.Arn}"}, {Fn::Sub: "${Bucket.Arn}/*"}]
            Condition: {Bool: {aws:SecureTransport: "false"}}

  FunctionLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: {Fn::Sub: "/fitout/${AWS::StackName}/functions"}
      RetentionInDays: {Ref: LogRetentionDays}

  StateMachineLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: {Fn::Sub: "/aws/vendedlogs/states/${AWS::StackName}"}
      RetentionInDays: {Ref: LogRetentionDays}

  StateMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: {Ref: AWS::StackName}
      DefinitionUri: ../statemachine/cluster.asl.json
      DefinitionSubstitutions:
        PlanFunction: {Fn::GetAtt: [PlanFunction, Arn]}
        # Generated: substitutions
        ControlPlaneFunction: {Fn::GetAtt: [ControlPlaneFunction, Arn]}
        AccessFunction: {Fn::GetAtt: [AccessFunction, Arn]}
        UpgradeFunction: {Fn::GetAtt: [UpgradeFunction, Arn]}
        RolesFunction: {Fn::GetAtt: [RolesFunction, Arn]}
        ServiceAccountsFunction: {Fn::GetAtt: [ServiceAccountsFunction, Arn]}
        AddonsBeforeNodesFunction: {Fn::GetAtt: [AddonsBeforeNodesFunction, Arn]}
        NodeNetworkingFunction: {Fn::GetAtt: [NodeNetworkingFunction, Arn]}
        NodeGroupsFunction: {Fn::GetAtt: [NodeGroupsFunction, Arn]}
        AddonsAfterNodesFunction: {Fn::GetAtt: [AddonsAfterNodesFunction, Arn]}
        WorkloadsFunction: {Fn::GetAtt: [WorkloadsFunction, Arn]}
        RestFunction: {Fn::GetAtt: [RestFunction, Arn]}
        RemoveFunction: {Fn::GetAtt: [RemoveFunction, Arn]}
        # End
        FinishFunction: {Fn::GetAtt: [FinishFunction, Arn]}
      Role: {Fn::GetAtt: [StateMachineRole, Arn]}
      Tracing: {Enabled: true}
      Logging:
        Level: ALL
        # An add-on's configuration can hold secrets.
        IncludeExecutionData: false
        Destinations: [{CloudWatchLogsLogGroup: {LogGroupArn: {Fn::GetAtt: [StateMachineLogs, Arn]}}}]
      # How the CLI finds the bucket.
      Tags: {"fitout:bucket": {Ref: Bucket}}

  StateMachineRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /fitout/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: states.amazonaws.com}
            Action: sts:AssumeRole
            Condition: {StringEquals: {aws:SourceAccount: {Ref: AWS::AccountId}}}
      Policies:
        - PolicyName: run
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource:
                  - {Fn::GetAtt: [PlanFunction, Arn]}
                  # Generated: invocations
                  - {Fn::GetAtt: [ControlPlaneFunction, Arn]}
                  - {Fn::GetAtt: [AccessFunction, Arn]}
                  - {Fn::GetAtt: [UpgradeFunction, Arn]}
                  - {Fn::GetAtt: [RolesFunction, Arn]}
                  - {Fn::GetAtt: [ServiceAccountsFunction, Arn]}
                  - {Fn::GetAtt: [AddonsBeforeNodesFunction, Arn]}
                  - {Fn::GetAtt: [NodeNetworkingFunction, Arn]}
                  - {Fn::GetAtt: [NodeGroupsFunction, Arn]}
                  - {Fn::GetAtt: [AddonsAfterNodesFunction, Arn]}
                  - {Fn::GetAtt: [WorkloadsFunction, Arn]}
                  - {Fn::GetAtt: [RestFunction, Arn]}
                  - {Fn::GetAtt: [RemoveFunction, Arn]}
                  # End
                  - {Fn::GetAtt: [FinishFunction, Arn]}
              # Logging and tracing; none of these actions can be limited to a resource.
              - Effect: Allow
                Action: [logs:CreateLogDelivery, logs:CreateLogStream, logs:DeleteLogDelivery, logs:DescribeLogGroups,
                  logs:DescribeResourcePolicies, logs:GetLogDelivery, logs:ListLogDeliveries, logs:PutLogEvents,
                  logs:PutResourcePolicy, logs:UpdateLogDelivery, xray:GetSamplingRules, xray:GetSamplingTargets,
                  xray:PutTelemetryRecords, xray:PutTraceSegments]
                Resource: "*"

  FailedRunsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A fitout run failed or was refused. Its execution's cause says why.
      Namespace: AWS/States
      MetricName: ExecutionsFailed
      Dimensions: [{Name: StateMachineArn, Value: {Ref: StateMachine}}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      TreatMissingData: notBreaching
      AlarmActions: {Fn::If: [HasTopic, [{Ref: AlarmTopicArn}], {Ref: AWS::NoValue}]}

  EveryFunctionPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Path: /fitout/
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Runtime
            Effect: Allow
            Action: [logs:CreateLogStream, logs:PutLogEvents]
            Resource: {Fn::GetAtt: [FunctionLogs, Arn]}
          - {Sid: RuntimeTracing, Effect: Allow, Action: [xray:PutTelemetryRecords, xray:PutTraceSegments], Resource: "*"}
          - {Effect: Allow, Action: s3:GetObject, Resource: {Fn::Sub: "${Bucket.Arn}/runs/*"}}
          # Without this, S3 answers 403 rather than 404 for an object that does not exist.
          - {Effect: Allow, Action: s3:ListBucket, Resource: {Fn::Sub: "${Bucket.Arn}"}}
          - Sid: OnlyAllowedAccounts
            Effect: Deny
            Action: sts:AssumeRole
            Resource: "*"
            Condition:
              StringNotEquals:
                aws:ResourceAccount:
                  Fn::If: [HasMembers, {Fn::Split: [",", {Fn::Sub: "${AWS::AccountId},${MemberAccounts}"}]}, {Ref: AWS::AccountId}]
                aws:ResourceOrgID: {Fn::If: [HasOrganization, {Ref: OrganizationId}, none]}

  # Every function of a run renews the cluster's lock, in the cluster's own account, and stores a large run's progress.
  LockPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Path: /fitout/
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Resource: {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-lock"}}
          - {Effect: Allow, Action: s3:PutObject, Resource: {Fn::Sub: "${Bucket.Arn}/runs/*/progress/*"}}

  PlanFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../dist/fitout-plan/bootstrap.zip
      Role: {Fn::GetAtt: [PlanRole, Arn]}
      VpcConfig:
        SubnetIds: {Fn::If: [InVpc, {Ref: SubnetIds}, []]}
        SecurityGroupIds: {Fn::If: [InVpc, {Ref: SecurityGroupIds}, []]}

  PlanRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /fitout/functions/plan/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns:
        - {Ref: EveryFunctionPolicy}
        - {Ref: LockPolicy}
        - Fn::If:
            - InVpc
            - {Fn::Sub: "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole"}
            - {Ref: AWS::NoValue}
      Policies:
        - PolicyName: stage
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sts:AssumeRole
                Resource:
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-read"}
              - Effect: Allow
                Action: s3:GetObject
                Resource: [{Fn::Sub: "${Bucket.Arn}/specs/*"}, {Fn::Sub: "${Bucket.Arn}/blueprints/*"}]
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - {Fn::Sub: "${Bucket.Arn}/runs/*"}
                  - {Fn::Sub: "${Bucket.Arn}/clusters/*"}
              - {Effect: Allow, Action: [s3:GetObject, s3:DeleteObject], Resource: {Fn::Sub: "${Bucket.Arn}/locks/*"}}
              - Effect: Allow
                Action: states:DescribeExecution
                Resource: {Fn::Sub: "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}:*"}

  # Generated: functions
  ControlPlaneFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../dist/fitout-control-plane/bootstrap.zip
      Role: {Fn::GetAtt: [ControlPlaneRole, Arn]}

  ControlPlaneRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /fitout/functions/control-plane/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns:
        - {Ref: EveryFunctionPolicy}
        - {Ref: LockPolicy}
      Policies:
        - PolicyName: stage
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sts:AssumeRole
                Resource:
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-roles"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-clusters"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-networks"}

  AccessFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../dist/fitout-access/bootstrap.zip
      Role: {Fn::GetAtt: [AccessRole, Arn]}
      VpcConfig:
        SubnetIds: {Fn::If: [InVpc, {Ref: SubnetIds}, []]}
        SecurityGroupIds: {Fn::If: [InVpc, {Ref: SecurityGroupIds}, []]}

  AccessRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /fitout/functions/access/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns:
        - {Ref: EveryFunctionPolicy}
        - {Ref: LockPolicy}
        - Fn::If:
            - InVpc
            - {Fn::Sub: "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole"}
            - {Ref: AWS::NoValue}
      Policies:
        - PolicyName: stage
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sts:AssumeRole
                Resource:
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-access"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-read"}

  UpgradeFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../dist/fitout-upgrade/bootstrap.zip
      Role: {Fn::GetAtt: [UpgradeRole, Arn]}

  UpgradeRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /fitout/functions/upgrade/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns:
        - {Ref: EveryFunctionPolicy}
        - {Ref: LockPolicy}
      Policies:
        - PolicyName: stage
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sts:AssumeRole
                Resource:
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-addons"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-node-groups"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-clusters"}

  RolesFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../dist/fitout-roles/bootstrap.zip
      Role: {Fn::GetAtt: [RolesRole, Arn]}

  RolesRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /fitout/functions/roles/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns:
        - {Ref: EveryFunctionPolicy}
        - {Ref: LockPolicy}
      Policies:
        - PolicyName: stage
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sts:AssumeRole
                Resource:
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-roles"}

  ServiceAccountsFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../dist/fitout-service-accounts/bootstrap.zip
      Role: {Fn::GetAtt: [ServiceAccountsRole, Arn]}
      VpcConfig:
        SubnetIds: {Fn::If: [InVpc, {Ref: SubnetIds}, []]}
        SecurityGroupIds: {Fn::If: [InVpc, {Ref: SecurityGroupIds}, []]}

  ServiceAccountsRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /fitout/functions/service-accounts/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns:
        - {Ref: EveryFunctionPolicy}
        - {Ref: LockPolicy}
        - Fn::If:
            - InVpc
            - {Fn::Sub: "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole"}
            - {Ref: AWS::NoValue}
      Policies:
        - PolicyName: stage
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sts:AssumeRole
                Resource:
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-service-accounts"}

  AddonsBeforeNodesFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../dist/fitout-addons-before-nodes/bootstrap.zip
      Role: {Fn::GetAtt: [AddonsBeforeNodesRole, Arn]}

  AddonsBeforeNodesRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /fitout/functions/addons-before-nodes/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns:
        - {Ref: EveryFunctionPolicy}
        - {Ref: LockPolicy}
      Policies:
        - PolicyName: stage
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sts:AssumeRole
                Resource:
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-addons"}

  NodeNetworkingFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../dist/fitout-node-networking/bootstrap.zip
      Role: {Fn::GetAtt: [NodeNetworkingRole, Arn]}
      VpcConfig:
        SubnetIds: {Fn::If: [InVpc, {Ref: SubnetIds}, []]}
        SecurityGroupIds: {Fn::If: [InVpc, {Ref: SecurityGroupIds}, []]}

  NodeNetworkingRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /fitout/functions/node-networking/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns:
        - {Ref: EveryFunctionPolicy}
        - {Ref: LockPolicy}
        - Fn::If:
            - InVpc
            - {Fn::Sub: "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole"}
            - {Ref: AWS::NoValue}
      Policies:
        - PolicyName: stage
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sts:AssumeRole
                Resource:
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-service-accounts"}

  NodeGroupsFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../dist/fitout-node-groups/bootstrap.zip
      Role: {Fn::GetAtt: [NodeGroupsRole, Arn]}

  NodeGroupsRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /fitout/functions/node-groups/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns:
        - {Ref: EveryFunctionPolicy}
        - {Ref: LockPolicy}
      Policies:
        - PolicyName: stage
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sts:AssumeRole
                Resource:
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-node-groups"}

  AddonsAfterNodesFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../dist/fitout-addons-after-nodes/bootstrap.zip
      Role: {Fn::GetAtt: [AddonsAfterNodesRole, Arn]}

  AddonsAfterNodesRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /fitout/functions/addons-after-nodes/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns:
        - {Ref: EveryFunctionPolicy}
        - {Ref: LockPolicy}
      Policies:
        - PolicyName: stage
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sts:AssumeRole
                Resource:
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-addons"}

  WorkloadsFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../dist/fitout-workloads/bootstrap.zip
      Role: {Fn::GetAtt: [WorkloadsRole, Arn]}
      Architectures: [x86_64]
      MemorySize: 2048
      VpcConfig:
        SubnetIds: {Fn::If: [InVpc, {Ref: SubnetIds}, []]}
        SecurityGroupIds: {Fn::If: [InVpc, {Ref: SecurityGroupIds}, []]}

  WorkloadsRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /fitout/functions/workloads/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns:
        - {Ref: EveryFunctionPolicy}
        - {Ref: LockPolicy}
        - Fn::If:
            - InVpc
            - {Fn::Sub: "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole"}
            - {Ref: AWS::NoValue}
      Policies:
        - PolicyName: stage
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sts:AssumeRole
                Resource:
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-service-accounts"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-charts"}

  RestFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../dist/fitout-rest/bootstrap.zip
      Role: {Fn::GetAtt: [RestRole, Arn]}
      VpcConfig:
        SubnetIds: {Fn::If: [InVpc, {Ref: SubnetIds}, []]}
        SecurityGroupIds: {Fn::If: [InVpc, {Ref: SecurityGroupIds}, []]}

  RestRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /fitout/functions/rest/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns:
        - {Ref: EveryFunctionPolicy}
        - {Ref: LockPolicy}
        - Fn::If:
            - InVpc
            - {Fn::Sub: "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole"}
            - {Ref: AWS::NoValue}
      Policies:
        - PolicyName: stage
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sts:AssumeRole
                Resource:
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-roles"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-service-accounts"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-addons"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-node-groups"}

  RemoveFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../dist/fitout-remove/bootstrap.zip
      Role: {Fn::GetAtt: [RemoveRole, Arn]}
      VpcConfig:
        SubnetIds: {Fn::If: [InVpc, {Ref: SubnetIds}, []]}
        SecurityGroupIds: {Fn::If: [InVpc, {Ref: SecurityGroupIds}, []]}

  RemoveRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /fitout/functions/remove/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns:
        - {Ref: EveryFunctionPolicy}
        - {Ref: LockPolicy}
        - Fn::If:
            - InVpc
            - {Fn::Sub: "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole"}
            - {Ref: AWS::NoValue}
      Policies:
        - PolicyName: stage
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: sts:AssumeRole
                Resource:
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-roles"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-service-accounts"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-addons"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-node-groups"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-clusters"}
                  - {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-networks"}
  # End

  FinishFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../dist/fitout-finish/bootstrap.zip
      Role: {Fn::GetAtt: [FinishRole, Arn]}

  FinishRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /fitout/functions/finish/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns:
        - {Ref: EveryFunctionPolicy}
        - {Ref: LockPolicy}
      Policies:
        - PolicyName: stage
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - {Fn::Sub: "${Bucket.Arn}/runs/*"}
                  - {Fn::Sub: "${Bucket.Arn}/applied/*"}
                  - {Fn::Sub: "${Bucket.Arn}/enrolled/*"}
              - Effect: Allow
                Action: events:PutEvents
                Resource: {Fn::Sub: "arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default"}
                Condition: {StringEquals: {events:source: fitout}}

  # The plan-only entry point.
  PlanMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: {Fn::Sub: "${AWS::StackName}-plan"}
      DefinitionUri: ../statemachine/plan.asl.json
      DefinitionSubstitutions:
        PlanFunction: {Fn::GetAtt: [PlanFunction, Arn]}
        FinishFunction: {Fn::GetAtt: [FinishFunction, Arn]}
      Role: {Fn::GetAtt: [PlanMachineRole, Arn]}

  PlanMachineRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /fitout/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: states.amazonaws.com}
            Action: sts:AssumeRole
            Condition: {StringEquals: {aws:SourceAccount: {Ref: AWS::AccountId}}}
      Policies:
        - PolicyName: run
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: [{Fn::GetAtt: [PlanFunction, Arn]}, {Fn::GetAtt: [FinishFunction, Arn]}]

  PlanOnlyPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: All that `fitout plan` needs. It cannot change a cluster, or read another run's spec.
      Path: /fitout/
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: states:ListTagsForResource, Resource: {Ref: StateMachine}}
          - {Effect: Allow, Action: states:StartExecution, Resource: {Ref: PlanMachine}}
          - Effect: Allow
            Action: [states:DescribeExecution, states:GetExecutionHistory]
            Resource: {Fn::Sub: "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-plan:*"}
          - {Effect: Allow, Action: s3:PutObject, Resource: {Fn::Sub: "${Bucket.Arn}/specs/plans/*"}}
          - Effect: Allow
            Action: s3:GetObject
            Resource:
              - {Fn::Sub: "${Bucket.Arn}/runs/plans/*/report.json"}
              - {Fn::Sub: "${Bucket.Arn}/runs/plans/*/approval.json"}

  # Triggers. Every account, this one included, forwards its events to this bus with member.yaml.
  Bus:
    Type: AWS::Events::EventBus
    Properties:
      Name: {Ref: AWS::StackName}
      Policy:
        Version: "2012-10-17"
        Statement:
          - Sid: Accounts
            Effect: Allow
            Principal: "*"
            Action: events:PutEvents
            Resource: {Fn::Sub: "arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/${AWS::StackName}"}
            Condition:
              ArnLike: {aws:PrincipalArn: {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-events"}}
              StringEquals:
                aws:PrincipalAccount:
                  Fn::If: [HasMembers, {Fn::Split: [",", {Fn::Sub: "${AWS::AccountId},${MemberAccounts}"}]}, {Ref: AWS::AccountId}]
          - Fn::If:
              - HasOrganization
              - Sid: Organization
                Effect: Allow
                Principal: "*"
                Action: events:PutEvents
                Resource: {Fn::Sub: "arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/${AWS::StackName}"}
                Condition:
                  ArnLike: {aws:PrincipalArn: {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-events"}}
                  StringEquals: {aws:PrincipalOrgID: {Ref: OrganizationId}}
              - {Ref: AWS::NoValue}
          - Fn::If:
              - HasManagement
              - Sid: ControlTower
                Effect: Allow
                Principal: {AWS: {Fn::Sub: "arn:${AWS::Partition}:iam::${ManagementAccountId}:root"}}
                Action: events:PutEvents
                Resource: {Fn::Sub: "arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/${AWS::StackName}"}
              - {Ref: AWS::NoValue}

  ClustersRule:
    Type: AWS::Events::Rule
    Properties:
      EventBusName: {Ref: Bus}
      EventPattern:
        source: [aws.eks]
        detail-type: [AWS API Call via CloudTrail]
        detail:
          errorCode: [{exists: false}]
          $or:
            - eventName: [CreateCluster, UpdateClusterVersion]
            - {eventName: [TagResource], requestParameters: {tags: {"fitout:blueprint": [{exists: true}]}}}
      Targets:
        - Id: trigger
          Arn: {Fn::GetAtt: [TriggerFunction, Arn]}
          RetryPolicy: {MaximumRetryAttempts: 185, MaximumEventAgeInSeconds: 21600}
          DeadLetterConfig: {Arn: {Fn::GetAtt: [LostEvents, Arn]}}

  ClustersPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: {Ref: TriggerFunction}
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: {Fn::GetAtt: [ClustersRule, Arn]}

  VendingRule:
    Type: AWS::Events::Rule
    Properties:
      EventBusName: {Ref: Bus}
      EventPattern:
        source: [aws.controltower]
        detail-type: [AWS Service Event via CloudTrail]
        detail:
          serviceEventDetails:
            $or:
              - createManagedAccountStatus: {state: [SUCCEEDED]}
              - updateManagedAccountStatus: {state: [SUCCEEDED]}
      Targets:
        - Id: trigger
          Arn: {Fn::GetAtt: [TriggerFunction, Arn]}
          RetryPolicy: {MaximumRetryAttempts: 185, MaximumEventAgeInSeconds: 21600}
          DeadLetterConfig: {Arn: {Fn::GetAtt: [LostEvents, Arn]}}

  VendingPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: {Ref: TriggerFunction}
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: {Fn::GetAtt: [VendingRule, Arn]}

  RequestsRule:
    Type: AWS::Events::Rule
    Properties:
      EventBusName: {Ref: Bus}
      EventPattern:
        detail-type: [fitout Run Requested, fitout Stack Request]
      Targets:
        - Id: trigger
          Arn: {Fn::GetAtt: [TriggerFunction, Arn]}
          RetryPolicy: {MaximumRetryAttempts: 185, MaximumEventAgeInSeconds: 21600}
          DeadLetterConfig: {Arn: {Fn::GetAtt: [LostEvents, Arn]}}

  RequestsPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: {Ref: TriggerFunction}
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: {Fn::GetAtt: [RequestsRule, Arn]}

  ScheduleRule:
    Type: AWS::Events::Rule
    Properties:
      EventBusName: {Ref: Bus}
      EventPattern:
        source: [aws.events]
        detail-type: [Scheduled Event]
      Targets:
        - Id: trigger
          Arn: {Fn::GetAtt: [TriggerFunction, Arn]}
          RetryPolicy: {MaximumRetryAttempts: 185, MaximumEventAgeInSeconds: 21600}
          DeadLetterConfig: {Arn: {Fn::GetAtt: [LostEvents, Arn]}}

  SchedulePermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: {Ref: TriggerFunction}
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: {Fn::GetAtt: [ScheduleRule, Arn]}

  LostEvents:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties: {MessageRetentionPeriod: 1209600, SqsManagedSseEnabled: true}

  LostEventsPolicy:
    Type: AWS::SQS::QueuePolicy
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
              ArnLike: {aws:SourceArn: {Fn::Sub: "arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${AWS::StackName}/*"}}

  LostEventsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An event could not be handled, and is in fitout's dead-letter queue.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: {Fn::GetAtt: [LostEvents, QueueName]}}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      TreatMissingData: notBreaching
      AlarmActions: {Fn::If: [HasTopic, [{Ref: AlarmTopicArn}], {Ref: AWS::NoValue}]}

  TriggerFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../dist/fitout-trigger/bootstrap.zip
      Role: {Fn::GetAtt: [TriggerRole, Arn]}
      # Lambda itself tries an event three times before it goes there.
      DeadLetterQueue: {Type: SQS, TargetArn: {Fn::GetAtt: [LostEvents, Arn]}}

  TriggerRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /fitout/functions/trigger/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns:
        - {Ref: EveryFunctionPolicy}
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: sts:AssumeRole, Resource: {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-read"}}
              - Effect: Allow
                Action: s3:GetObject
                Resource: [{Fn::Sub: "${Bucket.Arn}/vending.yaml"}, {Fn::Sub: "${Bucket.Arn}/applied/*"},
                  {Fn::Sub: "${Bucket.Arn}/blueprints/*"}, {Fn::Sub: "${Bucket.Arn}/enrolled/*"}]
              - {Effect: Allow, Action: [s3:GetObject, s3:PutObject, s3:DeleteObject], Resource: {Fn::Sub: "${Bucket.Arn}/stacks/*"}}
              - Effect: Allow
                Action: cloudformation:DescribeStacks
                Resource: {Fn::Sub: "arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/*"}
              - {Effect: Allow, Action: s3:PutObject, Resource: {Fn::Sub: "${Bucket.Arn}/specs/runs/*"}}
              - {Effect: Allow, Action: [s3:PutObject, s3:DeleteObject], Resource: {Fn::Sub: "${Bucket.Arn}/enrolled/*"}}
              - Effect: Allow
                Action: states:StartExecution
                Resource:
                  - {Fn::Sub: "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}"}
                  - {Fn::Sub: "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-stack"}
              - Effect: Allow
                Action: states:DescribeExecution
                Resource: {Fn::Sub: "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}:*"}
              - {Sid: RuntimeDeadLetters, Effect: Allow, Action: sqs:SendMessage, Resource: {Fn::GetAtt: [LostEvents, Arn]}}

  StackMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: {Fn::Sub: "${AWS::StackName}-stack"}
      DefinitionUri: ../statemachine/stack.asl.json
      DefinitionSubstitutions:
        TriggerFunction: {Fn::GetAtt: [TriggerFunction, Arn]}
      Role: {Fn::GetAtt: [StackMachineRole, Arn]}

  StackMachineRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /fitout/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: states.amazonaws.com}
            Action: sts:AssumeRole
            Condition: {StringEquals: {aws:SourceAccount: {Ref: AWS::AccountId}}}
      Policies:
        - PolicyName: run
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: lambda:InvokeFunction, Resource: {Fn::GetAtt: [TriggerFunction, Arn]}}

  # Rollouts.
  RolloutFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../dist/fitout-rollout/bootstrap.zip
      Role: {Fn::GetAtt: [RolloutRole, Arn]}

  RolloutRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /fitout/functions/rollout/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns:
        - {Ref: EveryFunctionPolicy}
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: s3:PutObject, Resource: {Fn::Sub: "${Bucket.Arn}/runs/*"}}
              - {Effect: Allow, Action: sts:AssumeRole, Resource: {Fn::Sub: "arn:${AWS::Partition}:iam::*:role/fitout/fitout-read"}}
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - {Fn::Sub: "${Bucket.Arn}/specs/*"}
                  - {Fn::Sub: "${Bucket.Arn}/blueprints/*"}
                  - {Fn::Sub: "${Bucket.Arn}/enrolled/*"}
                  - {Fn::Sub: "${Bucket.Arn}/applied/*"}

  RolloutMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: {Fn::Sub: "${AWS::StackName}-rollout"}
      DefinitionUri: ../statemachine/rollout.asl.json
      DefinitionSubstitutions:
        RolloutFunction: {Fn::GetAtt: [RolloutFunction, Arn]}
        ClusterMachine: {Ref: StateMachine}
        Partition: {Ref: AWS::Partition}
      Role: {Fn::GetAtt: [RolloutMachineRole, Arn]}

  RolloutMachineRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /fitout/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: states.amazonaws.com}
            Action: sts:AssumeRole
            Condition: {StringEquals: {aws:SourceAccount: {Ref: AWS::AccountId}}}
      Policies:
        - PolicyName: run
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: lambda:InvokeFunction, Resource: {Fn::GetAtt: [RolloutFunction, Arn]}}
              - {Effect: Allow, Action: states:StartExecution, Resource: {Ref: StateMachine}}
              # How Step Functions learns that a nested execution has ended.
              - Effect: Allow
                Action: [states:DescribeExecution, states:StopExecution]
                Resource: {Fn::Sub: "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}:*"}
              - Effect: Allow
                Action: [events:DescribeRule, events:PutRule, events:PutTargets]
                Resource:
                  Fn::Sub: arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/StepFunctionsGetEventsForStepFunctionsExecutionRule

Outputs:
  StateMachineArn: {Value: {Ref: StateMachine}}
  PlanStateMachineArn: {Value: {Ref: PlanMachine}}
  PlanOnlyPolicyArn: {Description: For the role of a pull request., Value: {Ref: PlanOnlyPolicy}}
  BucketName: {Value: {Ref: Bucket}}
  EventBusArn: {Value: {Fn::GetAtt: [Bus, Arn]}}
  LostEventsUrl: {Value: {Ref: LostEvents}}
  ServiceToken: {Description: For a custom resource in this account and region., Value: {Fn::GetAtt: [TriggerFunction, Arn]}}
