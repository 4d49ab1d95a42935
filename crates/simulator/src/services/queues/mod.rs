//! SQS's queues, and the EventBridge rules that fill them.

use serde_json::{Value, json};

use crate::core::{
    state::State,
    wire::{Call, Reply, fault, list, not_simulated, text_map, texts},
    workloads::{Queue, Rule},
};

/// SQS frees a name only this long after its queue was deleted.
const REUSE_SECONDS: f64 = 60.0;

impl State {
    pub fn sqs(&mut self, call: &Call) -> Reply {
        let name = call
            .optional("QueueName")
            .or(call.text("QueueUrl").rsplit('/').next().map(str::to_owned))
            .unwrap_or_default();
        let url = format!("https://sqs.{}.amazonaws.com/{}/{name}", call.region, self.world.account);
        let (world, attributes) = (&mut self.world, text_map(&call.request["Attributes"]));
        let is_too_soon = world.deleted_queues.get(&name).is_some_and(|at| world.clock < at + REUSE_SECONDS);
        match (call.operation.as_str(), world.queues.iter_mut().find(|it| it.name == name)) {
            ("CreateQueue", None) if is_too_soon => {
                fault(400, "QueueDeletedRecently", "You must wait 60 seconds after deleting a queue.")
            }
            ("CreateQueue", None) => {
                world.queues.push(Queue { name, attributes, tags: text_map(&call.request["tags"]) });
                Ok(json!({"QueueUrl": url}))
            }
            ("CreateQueue", Some(it)) if it.attributes != attributes => {
                fault(400, "QueueNameExists", "The queue has other attributes.")
            }
            (_, None) => fault(400, "QueueDoesNotExist", "The specified queue does not exist."),
            ("CreateQueue" | "GetQueueUrl", Some(_)) => Ok(json!({"QueueUrl": url})),
            ("GetQueueAttributes", Some(it)) => Ok(json!({"Attributes": it.attributes})),
            ("ListQueueTags", Some(it)) => Ok(json!({"Tags": it.tags})),
            ("SetQueueAttributes", Some(it)) => {
                it.attributes.extend(attributes);
                Ok(json!({}))
            }
            ("DeleteQueue", Some(_)) => {
                world.queues.retain(|it| it.name != name);
                world.deleted_queues.insert(name, world.clock);
                Ok(json!({}))
            }
            _ => not_simulated(call),
        }
    }

    pub fn event_rules(&mut self, call: &Call) -> Reply {
        let name = call.optional("Name").or(call.optional("Rule")).unwrap_or_default();
        let arn = format!("arn:{}:events:{}:{}:rule/{name}", self.partition, call.region, self.world.account);
        let rules = &mut self.world.rules;
        if call.operation == "PutRule" && rules.iter().all(|it| it.name != name) {
            rules.push(Rule { name: name.clone(), tags: text_map(&call.request["Tags"]), ..Rule::default() });
        }
        match (call.operation.as_str(), rules.iter_mut().find(|it| it.name == name)) {
            ("DeleteRule", Some(it)) if !it.targets.is_empty() => {
                return fault(400, "ValidationException", "Rule can't be deleted since it has targets.");
            }
            ("DeleteRule", _) => rules.retain(|it| it.name != name),
            (_, None) => return fault(400, "ResourceNotFoundException", format!("Rule {name} does not exist.")),
            ("PutRule", Some(it)) => {
                (it.pattern, it.state) =
                    (call.text("EventPattern").into(), call.optional("State").unwrap_or("ENABLED".into()));
                return Ok(json!({"RuleArn": arn}));
            }
            ("DescribeRule", Some(it)) => {
                return Ok(json!({"Name": name, "Arn": arn, "EventPattern": it.pattern, "State": it.state}));
            }
            ("ListTargetsByRule", Some(it)) => {
                return Ok(
                    json!({"Targets": Value::from_iter(it.targets.iter().map(|(id, arn)| json!({"Id": id, "Arn": arn})))}),
                );
            }
            ("PutTargets", Some(it)) => {
                let target = |it: &Value| Some((it["Id"].as_str()?.to_owned(), it["Arn"].as_str()?.to_owned()));
                it.targets.extend(list(&call.request["Targets"]).iter().filter_map(target));
            }
            ("RemoveTargets", Some(it)) => {
                it.targets.retain(|id, _| !texts(&call.request["Ids"]).contains(&id.as_str()))
            }
            _ => return not_simulated(call),
        }
        Ok(json!({}))
    }
}
