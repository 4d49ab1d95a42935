AWSTemplateFormatVersion: "2010-09-09"
Description: A pipeline, in the hub's account, that plans run.json of a repository, waits for approval, and applies that plan.

Parameters:
  ConnectionArn: {Type: String}
  Repository: {Type: String, Description: OWNER/NAME}
  HubName: {Type: String, Default: fitout}

Resources:
  Artifacts:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain

  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: codepipeline.amazonaws.com}, Action: sts:AssumeRole}]
      Policies:
        - PolicyName: pipeline
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: codeconnections:UseConnection, Resource: {Ref: ConnectionArn}}
              - {Effect: Allow, Action: [s3:GetObject, s3:PutObject], Resource: {Fn::Sub: "${Artifacts.Arn}/*"}}
              - Effect: Allow
                Action: [states:DescribeExecution, states:DescribeStateMachine, states:StartExecution]
                Resource:
                  - {Fn::Sub: "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${HubName}"}
                  - {Fn::Sub: "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${HubName}:*"}
                  - {Fn::Sub: "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${HubName}-plan"}
                  - {Fn::Sub: "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${HubName}-plan:*"}

  Pipeline:
    Type: AWS::CodePipeline::Pipeline
    Properties:
      RoleArn: {Fn::GetAtt: [Role, Arn]}
      ArtifactStore: {Type: S3, Location: {Ref: Artifacts}}
      Stages:
        - Name: Source
          Actions:
            - Name: Source
              ActionTypeId: {Category: Source, Owner: AWS, Provider: CodeStarSourceConnection, Version: "1"}
              Configuration: {ConnectionArn: {Ref: ConnectionArn}, FullRepositoryId: {Ref: Repository}, BranchName: main}
              OutputArtifacts: [{Name: source}]
        - Name: Plan
          Actions:
            - Name: fitout
              ActionTypeId: {Category: Invoke, Owner: AWS, Provider: StepFunctions, Version: "1"}
              Configuration:
                StateMachineArn: {Fn::Sub: "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${HubName}-plan"}
                InputType: FilePath
                Input: run.json
              InputArtifacts: [{Name: source}]
              OutputArtifacts: [{Name: plan}]
              Namespace: Plan
        - Name: Approve
          Actions:
            - Name: Review
              ActionTypeId: {Category: Approval, Owner: AWS, Provider: Manual, Version: "1"}
              Configuration: {CustomData: "Read the plan with: fitout watch #{Plan.ExecutionArn}"}
        - Name: Apply
          Actions:
            - Name: fitout
              ActionTypeId: {Category: Invoke, Owner: AWS, Provider: StepFunctions, Version: "1"}
              Configuration:
                StateMachineArn: {Fn::Sub: "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${HubName}"}
                InputType: Literal
                Input: '{"plan": "#{Plan.ExecutionArn}"}'
              OutputArtifacts: [{Name: report}]
