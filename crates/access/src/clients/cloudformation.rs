//! CloudFormation: the stack of a VPC, and that of a custom resource.

use fitout_model::{
    base::{
        call::{CallError, Fault},
        text::TextMap,
    },
    engine::questions::Answer,
    kinds::vpc::{DesiredVpc, LiveStack},
};

use super::{ec2::parameters, thin::Service, xml::Element};
use crate::{
    environment::Aws,
    error::{if_found, missing, still_there},
};

const API: (Service, &str) = (Service { name: "cloudformation", id: "CloudFormation" }, "2010-05-15");
const READ: &str = "DescribeStacks";

impl Aws {
    async fn about_stack(&self, action: &'static str, stack: &str) -> Result<Element, CallError> {
        self.query(API, action, parameters([("StackName", stack)])).await.map_err(|error| match error.code.as_str() {
            "ValidationError" if error.says(&["does not exist"]) => CallError { fault: Fault::NotFound, ..error },
            _ => error,
        })
    }

    async fn stack_summary(&self, stack: &str) -> Result<LiveStack, CallError> {
        let reply = self.about_stack(READ, stack).await?;
        let summary = |it: &Element| LiveStack {
            id: it.text("StackId"),
            status: it.text("StackStatus"),
            failure: it.text("StackStatusReason"),
            tags: it.tags(),
            resources: TextMap::new(),
        };
        let found =
            reply.all("DescribeStacksResult/Stacks/member").into_iter().map(summary).find(|it| !it.status.is_empty());
        found.ok_or_else(|| missing(API.0.name, READ, "the stack's status"))
    }

    /// A custom resource's request does not say whether its stack is rolling back, so the stack is asked.
    pub async fn stack_status(&self, stack: &str) -> Result<String, CallError> {
        Ok(self.stack_summary(stack).await?.status)
    }

    pub async fn stack(&self, name: &str) -> Answer<LiveStack> {
        let Some(mut stack) = if_found(self.stack_summary(name).await)? else { return Ok(None) };
        if stack.is_busy() && !stack.is_complete() {
            return Ok(Some(stack));
        }
        let reply = still_there(self.about_stack("DescribeStackResources", &stack.id).await)?;
        let all = reply.all("DescribeStackResourcesResult/StackResources/member").into_iter();
        let present = all
            .filter(|it| it.text("ResourceStatus") != "DELETE_COMPLETE" && !it.text("PhysicalResourceId").is_empty());
        stack.resources = present.map(|it| (it.text("LogicalResourceId"), it.text("PhysicalResourceId"))).collect();
        if !stack.is_complete() {
            stack.failure = self.cause_of(&stack).await?.unwrap_or(stack.failure);
        }
        Ok(Some(stack))
    }

    /// The stack's own reason names only resources. Events come newest first, and the first page holds the last failure.
    async fn cause_of(&self, stack: &LiveStack) -> Answer<String> {
        let reply = still_there(self.about_stack("DescribeStackEvents", &stack.id).await)?;
        let status = if stack.status == "DELETE_FAILED" { "DELETE_FAILED" } else { "CREATE_FAILED" };
        let is_a_cause = |it: &&Element| {
            it.text("ResourceStatus") == status
                && it.text("PhysicalResourceId") != stack.id
                && !it.text("ResourceStatusReason").contains("cancelled")
        };
        let cause = reply.all("DescribeStackEventsResult/StackEvents/member").into_iter().find(is_a_cause);
        Ok(cause.map(|it| format!("{}: {}", it.text("LogicalResourceId"), it.text("ResourceStatusReason"))))
    }

    /// Its name makes a repeat harmless.
    pub(crate) async fn create_stack(&self, vpc: &DesiredVpc) -> Result<(), CallError> {
        let mut request = parameters([("StackName", &vpc.name), ("TemplateBody", &vpc.template.to_string())]);
        // CloudFormation refuses a tag with no value.
        for (number, (key, value)) in (1..).zip(vpc.tags.iter().filter(|(_, value)| !value.is_empty())) {
            request.extend(
                [("Key", key), ("Value", value)]
                    .map(|(member, text)| (format!("Tags.member.{number}.{member}"), text.clone())),
            );
        }
        self.query(API, "CreateStack", request).await.map(drop)
    }

    pub(crate) async fn delete_stack(&self, stack: &str) -> Result<(), CallError> {
        self.about_stack("DeleteStack", stack).await.map(drop)
    }
}
