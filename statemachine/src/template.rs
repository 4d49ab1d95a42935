//! The parts of the hub's template that follow from the stages' functions.

use fitout_model::{
    base::{member_role::MemberRole, text::pascal_case},
    engine::stage::Worker,
};
use strum::VariantArray;

const IN_THE_VPC: &str = "
    VpcConfig:
      SubnetIds: {Fn::If: [InVpc, {Ref: SubnetIds}, []]}
      SecurityGroupIds: {Fn::If: [InVpc, {Ref: SecurityGroupIds}, []]}";

/// Helm is pinned for one architecture, and takes up to 100 MB for each of the charts that a pass works on at once.
const WITH_HELM: &str = "
    Architectures: [x86_64]
    MemorySize: 2048";

const VPC_POLICY: &str = r#"
      - Fn::If:
          - InVpc
          - {Fn::Sub: "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole"}
          - {Ref: AWS::NoValue}"#;

/// `template` with new text between each `# Generated: PART` and the `# End` after it.
pub fn filled(template: &str) -> Result<String, String> {
    let each = |text: fn(Worker, &str) -> String| -> String {
        Worker::VARIANTS.iter().map(|worker| text(*worker, &pascal_case((*worker).into()))).collect()
    };
    let parts = [
        ("substitutions", each(|_, name| format!("{name}Function: {{Fn::GetAtt: [{name}Function, Arn]}}\n"))),
        ("invocations", each(|_, name| format!("- {{Fn::GetAtt: [{name}Function, Arn]}}\n"))),
        ("functions", each(function_and_role)),
    ];
    parts.into_iter().try_fold(template.to_owned(), |template, (part, text)| {
        let start = format!("# Generated: {part}\n");
        let lacking = || format!("the template lacks the markers of its {part}");
        let (before, rest) = template.split_once(&start).ok_or_else(lacking)?;
        let (_, after) = rest.split_once("# End\n").ok_or_else(lacking)?;
        let indent = before.rsplit('\n').next().unwrap_or_default();
        let lines: String =
            text.trim_end().lines().map(|line| format!("{indent}{line}").trim_end().to_owned() + "\n").collect();
        Ok(format!("{before}{start}{lines}{indent}# End\n{after}"))
    })
}

fn function_and_role(worker: Worker, name: &str) -> String {
    let (binary, row): (&str, _) = (worker.into(), worker.row());
    let (vpc, vpc_policy) = if row.calls_kubernetes { (IN_THE_VPC, VPC_POLICY) } else { ("", "") };
    let helm = if row.runs_helm { WITH_HELM } else { "" };
    let role = |role: &MemberRole| {
        format!("\n                - {{Fn::Sub: \"arn:${{AWS::Partition}}:iam::*:role/fitout/{}\"}}", role.name())
    };
    let roles: String = row.assumes.iter().map(role).collect();
    format!(
        r#"{name}Function:
  Type: AWS::Serverless::Function
  Properties:
    CodeUri: ../dist/fitout-{binary}/bootstrap.zip
    Role: {{Fn::GetAtt: [{name}Role, Arn]}}{helm}{vpc}

{name}Role:
  Type: AWS::IAM::Role
  Properties:
    Path: /fitout/functions/{binary}/
    AssumeRolePolicyDocument:
      Version: "2012-10-17"
      Statement: [{{Effect: Allow, Principal: {{Service: lambda.amazonaws.com}}, Action: sts:AssumeRole}}]
    ManagedPolicyArns:
      - {{Ref: EveryFunctionPolicy}}
      - {{Ref: LockPolicy}}{vpc_policy}
    Policies:
      - PolicyName: stage
        PolicyDocument:
          Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Action: sts:AssumeRole
              Resource:{roles}

"#
    )
}
