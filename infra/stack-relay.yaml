AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  Lets stacks in this account and region wait on a fitout run. It needs member.yaml here with ForwardRequests on.

# A function cannot tell who invoked it, so other accounts may not invoke the hub's. EventBridge does vouch for the
# sender's account, so a request travels as an event: topic, queue, pipe, default bus, and on to the hub.

Resources:
  Topic:
    Type: AWS::SNS::Topic
    Properties:
      TopicName: fitout-stack-requests

  Queue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties: {MessageRetentionPeriod: 3600, SqsManagedSseEnabled: true}

  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [{Ref: Queue}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: sns.amazonaws.com}
            Action: sqs:SendMessage
            Resource: {Fn::GetAtt: [Queue, Arn]}
            Condition: {ArnEquals: {aws:SourceArn: {Ref: Topic}}}

  Subscription:
    Type: AWS::SNS::Subscription
    Properties: {TopicArn: {Ref: Topic}, Protocol: sqs, Endpoint: {Fn::GetAtt: [Queue, Arn]}, RawMessageDelivery: true}

  PipeRole:
    Type: AWS::IAM::Role
    Properties:
      Path: /fitout/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: pipes.amazonaws.com}
            Action: sts:AssumeRole
            Condition: {StringEquals: {aws:SourceAccount: {Ref: AWS::AccountId}}}
      Policies:
        - PolicyName: relay
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:DeleteMessage, sqs:GetQueueAttributes, sqs:ReceiveMessage]
                Resource: {Fn::GetAtt: [Queue, Arn]}
              - Effect: Allow
                Action: events:PutEvents
                Resource: {Fn::Sub: "arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default"}

  Pipe:
    Type: AWS::Pipes::Pipe
    Properties:
      RoleArn: {Fn::GetAtt: [PipeRole, Arn]}
      Source: {Fn::GetAtt: [Queue, Arn]}
      SourceParameters: {SqsQueueParameters: {BatchSize: 1}}
      Target: {Fn::Sub: "arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default"}
      TargetParameters: {EventBridgeEventBusParameters: {Source: fitout.stacks, DetailType: fitout Stack Request}}

Outputs:
  ServiceToken: {Value: {Ref: Topic}}
