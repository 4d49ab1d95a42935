AWSTemplateFormatVersion: "2010-09-09"
Description: Forwards Control Tower's account events to a fitout hub. Deploy it in the management account's home region.

Parameters:
  HubAccountId:
    Type: String
    AllowedPattern: ^\d{12}$
  HubRegion:
    Type: String
    MinLength: 1
  HubName:
    Type: String
    Default: fitout

Resources:
  EventsRole:
    Type: AWS::IAM::Role
    Properties:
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
              - Effect: Allow
                Action: events:PutEvents
                Resource: {Fn::Sub: "arn:${AWS::Partition}:events:${HubRegion}:${HubAccountId}:event-bus/${HubName}"}

  VendingRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.controltower]
        detail-type: [AWS Service Event via CloudTrail]
        detail:
          serviceEventDetails:
            $or:
              - createManagedAccountStatus: {state: [SUCCEEDED]}
              - updateManagedAccountStatus: {state: [SUCCEEDED]}
      Targets:
        - Id: hub
          Arn: {Fn::Sub: "arn:${AWS::Partition}:events:${HubRegion}:${HubAccountId}:event-bus/${HubName}"}
          RoleArn: {Fn::GetAtt: [EventsRole, Arn]}
          DeadLetterConfig: {Arn: {Fn::GetAtt: [LostEvents, Arn]}}

  # What could not be forwarded, as when the hub does not allow this account yet.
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
              ArnLike: {aws:SourceArn: {Fn::Sub: "arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/*"}}

Outputs:
  LostEventsUrl:
    Value: {Ref: LostEvents}
