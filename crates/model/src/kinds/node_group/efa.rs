//! What `efaEnabled` adds to a group: an EFA interface on each network card, a security group in which the nodes may
//! send one another anything, a placement group, and a single zone.

use serde::{Deserialize, Serialize};

use crate::{
    base::{code::Code, names, text::comma_list},
    kinds::node_group::{
        choose::GroupChooser,
        desired::{DesiredGroup, DesiredTemplate},
        spec::{Instances, NodeGroup},
        template_data::add_security_group,
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredEfa {
    /// Of the security group, and of the placement group if there is one.
    pub name: String,
    pub vpc: String,
    pub has_a_placement_group: bool,
}

impl GroupChooser<'_, '_> {
    pub(super) fn add_efa(
        &mut self,
        group: &NodeGroup,
        instances: &Instances,
        types: &[String],
        template: &mut DesiredTemplate,
    ) {
        let kinds: Vec<_> =
            types.iter().filter_map(|name| Some((name, self.nodes.seen.instance_types.ask(name).present()?))).collect();
        let lacking = comma_list(kinds.iter().filter(|(_, kind)| kind.efa_cards == 0).map(|(name, _)| name));
        if !lacking.is_empty() {
            self.refuse(
                group,
                Code::InstanceTypeUnusable,
                "efaEnabled",
                format!("{lacking} cannot have EFA"),
                "Use a type that can, such as c5n.18xlarge or p5.48xlarge.",
            );
        }
        let cards = kinds.iter().map(|(_, kind)| kind.efa_cards).min().unwrap_or(1).max(1);
        if cards > 1 && !group.private_networking {
            let message = "EC2 gives no public address to an instance with several network interfaces";
            self.refuse(group, Code::NoWayOut, "efaEnabled", message.into(), "Set `privateNetworking: true`.");
        }
        let (cluster, data) = (self.draft.cluster, &mut template.data);
        let mut groups: Vec<String> =
            data.extract_if(.., |key, _| key.starts_with("SecurityGroupId.")).map(|(_, id)| id).collect();
        groups.extend(cluster.security_group.clone().filter(|id| !groups.contains(id)));
        for card in 0..cards {
            let members = [
                ("InterfaceType", "efa".into()),
                ("NetworkCardIndex", card.to_string()),
                ("DeviceIndex", card.min(1).to_string()),
            ];
            data.extend(members.map(|(member, value)| (format!("NetworkInterface.{}.{member}", card + 1), value)));
        }
        groups.iter().for_each(|id| add_security_group(data, id));
        let name = names::generated(&cluster.name, &cluster.region, &format!("{}/efa", group.name));
        // A reservation brings its own.
        let has_a_placement_group = instances.placement.is_none() && instances.capacity_reservation.is_none();
        data.extend(has_a_placement_group.then(|| ("Placement.GroupName".into(), name.clone())));
        template.efa = Some(DesiredEfa { name, vpc: cluster.vpc_id.clone(), has_a_placement_group });
    }

    /// EFA traffic does not leave a zone.
    pub(super) fn keep_one_zone(&mut self, entry: &NodeGroup, desired: &mut DesiredGroup) {
        let all = self.network.seen.subnets.try_ask(()).present().into_iter().flatten();
        if let Some(zone) = all.filter(|it| desired.subnets.contains(&it.id)).map(|it| &it.zone).min() {
            self.keep_subnets(entry, desired, Code::InvalidValue, "EFA works within one zone", |it| it.zone == *zone);
        }
    }
}
