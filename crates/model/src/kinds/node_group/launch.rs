//! What a new group's instances launch from: the launch template, and what SSH needs.

use super::{
    choose::GroupChooser,
    desired::{DesiredKey, DesiredSshGroup, DesiredTemplate, Template},
    live::{LiveTemplate, TemplateVersion},
    spec::{CAPACITY_BLOCK, Instances, Launch, NodeGroup, is_public_key},
    template_data, user_data,
};
use crate::{
    base::{
        code::Code,
        names::{self, digest},
        problem::Problem,
        text::{TextMap, comma_list},
    },
    engine::questions::Seen,
    kinds::node_group::{live::LiveGroup, spec::AmiFamily},
};

const MAX_USER_DATA: usize = 16 * 1024;

const ANYWHERE: [&str; 2] = ["0.0.0.0/0", "::/0"];

pub struct Launching {
    pub template: Template,
    /// `None` with a custom image.
    pub ami_type: Option<String>,
    pub instance_types: Vec<String>,
}

impl GroupChooser<'_, '_> {
    pub fn launching(
        &mut self,
        group: &NodeGroup,
        mut instance_types: Vec<String>,
        live: Option<&LiveGroup>,
    ) -> Launching {
        let (template, has_image, own_type) = match &group.launch {
            Launch::Generated(instances) => {
                let instances = &match group.ami_family {
                    AmiFamily::Ubuntu(family) if instances.ami.is_none() => {
                        let is_arm = instance_types
                            .iter()
                            .filter_map(|it| self.nodes.seen.instance_types.ask(it).present())
                            .any(|it| it.arm);
                        self.with_ubuntu(group, family, instances, is_arm, live)
                    }
                    _ => (**instances).clone(),
                };
                let (mut template, problem) = self.generated_template(group, instances);
                if instances.efa_enabled {
                    self.add_efa(group, instances, &instance_types, &mut template);
                }
                problem.into_iter().for_each(|problem| self.draft.findings.problem(problem));
                if let Some(name) = instances
                    .ssh
                    .public_key_name
                    .as_ref()
                    .filter(|name| instances.ssh.allow && self.nodes.seen.key_pairs.try_ask(*name).is_absent())
                {
                    self.refuse(
                        group,
                        Code::SshKeyUnavailable,
                        "ssh",
                        format!("EC2 has no key pair named {name} in this region"),
                        "Correct the name, or give the key in `ssh.publicKey`.",
                    );
                }
                // With no sources it would be another security group, and so other nodes.
                if template.ssh_group.as_ref().is_some_and(|it| it.sources.is_empty()) {
                    self.draft.must_be_readable(&group.name, self.network.seen.cidr.try_ask(()).error());
                }
                if template.ssh_group.as_ref().is_some_and(|it| it.sources.iter().any(|source| source == ANYWHERE[0])) {
                    let message = format!("port 22 of its public nodes would be open to {}", comma_list(ANYWHERE));
                    let fix = "Name who may connect in `ssh.sourceSecurityGroupIds`, set `privateNetworking: true`, or use `ssh.enableSsm`. \
               To open it anyway, pass --allow ssh-open-to-the-world.";
                    self.refuse(group, Code::SshOpenToTheWorld, "ssh", message, fix);
                }
                (Template::Generated(Box::new(template)), instances.ami.is_some(), None)
            }
            Launch::Existing { id, version } => {
                let live = self.existing_template(group, id, version);
                let version = live.as_ref().map_or(version, |live| &live.number).clone();
                let LiveTemplate { has_image, instance_type, .. } = live.unwrap_or_default();
                (Template::Existing(TemplateVersion::by_id(id, &version)), has_image, instance_type)
            }
        };

        if instance_types.is_empty() && own_type.is_none() {
            instance_types.push("m5.large".into());
        }
        let ami_type = self.ami_type_for(
            group,
            &own_type.into_iter().chain(instance_types.clone()).collect::<Vec<_>>(),
            has_image,
        );
        instance_types.retain(|_| group.capacity_type() != CAPACITY_BLOCK);
        Launching { template, ami_type, instance_types }
    }

    pub fn refuse(&mut self, group: &NodeGroup, code: Code, field: &str, message: String, fix: &str) {
        self.draft
            .findings
            .problem(Problem::new(code, &group.name, message, fix).at(&format!("{}.{field}", group.path)));
    }

    fn existing_template(&mut self, group: &NodeGroup, id: &str, version: &str) -> Option<LiveTemplate> {
        let key = format!("{id}:{version}");
        let approved = self.draft.approved_versions().and_then(|it| it.templates.get(&key));
        let seen =
            self.nodes.seen.templates.try_ask(TemplateVersion::by_id(id, approved.map_or(version, String::as_str)));
        if let Some(live) = seen.present().filter(|_| version.starts_with('$')) {
            self.draft.notes.resolved.templates.insert(key, live.number.clone());
        }
        self.draft.must_be_readable(&group.name, seen.error());
        let fault = match seen {
            Seen::Unknown(_) => None,
            Seen::Absent => {
                Some((format!("has no version {version}, or does not exist"), "Correct the id and the version."))
            }
            Seen::Present(live) if !live.refused_by_eks.is_empty() => Some((
                format!("sets {}, which EKS sets itself", comma_list(&live.refused_by_eks)),
                "Remove that from the template.",
            )),
            Seen::Present(live) if live.instance_type.is_some() && !group.instance_types.is_empty() => {
                Some(("sets an instance type, and so does the file".into(), "Set it in one place only."))
            }
            Seen::Present(live) if live.has_image && group.release_version.is_some() => {
                Some(("sets an image".into(), "Remove `releaseVersion`."))
            }
            Seen::Present(_) => None,
        };
        if let Some((what, fix)) = fault {
            self.refuse(
                group,
                Code::LaunchTemplateUnusable,
                "launchTemplate",
                format!("the launch template {id} {what}"),
                fix,
            );
        }
        seen.present().cloned()
    }

    /// With the first reason that nodes could not start from it.
    pub(super) fn generated_template(
        &self,
        group: &NodeGroup,
        instances: &Instances,
    ) -> (DesiredTemplate, Option<Problem>) {
        let (cluster, ssh) = (self.draft.cluster, &instances.ssh);
        let name_for = |what: &str| names::generated(&cluster.name, &cluster.region, &format!("{what}/{}", group.name));
        let mut problem = None;
        let mut refuse = |code: Code, field: &str, message: String, fix: &str| {
            problem.get_or_insert(Problem::new(code, &group.name, message, fix).at(&format!("{}.{field}", group.path)));
        };
        let user_data = user_data::render(group, instances, cluster).and_then(|text| match text {
            Some(text) if text.len() > MAX_USER_DATA => {
                Err(format!("the user data comes to {} bytes, and EC2 takes 16 KiB", text.len()))
            }
            text => Ok(text),
        });
        let user_data = user_data.unwrap_or_else(|message| {
            let fix = "Put ordinary commands in `preBootstrapCommands`, and let the image join as its family does.";
            refuse(Code::BootstrapUnusable, "overrideBootstrapCommand", message, fix);
            None
        });

        let from_file =
            ssh.public_key_path.as_ref().and_then(|path| self.public_keys.get(path)).filter(|key| is_public_key(key));
        let material = ssh.public_key.as_ref().or(from_file).filter(|_| ssh.allow).map(|key| key.trim().to_owned());
        if let Some(path) = ssh.public_key_path.as_ref().filter(|_| ssh.allow && material.is_none()) {
            let fix = "Run the CLI where that file is, or use `ssh.publicKey` or `ssh.publicKeyName`.";
            refuse(
                Code::SshKeyUnavailable,
                "ssh",
                format!("{path} cannot be read, or holds no RSA or ED25519 public key"),
                fix,
            );
        }
        let tags = self.draft.tags_for(&group.name, &group.tags);
        let key = material
            .map(|material| DesiredKey { name: name_for(&format!("key/{}", digest(&[&material], 16))), material });
        let key_name =
            key.as_ref().map(|key| key.name.as_str()).or(ssh.public_key_name.as_deref().filter(|_| ssh.allow));
        // Other sources make another group, so that no rule of a running one is ever revoked.
        let ssh_group = ssh.allow.then(|| {
            let sources = self.ssh_sources(group, instances);
            DesiredSshGroup {
                name: name_for(&format!("ssh/{}", digest(&[&sources.join(" ")], 16))),
                vpc: cluster.vpc_id.clone(),
                sources,
            }
        });

        // A template that names any security group stops EKS adding the cluster's, without which nodes cannot join.
        let mut security_groups = instances.security_groups.attach_ids.clone();
        if !security_groups.is_empty() || ssh.allow {
            security_groups.extend(cluster.security_group.clone().filter(|id| !security_groups.contains(id)));
        }
        let mut instance_tags: TextMap = self.draft.file_tags.clone().into_iter().chain(group.tags.clone()).collect();
        let node_name = instances.instance_name.clone().unwrap_or(format!("{}-{}-Node", cluster.name, group.name));
        instance_tags
            .entry("Name".into())
            .or_insert(instances.instance_prefix.iter().chain([&node_name]).cloned().collect::<Vec<_>>().join("-"));
        let mut data = template_data::members(
            instances,
            group.ami_family,
            key_name,
            &security_groups,
            user_data.as_deref(),
            &instance_tags,
        );
        // As the user guide's page on Capacity Blocks requires.
        let in_template = group.instance_types.first().filter(|_| group.capacity_type() == CAPACITY_BLOCK);
        data.extend(in_template.map(|name| ("InstanceType".into(), name.clone())));
        let lines = user_data.iter().flat_map(|text| text.lines()).enumerate();
        let secret_lines = lines.filter(|(_, line)| self.draft.secrets.is_in(line)).map(|(index, _)| index).collect();
        (DesiredTemplate { name: name_for("template"), tags, data, key, ssh_group, efa: None, secret_lines }, problem)
    }

    /// As in eksctl: the groups named, or else the VPC for private nodes and anywhere for public ones.
    fn ssh_sources(&self, group: &NodeGroup, instances: &Instances) -> Vec<String> {
        match &instances.ssh.source_security_group_ids[..] {
            [] if group.private_networking => {
                self.network.seen.cidr.try_ask(()).present().into_iter().cloned().collect()
            }
            [] => ANYWHERE.map(str::to_owned).into(),
            ids => ids.to_vec(),
        }
    }
}
