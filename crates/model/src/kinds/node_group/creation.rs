//! What only a new group has to get right: its zones, and what its launch template leaves it with.

use super::{
    choose::GroupChooser,
    desired::{DesiredGroup, Template},
    spec::{AMAZON_LINUX_2023_GIB, NodeGroup},
    template_data::readable,
};
use crate::{
    base::{
        code::Code,
        ownership::Record,
        text::{TextMap, comma_list},
    },
    engine::questions::Seen,
    kinds::network::Subnet,
};

const RESERVATION: &str = "CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId";

impl GroupChooser<'_, '_> {
    /// Empty if the template cannot be read, which is refused elsewhere.
    pub fn data_of(&self, template: &Template) -> TextMap {
        match template {
            Template::Generated(it) => it.data.clone(),
            Template::Existing(version) => self
                .nodes
                .seen
                .templates
                .try_ask(version.clone())
                .present()
                .map(|it| it.data.clone())
                .unwrap_or_default(),
        }
    }

    pub fn prepare_creation(&mut self, entry: &NodeGroup, desired: &mut DesiredGroup) {
        let data = self.data_of(&desired.template);
        let types: Vec<String> = data.get("InstanceType").into_iter().chain(&desired.instance_types).cloned().collect();
        if let Some(id) = data.get(RESERVATION) {
            self.follow_reservation(entry, desired, id, &types);
        }
        self.avoid_zones_without(entry, desired, &types);
        if entry.has_efa() {
            self.keep_one_zone(entry, desired);
        }
        if matches!(desired.template, Template::Existing(_)) {
            self.check_named_template(entry, desired, &data);
        }
        desired.tags.extend(Record::Types.tags(&TextMap::new(), desired.types_on_record().iter()));
    }

    fn follow_reservation(&mut self, entry: &NodeGroup, desired: &mut DesiredGroup, id: &str, types: &[String]) {
        let seen = self.nodes.seen.reservations.try_ask(id);
        self.draft.not_checked(&entry.name, &format!("the zone of the reservation {id}"), seen.error());
        let (message, fix) = match seen {
            Seen::Unknown(_) => return,
            Seen::Absent => (format!("this account has no capacity reservation {id} in the region"), "Correct the id."),
            Seen::Present(it) if !types.contains(&it.instance_type) => {
                (format!("the reservation {id} is for {}", it.instance_type), "Use that instance type.")
            }
            Seen::Present(it) => {
                let why = format!("the reservation {id} is in {}", it.zone);
                return self
                    .keep_subnets(entry, desired, Code::ReservationUnusable, &why, |subnet| subnet.zone == it.zone);
            }
        };
        self.refuse(entry, Code::ReservationUnusable, "capacityReservation", message, fix);
    }

    /// EKS refuses a zone that lacks the instance type (eksctl-io/eksctl#6461).
    fn avoid_zones_without(&mut self, entry: &NodeGroup, desired: &mut DesiredGroup, types: &[String]) {
        let answers: Vec<_> = types.iter().map(|name| self.nodes.seen.zones_offering.try_ask(name)).collect();
        let error = answers.iter().find_map(|seen| seen.error());
        self.draft.not_checked(&entry.name, "which zones offer its instance types", error);
        let known: Option<Vec<&Vec<String>>> = answers.iter().map(|seen| seen.present()).collect();
        // A type that no zone offers is refused as unknown.
        if let Some(zones) = known.filter(|all| all.iter().any(|zones| !zones.is_empty())) {
            let why = format!("not every zone offers {}", types.join(" or "));
            let is_offered = |subnet: &Subnet| zones.iter().any(|zones| zones.contains(&subnet.zone));
            self.keep_subnets(entry, desired, Code::InstanceTypeUnusable, &why, is_offered);
        }
    }

    /// Drops the subnets that do not fit, unless the file names them or none would be left.
    pub(super) fn keep_subnets(
        &mut self,
        entry: &NodeGroup,
        desired: &mut DesiredGroup,
        code: Code,
        why: &str,
        fits: impl Fn(&Subnet) -> bool,
    ) {
        let all = self.network.seen.subnets.try_ask(()).present().into_iter().flatten();
        let unfit: Vec<&Subnet> = all.filter(|it| desired.subnets.contains(&it.id) && !fits(it)).collect();
        if unfit.is_empty() {
            return;
        }
        let names = comma_list(unfit.iter().map(|it| format!("{} ({})", it.id, it.zone)));
        if !entry.subnets.is_empty() || !entry.availability_zones.is_empty() || unfit.len() == desired.subnets.len() {
            let fix = "Name other `subnets` or `availabilityZones`.";
            return self.refuse(entry, code, "subnets", format!("{why}, so no node could start in {names}"), fix);
        }
        desired.subnets.retain(|id| unfit.iter().all(|it| it.id != *id));
        self.draft.findings.notice(Code::ZonesLeftOut, &entry.name, format!("{why}, so the group leaves out {names}"));
    }

    /// As strictly as the same settings in the file.
    fn check_named_template(&mut self, entry: &NodeGroup, desired: &mut DesiredGroup, data: &TextMap) {
        let (name, settings) = (desired.template.name().to_owned(), readable(data));
        let root = settings["/dev/xvda.VolumeSize"].as_str().and_then(|size| size.parse::<i32>().ok());
        let is_amazon_linux_2023 = desired.ami_type.as_ref().is_some_and(|it| it.starts_with("AL2023"));
        let faults = [
            (settings["MetadataOptions.HttpEndpoint"] == "disabled")
                .then(|| "turns off the metadata service, from which a node gets its identity".to_owned()),
            root.filter(|size| is_amazon_linux_2023 && *size < AMAZON_LINUX_2023_GIB)
                .map(|size| format!("has a root volume of {size} GiB, and the image takes {AMAZON_LINUX_2023_GIB}")),
        ];
        for fault in faults.into_iter().flatten() {
            let message = format!("the launch template {name} {fault}");
            self.refuse(
                entry,
                Code::LaunchTemplateUnusable,
                "launchTemplate",
                message,
                "Correct that in a new version of it.",
            );
        }
        // Other groups may let nodes through too, so this is no refusal (terraform-aws-modules/terraform-aws-eks#1478).
        let is_a_group = |(key, value): &(&String, &String)| key.contains("Group") && value.starts_with("sg-");
        let groups: Vec<&String> = data.iter().filter(is_a_group).map(|(_, id)| id).collect();
        let of_cluster = self.draft.cluster.security_group.as_ref();
        if let Some(missing) = of_cluster.filter(|id| !groups.is_empty() && !groups.contains(id)) {
            let message = format!(
                "the launch template {name} names {}, so EKS does not add the cluster's security group {missing}. \
                 The nodes join only if those let them reach the control plane",
                comma_list(groups)
            );
            self.draft.findings.notice(Code::ClusterGroupMissing, &entry.name, message);
            desired.lacks_the_clusters_group = true;
        }
    }
}
