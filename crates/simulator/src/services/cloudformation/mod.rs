//! CloudFormation: the stack of a VPC, and the status of the stacks that hold custom resources.

mod network;
pub mod permissions;

use serde_json::{Value, json};

use crate::core::{
    state::{State, timestamp, uuid},
    wire::{Call, Fault, Reply, fault, not_simulated, text_map},
    world::VpcStack,
};

fn invalid<T>(message: impl Into<String>) -> Result<T, Fault> {
    fault(400, "ValidationError", message)
}

impl VpcStack {
    /// A deletion that failed has left at least the VPC.
    pub(crate) fn is_standing(&self) -> bool {
        self.status == "CREATE_COMPLETE" || (self.status.starts_with("DELETE") && !self.resources.is_empty())
    }
}

impl State {
    pub fn cloudformation(&mut self, call: &Call) -> Reply {
        let asked = call.text("StackName");
        let own = self.world.vpc_stack.clone().filter(|it| it.name == asked || it.id == asked);
        let time = timestamp(self.world.clock);
        match (call.operation.as_str(), own) {
            ("CreateStack", Some(_)) => fault(400, "AlreadyExistsException", format!("Stack [{asked}] already exists")),
            ("CreateStack", None) => self.create_stack(call),
            ("DeleteStack", own) => {
                let due = self.world.clock + self.draw("stack", (60.0, 150.0));
                for stack in
                    self.world.vpc_stack.iter_mut().filter(|it| own.is_some() && it.status != "DELETE_IN_PROGRESS")
                {
                    (stack.status, stack.due) = ("DELETE_IN_PROGRESS".into(), Some(due));
                }
                Ok(Value::Null)
            }
            ("DescribeStacks", Some(it)) => {
                let tags = Value::from_iter(it.tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})));
                Ok(
                    json!({"Stacks": [{"StackId": it.id, "StackName": it.name, "StackStatus": it.status, "CreationTime": time, "Tags": tags}]}),
                )
            }
            ("DescribeStacks", None) if asked.starts_with("arn:") => {
                let name = asked.split('/').nth(1).unwrap_or(asked);
                let status = self.world.stacks.get(name).map_or("DELETE_IN_PROGRESS", String::as_str);
                Ok(json!({"Stacks": [{"StackName": name, "StackStatus": status, "CreationTime": time}]}))
            }
            ("DescribeStackResources", Some(it)) => {
                let resource = |(logical, id): (&String, &String)| {
                    json!({
                        "LogicalResourceId": logical, "PhysicalResourceId": id, "ResourceType": it.template["Resources"][logical]["Type"],
                        "ResourceStatus": "CREATE_COMPLETE", "Timestamp": time,
                    })
                };
                Ok(json!({"StackResources": Value::from_iter(it.resources.iter().map(resource))}))
            }
            ("DescribeStackEvents", Some(it)) => {
                let event = |(logical, reason): &(String, String)| {
                    json!({
                        "StackId": it.id, "StackName": it.name, "EventId": uuid(logical), "Timestamp": time, "LogicalResourceId": logical,
                        "ResourceStatus": if it.status == "DELETE_FAILED" { "DELETE_FAILED" } else { "CREATE_FAILED" }, "ResourceStatusReason": reason,
                    })
                };
                Ok(json!({"StackEvents": Value::from_iter(it.failure.iter().map(event))}))
            }
            (operation, None) if operation.starts_with("DescribeStack") => {
                invalid(format!("Stack with id {asked} does not exist"))
            }
            _ => not_simulated(call),
        }
    }

    fn create_stack(&mut self, call: &Call) -> Reply {
        let (name, body, tags) = (call.text("StackName"), call.text("TemplateBody"), text_map(&call.request["Tags"]));
        if self.world.vpc_stack.is_some() {
            return not_simulated(call);
        }
        if body.len() > 51_200 || tags.values().any(String::is_empty) {
            return invalid("The template is too long, or a tag has no value");
        }
        let template: Value = serde_json::from_str(body).or_else(|_| invalid("Template format error"))?;
        let salt = self.new_id("stack");
        let id = format!(
            "arn:{}:cloudformation:{}:{}:stack/{name}/{}",
            self.partition,
            call.region,
            self.world.account,
            uuid(&salt)
        );
        let due = Some(self.world.clock + self.draw("stack", (130.0, 200.0)));
        let mut stack = VpcStack {
            name: name.into(),
            id: id.clone(),
            status: "CREATE_IN_PROGRESS".into(),
            tags,
            template,
            due,
            ..VpcStack::default()
        };
        stack.check_references().or_else(invalid)?;
        stack.failure = self.build(&mut stack).err();
        if self.world.behaviour.failing_stacks > 0 {
            self.world.behaviour.failing_stacks -= 1;
            stack.failure = Some(("NatAddress".into(), "The maximum number of addresses has been reached.".into()));
        }
        self.world.vpc_stack = Some(stack);
        self.became("Stack", name, "CREATE_IN_PROGRESS");
        Ok(json!({"StackId": id}))
    }

    pub fn look_at_stack(&mut self) {
        let Some(mut stack) =
            self.world.vpc_stack.as_ref().filter(|it| it.due.is_some_and(|due| due <= self.world.clock)).cloned()
        else {
            return;
        };
        stack.due = None;
        if stack.status == "CREATE_IN_PROGRESS" {
            stack.status = if stack.failure.is_some() { "ROLLBACK_COMPLETE" } else { "CREATE_COMPLETE" }.into();
            stack.resources.retain(|_, _| stack.failure.is_none());
        } else if let Some(blocker) = self.blocker_of(&stack) {
            (stack.status, stack.failure) = (
                "DELETE_FAILED".into(),
                Some(("Vpc".into(), format!("The vpc has dependencies and cannot be deleted: {blocker}"))),
            );
            if stack.subnets.iter().any(|it| it.route != "none") && blocker.starts_with("eni-") {
                self.harm("lost the way out of a VPC that was in use");
            }
        } else {
            stack.status = "DELETED".into();
            self.world.ec2_tags.retain(|id, _| stack.subnets.iter().all(|it| it.id != *id));
        }
        self.became("Stack", &stack.name, &stack.status);
        self.world.vpc_stack = Some(stack).filter(|it| it.status != "DELETED");
    }

    fn blocker_of(&self, stack: &VpcStack) -> Option<String> {
        let is_the_stacks = |id: &str| stack.resources.values().any(|it| it == id);
        let interfaces =
            self.interfaces().into_iter().filter(|it| !it.description.split(' ').any(is_the_stacks)).map(|it| it.id);
        let groups = self.security_groups().into_iter().map(|it| it.id).filter(|id| !is_the_stacks(id));
        let subnets =
            self.world.subnets.iter().filter(|it| it.vpc.as_ref() == Some(&stack.vpc_id)).map(|it| it.id.clone());
        interfaces.chain(groups).chain(subnets).next().filter(|_| stack.is_standing())
    }
}
