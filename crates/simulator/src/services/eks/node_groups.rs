//! Describing, creating and deleting node groups.

use serde_json::{Value, json};

use super::{in_use, invalid, tags};
use crate::{
    core::{
        instances::{has_nodes, instances_of, survivors},
        state::{EPOCH, State, creation_time},
        wire::{Call, Fault, Reply, fault, list, text_map, texts},
        world::{Issue, Launch, NodeGroup, Taint, TemplateChoice, issue},
    },
    services::{
        ec2::instance_types,
        eks::{catalogue::numbers, credentials::trusts},
    },
};

impl State {
    pub(super) fn named_group(&self, call: &Call) -> Result<&NodeGroup, Fault> {
        let name = call.text("nodegroupName");
        let group = self.world.node_groups.iter().find(|group| group.name == name);
        group.map_or_else(
            || fault(404, "ResourceNotFoundException", format!("No node group found for name: {name}.")),
            Ok,
        )
    }

    pub(super) fn describe_node_group(&self, call: &Call) -> Reply {
        let (name, group) = (call.text("nodegroupName"), self.named_group(call)?);
        let template = |choice: &TemplateChoice| {
            let id = self.template(Some(&choice.name), None).map(|template| template.id());
            json!({"name": choice.name, "id": id, "version": choice.version})
        };
        let blamed: Vec<String> = instances_of(group).into_iter().skip(survivors(group) as usize).collect();
        let issue = |it: &Issue| json!({"code": it.code, "message": it.message, "resourceIds": (it.code == "NodeCreationFailure").then_some(&blamed)});
        let issues: Vec<Value> = group.health_issues.iter().map(issue).collect();
        let shows_types = self.world.behaviour.shows_instance_types || group.launch_template.is_none();
        let types = Some(&group.instance_types).filter(|it| shows_types && !it.is_empty());
        let taints = Some(&group.taints).filter(|it| !it.is_empty());
        Ok(json!({"nodegroup": {
            "nodegroupName": name, "nodegroupArn": self.arn_with_id("nodegroup", name), "createdAt": creation_time(group.created_at), "modifiedAt": EPOCH,
            "resources": {"autoScalingGroups": [{"name": group.scaling_group()}]},
            "clusterName": self.cluster_name(),
            "status": group.status, "version": group.version, "releaseVersion": group.release_version,
            "updateConfig": group.update_config.clone().unwrap_or(json!({"maxUnavailable": 1})), "nodeRepairConfig": group.node_repair_config,
            "health": {"issues": issues},
            "scalingConfig": {"minSize": group.min_size, "desiredSize": group.desired_size, "maxSize": group.max_size},
            "instanceTypes": types, "capacityType": group.capacity_type, "amiType": group.ami_type,
            "nodeRole": group.node_role.clone().or(self.node_role(group).map(|role| self.role_arn(role))),
            "subnets": group.subnets, "labels": group.labels, "taints": taints, "tags": group.tags,
            "launchTemplate": group.launch_template.as_ref().map(template),
            "diskSize": group.launch_template.is_none().then_some(20), "remoteAccess": group.remote_access,
        }}))
    }

    pub(super) fn create_node_group(&mut self, call: &Call) -> Reply {
        let (name, request) = (call.text("nodegroupName"), &call.request);
        if self.world.node_groups.iter().any(|group| group.name == name) {
            return in_use(format!(
                "NodeGroup already exists with name {name} and cluster name {}",
                self.cluster_name()
            ));
        }
        let size = |member: &str, default: i64| request["scalingConfig"][member].as_i64().unwrap_or(default);
        let strings =
            |member: &str| -> Vec<String> { texts(&request[member]).into_iter().map(str::to_owned).collect() };
        let mut group = NodeGroup {
            name: name.into(),
            status: "CREATING".into(),
            min_size: size("minSize", 1),
            desired_size: size("desiredSize", 2),
            max_size: size("maxSize", 2),
            instance_types: Some(strings("instanceTypes"))
                .filter(|types| !types.is_empty())
                .unwrap_or(vec!["t3.medium".into()]),
            capacity_type: call.optional("capacityType").unwrap_or("ON_DEMAND".into()),
            ami_type: call.optional("amiType").unwrap_or("AL2023_x86_64_STANDARD".into()),
            node_role: call.optional("nodeRole"),
            subnets: strings("subnets"),
            labels: text_map(&request["labels"]),
            taints: taints(&request["taints"]),
            version: self.version().into(),
            update_config: request.get("updateConfig").cloned(),
            node_repair_config: request.get("nodeRepairConfig").cloned(),
            tags: tags(call)?,
            created_at: Some(self.world.clock),
            launch_template: self.chosen_template(request)?,
            ..NodeGroup::default()
        };
        if let Some(data) = self.template_data(&group).cloned() {
            group.ami_type = if data.get("ImageId").is_some() { "CUSTOM".into() } else { group.ami_type };
            group.instance_types.retain(|_| data.get("InstanceType").is_none());
        }
        group.release_version =
            call.optional("releaseVersion").unwrap_or(group.newest_release(&self.world.newest_image));
        self.check_group(&group)?;
        self.check_launch(&group)?;
        self.check_node_role(call.text("nodeRole"))?;
        group.needs_access_entry = self.make_entry_for(
            call.text("nodeRole"),
            if group.ami_type.starts_with("WINDOWS") { "EC2_WINDOWS" } else { "EC2_LINUX" },
        );

        let now = self.world.clock;
        let fate = self.world.behaviour.node_groups.get(name).cloned().unwrap_or_default();
        let issue = fate.issue.filter(|_| fate.times != Some(0));
        if let Some(times) = self.world.behaviour.node_groups.get_mut(name).and_then(|fate| fate.times.as_mut()) {
            *times = times.saturating_sub(1);
        }
        let range = if group.desired_size == 0 { (55.0, 60.0) } else { (90.0, 150.0) };
        group.launch = Some(Launch {
            booted_at: now + fate.create_seconds.unwrap_or_else(|| self.draw(&format!("group/{name}"), range)),
            issue_at: issue.as_ref().map(|_| now + fate.issue_after_seconds),
            issue,
            gives_up_at: now + self.draw(&format!("group-failure/{name}"), (21.0 * 60.0, 35.0 * 60.0)),
        });
        if self.gave_up_nodes_of.contains(group.entry()) {
            self.harm(&format!("lost the working nodes of {} before their replacement was up", group.entry()));
        }
        self.world.node_groups.push(group);
        self.became("NodeGroup", name, "CREATING");
        self.describe_node_group(call)
    }

    pub(super) fn chosen_template(&self, request: &Value) -> Result<Option<TemplateChoice>, Fault> {
        let Some(choice) = request.get("launchTemplate") else { return Ok(None) };
        let (name, id) = (choice["name"].as_str(), choice["id"].as_str());
        if name.is_some() == id.is_some() {
            return invalid("Either provide launch template ID or launch template name in the request.");
        }
        if !self.world.behaviour.check_launch_templates {
            return Ok(serde_json::from_value(choice.clone()).ok());
        }
        let template = self.template(name, id);
        let Some((template, (number, version))) =
            template.and_then(|it| Some((it, it.version(choice["version"].as_str().unwrap_or("1"))?)))
        else {
            return invalid("Launch template could not be found");
        };
        if let Some(member) = ["diskSize", "remoteAccess"].into_iter().find(|member| request.get(member).is_some()) {
            return invalid(format!("{member} must be specified within the launch template."));
        }
        let data = &version.data;
        if data.get("ImageId").is_some()
            && ["amiType", "version", "releaseVersion"].iter().any(|member| request.get(member).is_some())
        {
            return invalid(
                "You cannot specify an AMI type, version or release version with an image id in the launch template.",
            );
        }
        if data["InstanceMarketOptions"]["MarketType"] == "spot" {
            return invalid("Launch template should not specify a spot request.");
        }
        if let Some(member) =
            ["IamInstanceProfile", "HibernationOptions"].into_iter().find(|member| data.get(member).is_some())
        {
            return invalid(format!("Launch template should not specify {member}."));
        }
        if data.get("InstanceType").is_some() && request.get("instanceTypes").is_some() {
            return invalid("Cannot specify instance types in launch template and API request");
        }
        Ok(Some(TemplateChoice { name: template.name.clone(), version: number.to_string() }))
    }

    pub(super) fn check_group(&self, group: &NodeGroup) -> Result<(), Fault> {
        if group.min_size > group.desired_size || group.desired_size > group.max_size || group.max_size < 1 {
            return invalid(format!(
                "Minimum capacity {} can't be greater than desired size {}",
                group.min_size, group.desired_size
            ));
        }
        if group
            .taints
            .iter()
            .any(|taint| !["NO_SCHEDULE", "NO_EXECUTE", "PREFER_NO_SCHEDULE"].contains(&taint.effect.as_str()))
        {
            return invalid("Taint effect must be one of NO_SCHEDULE, NO_EXECUTE, PREFER_NO_SCHEDULE");
        }
        let is_reserved =
            |key: &String| ["kubernetes.io/", "k8s.io/", "eks.amazonaws.com/"].iter().any(|it| key.starts_with(it));
        if group.labels.iter().any(|(key, value)| is_reserved(key) || value.is_empty()) {
            return invalid(
                "A label cannot be empty, or start with reserved prefixes [kubernetes.io/, k8s.io/, eks.amazonaws.com/]",
            );
        }
        if group.labels.keys().chain(group.taints.iter().map(|it| &it.key)).any(|key| key.len() > 63) {
            return invalid("The key of a label or a taint can have at most 63 characters");
        }
        let known: Vec<String> =
            self.subnets().into_iter().map(|subnet| subnet.id).chain(self.control_plane_subnets()).collect();
        if (group.subnets.is_empty() && group.status == "CREATING")
            || !group.subnets.iter().all(|id| known.contains(id))
        {
            return invalid("Subnets specified must belong to the VPC of the cluster");
        }
        if group.ami_type.starts_with("AL2_") && numbers(&group.version) > vec![1, 32] {
            return invalid(format!(
                "AMI Type {} is only supported for kubernetes versions 1.32 or earlier",
                group.ami_type
            ));
        }
        for name in &group.instance_types {
            if instance_types::find(name)
                .is_none_or(|found| group.ami_type != "CUSTOM" && found.is_arm != group.ami_type.contains("ARM_64"))
            {
                return invalid(format!(
                    "[{name}] is not a valid instance type for requested amiType {}",
                    group.ami_type
                ));
            }
        }
        Ok(())
    }

    /// EKS tries a launch before it accepts a new group.
    fn check_launch(&self, group: &NodeGroup) -> Result<(), Fault> {
        let (data, types) = (self.template_data(group).unwrap_or(&Value::Null), self.instance_types_of(group));
        let zones: Vec<String> = self.subnets_of(group).into_iter().map(|it| it.zone).collect();
        if let Some(zone) = zones.iter().find(|zone| !types.iter().any(|name| self.is_offered_in(zone, name))) {
            return invalid(format!(
                "Your requested instance type is not supported in your requested Availability Zone ({zone})"
            ));
        }
        self.check_efa(data, &types, zones.len()).or_else(invalid)?;
        let is_a_block = data["InstanceMarketOptions"]["MarketType"] == "capacity-block";
        let id =
            data["CapacityReservationSpecification"]["CapacityReservationTarget"]["CapacityReservationId"].as_str();
        let is_whole =
            is_a_block && id.is_some() && data["InstanceType"].is_string() && group.capacity_type == "CAPACITY_BLOCK";
        if (is_a_block || group.capacity_type == "CAPACITY_BLOCK")
            && !is_whole
            && self.world.behaviour.check_launch_templates
        {
            return invalid(
                "CAPACITY_BLOCK needs a launch template with the market type, the reservation and the instance type",
            );
        }
        let fits = |id: &str| {
            let mut all = self.world.capacity_reservations.iter();
            all.any(|it| {
                it.id == id && types.contains(&it.instance_type.as_str()) && zones.iter().all(|zone| *zone == it.zone)
            })
        };
        if !id.is_none_or(fits) {
            return invalid(
                "The capacity reservation does not exist, or is for another instance type or Availability Zone",
            );
        }
        let root = list(&data["BlockDeviceMappings"]).iter().find(|it| it["DeviceName"] == "/dev/xvda");
        let size = root.and_then(|it| it["Ebs"]["VolumeSize"].to_string().trim_matches('"').parse::<u32>().ok());
        match size.filter(|size| *size < 20 && group.ami_type.starts_with("AL2023")) {
            Some(size) => invalid(format!("Volume of size {size}GB is smaller than snapshot, expect size>= 20GB")),
            None => Ok(()),
        }
    }

    fn check_node_role(&mut self, arn: &str) -> Result<(), Fault> {
        self.check_same_account(arn)?;
        let role = if self.world.behaviour.node_group_checks_role { self.visible_role(arn) } else { self.role(arn) };
        let Some(role) = role else { return invalid(format!("The role with name {arn} cannot be found.")) };
        if !trusts(role, self.ec2_principal(), &["sts:AssumeRole"], None) {
            let principal = self.ec2_principal();
            return invalid(format!(
                "Following required service principals [{principal}] were not found in the trust relationships of nodeRole {arn}"
            ));
        }
        if std::mem::take(&mut self.world.behaviour.service_linked_role_race) {
            return invalid("Amazon EKS Nodegroups was unable to assume the service-linked role in your account");
        }
        Ok(())
    }

    pub(super) fn delete_node_group(&mut self, call: &Call) -> Reply {
        let mut group = self.named_group(call)?.clone();
        if group.status == "UPDATING" {
            return in_use("Nodegroup cannot be deleted as it is currently in UPDATING state");
        }
        // With no other node to go to, the pods of an add-on's disruption budget hold the drain until EKS gives up on it.
        let is_last = self.world.foreign_nodes == 0
            && !self.world.node_groups.iter().any(|other| other.name != group.name && has_nodes(other));
        let is_held =
            is_last && has_nodes(&group) && ["coredns", "aws-ebs-csi-driver"].iter().any(|name| self.is_running(name));
        let gone_at = self.world.clock
            + self.draw(&format!("delete/{}", group.name), (60.0, 180.0))
            + if is_held { 900.0 } else { 0.0 };
        let has_a_successor = self
            .world
            .node_groups
            .iter()
            .any(|other| other.name != group.name && other.entry() == group.entry() && has_nodes(other));
        if has_nodes(&group) && !has_a_successor {
            self.gave_up_nodes_of.insert(group.entry().into());
        }
        if group.status != "DELETING" {
            let is_evicted = |node: &String| group.evicted.get(node).is_some_and(|at| *at <= self.world.clock);
            if has_nodes(&group) && !instances_of(&group).iter().all(is_evicted) {
                self.became("Pod", &group.name, "ENDED_WITH_ITS_NODE");
            }
            // Nodes that never worked have nothing to lose.
            let never_worked = group.status.starts_with("CREAT") && group.health_issues.is_empty();
            group
                .health_issues
                .extend(never_worked.then(|| issue("NodeCreationFailure", "Deleted before it was ACTIVE")));
            (group.status, group.launch) =
                ("DELETING".into(), Some(Launch { booted_at: gone_at, gives_up_at: gone_at, ..Launch::default() }));
            self.became("NodeGroup", &group.name, "DELETING");
            self.put_group(group);
        }
        self.describe_node_group(call)
    }
}

impl NodeGroup {
    /// The name that it has in a file, which its replacement shares.
    fn entry(&self) -> &str {
        self.tags.get("fitout:name").unwrap_or(&self.name)
    }
    pub(crate) fn newest_release(&self, date: &str) -> String {
        match self.ami_type.split('_').next() {
            Some("CUSTOM") => "ami-0123456789abcdef0".into(),
            Some("BOTTLEROCKET") => "1.50.0-0a1b2c3d".into(),
            Some("WINDOWS") => format!("{}-{date}", self.version),
            _ => format!("{}.5-{date}", self.version),
        }
    }
}

pub(super) fn taints(list_of_them: &Value) -> Vec<Taint> {
    let text = |taint: &Value, member: &str| taint[member].as_str().unwrap_or_default().to_owned();
    list(list_of_them)
        .iter()
        .map(|it| Taint { key: text(it, "key"), value: text(it, "value"), effect: text(it, "effect") })
        .collect()
}
