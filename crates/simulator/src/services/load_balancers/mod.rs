//! Elastic Load Balancing, classic and current: only what it takes to recognise and delete a load balancer.

use serde_json::{Value, json};

use crate::core::{
    state::{State, hash},
    wire::{Call, Reply, fault, not_simulated},
    world::{LoadBalancer, NetworkInterface},
};

impl LoadBalancer {
    pub(crate) fn interface(&self) -> NetworkInterface {
        NetworkInterface {
            id: format!("eni-{:017x}", hash(&self.name)),
            description: format!("ELB {}", self.name),
            ..NetworkInterface::default()
        }
    }
}

impl State {
    pub fn load_balancing(&mut self, call: &Call) -> Reply {
        let request = &call.request;
        let named = [
            &request["LoadBalancerName"],
            &request["LoadBalancerNames"][0],
            &request["LoadBalancerArn"],
            &request["ResourceArns"][0],
        ];
        let name = named.into_iter().find_map(Value::as_str).and_then(|it| it.rsplit(":loadbalancer/").next());
        match (call.operation.as_str(), self.world.load_balancers.iter().position(|it| Some(it.name.as_str()) == name))
        {
            ("DescribeTags", None) => fault(400, "LoadBalancerNotFound", "The load balancer was not found"),
            ("DescribeTags", Some(index)) => {
                let tags = self.world.load_balancers[index]
                    .tags
                    .iter()
                    .map(|(key, value)| json!({"Key": key, "Value": value}));
                Ok(json!({"TagDescriptions": [{"Tags": Value::from_iter(tags)}]}))
            }
            ("DeleteLoadBalancer", index) => {
                let gone_at = Some(self.world.clock + self.draw("load-balancer", (20.0, 90.0)));
                let interface = index
                    .map(|index| NetworkInterface { gone_at, ..self.world.load_balancers.remove(index).interface() });
                self.world.network_interfaces.extend(interface);
                Ok(json!({}))
            }
            _ => not_simulated(call),
        }
    }
}
