//! Lambda: functions in a VPC, and their network interfaces.

mod relay;

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    core::{
        state::{State, hash},
        wire::{Call, Fault, Reply, fault, not_simulated, route, text_map, texts},
        world::{Function, NetworkInterface},
    },
    services::eks::credentials::{allows, trusts},
};

const ROUTES: &str = "
POST   /2015-03-31/functions CreateFunction
GET    /2015-03-31/functions/{FunctionName} GetFunction
DELETE /2015-03-31/functions/{FunctionName} DeleteFunction
PUT    /2015-03-31/functions/{FunctionName}/code UpdateFunctionCode
PUT    /2015-03-31/functions/{FunctionName}/configuration UpdateFunctionConfiguration
POST   /2015-03-31/functions/{FunctionName}/invocations Invoke";

/// An invocation's payload holds a token, so it stays out of the trace.
pub fn decode(request: &Request<Bytes>) -> Option<(String, Value)> {
    let (operation, mut members) = route(ROUTES, request, request.uri().path())?;
    if operation != "Invoke" {
        members.extend(serde_json::from_slice::<serde_json::Map<_, _>>(request.body()).unwrap_or_default());
    }
    Some((operation, members.into()))
}

fn invalid<T>(message: &str) -> Result<T, Fault> {
    fault(400, "InvalidParameterValueException", message)
}

fn digest_of(zip: &Value) -> String {
    STANDARD.encode(Sha256::digest(STANDARD.decode(zip.as_str().unwrap_or_default()).unwrap_or_default()))
}

impl Function {
    fn configuration(&self) -> Value {
        let is_updating = self.state == "Active" && self.due.is_some();
        json!({
            "FunctionName": self.name, "Role": self.role, "CodeSha256": self.code_sha256, "State": self.state,
            "StateReason": (self.state == "Failed").then_some("The subnet is out of IP addresses."),
            "LastUpdateStatus": (self.state == "Active").then_some(if is_updating { "InProgress" } else { "Successful" }),
            "Environment": {"Variables": self.variables}, "VpcConfig": {"SubnetIds": self.subnets, "SecurityGroupIds": self.groups},
        })
    }

    pub(crate) fn interface(&self) -> NetworkInterface {
        NetworkInterface {
            id: format!("eni-{:017x}", hash(format!("{}/{:?}", self.name, self.groups))),
            description: format!("AWS Lambda VPC ENI-{}", self.name),
            groups: self.groups.clone(),
            role: Some(self.role.clone()),
            ..NetworkInterface::default()
        }
    }
}

impl State {
    fn named_function(&self, call: &Call) -> Result<Function, Fault> {
        let found = self.world.functions.iter().find(|it| it.name == call.text("FunctionName")).cloned();
        found.map_or_else(
            || fault(404, "ResourceNotFoundException", format!("Function not found: {}", call.text("FunctionName"))),
            Ok,
        )
    }

    fn put_function(&mut self, function: Function) {
        self.world.functions.retain(|it| it.name != function.name);
        self.world.functions.push(function);
    }

    pub fn lambda(&mut self, call: &Call) -> Reply {
        let mut function = match (call.operation.as_str(), self.named_function(call)) {
            ("CreateFunction", Ok(_)) => return fault(409, "ResourceConflictException", "Function already exist"),
            ("CreateFunction", Err(_)) => Function {
                name: call.text("FunctionName").into(),
                tags: text_map(&call.request["Tags"]),
                ..Function::default()
            },
            ("GetFunction", found) => {
                return found.map(|it| json!({"Configuration": it.configuration(), "Tags": it.tags}));
            }
            (_, Ok(busy)) if busy.due.is_some() => {
                return fault(409, "ResourceConflictException", "The operation cannot be performed at this time.");
            }
            (_, found) => found?,
        };
        let mut seconds = self.draw("function", (45.0, 240.0));
        match call.operation.as_str() {
            "CreateFunction" => {
                self.configure_function(&mut function, call)?;
                (function.state, function.code_sha256) =
                    ("Pending".into(), digest_of(&call.request["Code"]["ZipFile"]));
            }
            "UpdateFunctionConfiguration" => {
                let before = function.clone();
                self.configure_function(&mut function, call)?;
                (before.groups != function.groups).then(|| self.release_interface(&before));
            }
            "UpdateFunctionCode" => (function.code_sha256, seconds) = (digest_of(&call.request["ZipFile"]), 5.0),
            "DeleteFunction" => {
                self.release_interface(&function);
                self.world.functions.retain(|it| it.name != function.name);
                return Ok(Value::Null);
            }
            _ => return not_simulated(call),
        }
        function.due = Some(self.world.clock + seconds);
        let reply = function.configuration();
        self.put_function(function);
        Ok(reply)
    }

    fn configure_function(&self, function: &mut Function, call: &Call) -> Result<(), Fault> {
        let role = self
            .visible_role(call.text("Role"))
            .filter(|it| trusts(it, "lambda.amazonaws.com", &["sts:AssumeRole"], None));
        let Some(role) = role else { return invalid("The role defined for the function cannot be assumed by Lambda.") };
        if !allows(role, &[], &["Create", "Delete"].map(|it| format!("ec2:{it}NetworkInterface"))) {
            return invalid(
                "The provided execution role does not have permissions to call CreateNetworkInterface on EC2",
            );
        }
        let ids =
            |member: &str| Vec::from_iter(texts(&call.request["VpcConfig"][member]).into_iter().map(str::to_owned));
        (function.subnets, function.groups) = (ids("SubnetIds"), ids("SecurityGroupIds"));
        let known = Vec::from_iter(
            self.subnets().into_iter().map(|it| it.id).chain(self.security_groups().into_iter().map(|it| it.id)),
        );
        if function.subnets.is_empty()
            || function.groups.is_empty()
            || function.subnets.iter().chain(&function.groups).any(|id| !known.contains(id))
        {
            return invalid("Error occurred while DescribeSecurityGroups or DescribeSubnets: it does not exist");
        }
        (function.role, function.variables) =
            (call.text("Role").into(), text_map(&call.request["Environment"]["Variables"]));
        Ok(())
    }

    fn release_interface(&mut self, function: &Function) {
        let gone_at = Some(self.world.clock + self.draw("function-interface", (120.0, 1200.0)));
        self.world
            .network_interfaces
            .extend((function.state != "Failed").then(|| NetworkInterface { gone_at, ..function.interface() }));
    }

    pub fn function_moments(&self) -> impl Iterator<Item = f64> {
        self.world
            .functions
            .iter()
            .flat_map(|it| it.due)
            .chain(self.world.network_interfaces.iter().flat_map(|it| it.gone_at))
    }

    pub fn look_at_functions(&mut self) {
        let now = self.world.clock;
        let is_due = |it: &&Function| it.due.map_or(it.state == "Pending", |due| due <= now);
        for mut function in self.world.functions.iter().filter(is_due).cloned().collect::<Vec<_>>() {
            let fails = function.state == "Pending" && self.world.behaviour.failing_functions > 0;
            self.world.behaviour.failing_functions -= u32::from(fails);
            (function.state, function.due) = (if fails { "Failed" } else { "Active" }.into(), None);
            self.became("Function", &function.name, &function.state);
            self.put_function(function);
        }
        for mut interface in self
            .world
            .network_interfaces
            .extract_if(.., |it| it.gone_at.is_some_and(|at| at <= now))
            .collect::<Vec<_>>()
        {
            if interface.role.as_ref().is_some_and(|arn| self.role(arn).is_none_or(|it| it.inline_policies.is_empty()))
            {
                self.harm("a function's network interface stays for good, since its role went first");
                interface.gone_at = None;
                self.world.network_interfaces.push(interface);
            }
        }
    }
}
