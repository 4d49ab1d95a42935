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
