//! Getting a group's launch template, and what it names, into place.

use serde_json::Value;

use super::{
    desired::{DesiredTemplate, Template},
    live::{LiveSecurityGroup, LiveTemplate, TemplateVersion},
    step::GroupStep,
    template_data::{add_security_group, readable},
};
use crate::base::text::TextMap;

/// What exists of the things that a group launches from.
#[derive(Clone, Debug, Default)]
pub struct LaunchView {
    /// The generated template's newest version.
    pub latest: Option<LiveTemplate>,
    pub has_key: bool,
    pub ssh_group: Option<LiveSecurityGroup>,
    pub efa_group: Option<LiveSecurityGroup>,
    pub has_placement_group: bool,
}

impl LaunchView {
    /// The security groups that fitout makes for the template, each by name, and as it is if it exists.
    fn own_groups<'t>(
        &'t self,
        template: &'t DesiredTemplate,
    ) -> impl Iterator<Item = (&'t String, Option<&'t LiveSecurityGroup>)> {
        let of_ssh = template.ssh_group.iter().map(|it| (&it.name, self.ssh_group.as_ref()));
        of_ssh.chain(template.efa.iter().map(|it| (&it.name, self.efa_group.as_ref())))
    }

    /// The template's data. Until a security group exists, its name stands in for its id.
    pub fn data(&self, template: &DesiredTemplate) -> TextMap {
        let mut data = template.data.clone();
        self.own_groups(template)
            .for_each(|(name, live)| add_security_group(&mut data, live.map_or(name, |it| &it.id)));
        data
    }

    /// `data` as a plan shows it. A group goes by its name, which is the same before and after it is created.
    pub fn shown(&self, template: &DesiredTemplate, data: &TextMap) -> Value {
        let mut data = data.clone();
        for (name, live) in self.own_groups(template) {
            data.values_mut().filter(|id| live.is_some_and(|it| it.id == **id)).for_each(|id| id.clone_from(name));
        }
        readable(&data)
    }

    /// The steps that are still needed, and the version that they lead to. What follows a step that yields an id
    /// is only a forecast.
    pub fn prepare(&self, template: &Template) -> (Vec<GroupStep>, TemplateVersion) {
        let template = match template {
            Template::Existing(existing) => return (Vec::new(), existing.clone()),
            Template::Generated(template) => template,
        };
        let (name, tags, description) = (template.name.clone(), &template.tags, template.full_description());
        let key = template.key.clone().filter(|_| !self.has_key);
        let mut steps = Vec::from_iter(key.map(|key| GroupStep::ImportKey { key, tags: tags.clone() }));
        if let Some(group) = &template.ssh_group {
            steps.extend(
                self.ssh_group
                    .is_none()
                    .then(|| GroupStep::CreateSshGroup { group: group.clone(), tags: tags.clone() }),
            );
            if !group.sources.is_empty() && self.ssh_group.as_ref().is_none_or(|live| !live.has_rules) {
                let group_id = self.ssh_group.as_ref().map(|live| live.id.clone()).unwrap_or_default();
                steps.push(GroupStep::OpenSsh { group_id, sources: group.sources.clone() });
            }
        }
        if let Some(efa) = &template.efa {
            let (live, has_its_place) =
                (self.efa_group.as_ref(), self.has_placement_group || !efa.has_a_placement_group);
            let group_id = live.map(|it| it.id.clone()).unwrap_or_default();
            steps.extend(live.is_none().then(|| GroupStep::CreateEfaGroup { efa: efa.clone(), tags: tags.clone() }));
            for (is_outbound, is_open) in
                [(false, live.is_some_and(|it| it.has_rules)), (true, live.is_some_and(|it| it.reaches_itself))]
            {
                steps.extend((!is_open).then(|| GroupStep::OpenEfa { group_id: group_id.clone(), is_outbound }));
            }
            steps.extend(
                (!has_its_place)
                    .then(|| GroupStep::CreatePlacementGroup { name: efa.name.clone(), tags: tags.clone() }),
            );
        }
        // A security group that was deleted and made again has a new id.
        let names_the_group = |live: &LiveTemplate| {
            self.own_groups(template)
                .all(|(_, group)| group.is_some_and(|group| live.data.values().any(|id| *id == group.id)))
        };
        match self.latest.as_ref().filter(|live| live.has_content_of(template) && names_the_group(live)) {
            Some(live) => (steps, TemplateVersion::by_name(&name, &live.number)),
            None => {
                let (data, is_new) = (self.data(template), self.latest.is_none());
                steps.push(GroupStep::WriteTemplate {
                    name: name.clone(),
                    description,
                    data,
                    tags: tags.clone(),
                    is_new,
                });
                (steps, TemplateVersion::latest(&name))
            }
        }
    }
}
