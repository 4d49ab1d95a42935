//! What the member template has IAM refuse, found out before any write. `--local` has no such limits.

use wildmatch::WildMatch;

use super::{
    boundary,
    decide::{DesiredRole, dropped_policies},
    grants::Grants,
    live::LiveRole,
    requests::Roles,
    step::RoleWrite,
};
use crate::{
    base::{
        arn::{PolicyArn, RoleArn},
        code::Code,
        member_role::{BOUNDARY_TAG, MemberRole},
        problem::Problem,
    },
    engine::draft::Draft,
};

impl<'a> Roles<'a> {
    fn member_role(&self, draft: &Draft, role: MemberRole) -> Option<&'a LiveRole> {
        draft.actor.writer_arn.and_then(|_| self.seen.by_name.ask(role.name()).present())
    }

    /// A member account has IAM insist on one boundary. Its read role's tag says which.
    pub fn apply_required_boundary(&self, draft: &mut Draft, role: &mut DesiredRole, path: &str) {
        let reader = self.member_role(draft, MemberRole::Read);
        let tag = reader.and_then(|reader| reader.tags.get(BOUNDARY_TAG));
        role.sheds_member_boundary = reader.is_some() && tag.is_none();
        let Some(required) = tag.and_then(|arn| arn.parse::<PolicyArn>().ok()) else { return };
        if boundary::is_the_templates(&required) {
            role.member_boundary = Some(required);
            return;
        }
        let asked = role.grants.boundary.get_or_insert(required.clone()).clone();
        if asked != required {
            refuse_boundary(draft, role, &asked, &required, path);
        }
    }

    /// For a role that `steps` give something to, where the member template's own boundary is required.
    pub fn check_member_boundary(
        &self,
        draft: &mut Draft,
        role: &DesiredRole,
        live: Option<&LiveRole>,
        steps: &[RoleWrite],
        path: &str,
    ) {
        let Some(required) =
            role.member_boundary.as_ref().filter(|_| steps.iter().any(|it| it.step.needs_the_boundary()))
        else {
            return;
        };
        let has = live.map(|live| live.grants.clone()).unwrap_or_default();
        let set = steps.iter().find_map(|it| it.step.boundary());
        if let Some(other) = set.or(has.boundary.as_ref()).filter(|it| *it != required) {
            return refuse_boundary(draft, role, other, required, path);
        }
        // A boundary that is new also limits what others gave the role.
        let dropped = live.map(|live| dropped_policies(&role.grants, live)).unwrap_or_default();
        let mut grants = if set.is_some() { has.without(&dropped) } else { Grants::default() };
        grants.attached.extend(role.grants.attached.clone());
        grants.inline.extend(role.grants.inline.clone());
        if let Some(what) = boundary::withheld(&grants) {
            let message = format!("it would have {what}, which the member stack's permissions boundary withholds");
            let fix =
                "Grant less, or set the member stack's PermissionsBoundaryName to a boundary of your own, or to none.";
            draft.findings.problem(Problem::new(Code::BeyondBoundary, role.arn.name(), message, fix).at(path));
        }
        for action in ["sts:AssumeRole", "iam:PassRole"] {
            let patterns = boundary::resources_allowed(grants.inline.values(), action).into_iter();
            for other in patterns.filter_map(|pattern| boundary::role_matching(pattern, &self.cluster.account)) {
                self.check_passable(draft, role.arn.name(), &other);
            }
        }
    }

    fn check_passable(&self, draft: &mut Draft, user: &str, role: &RoleArn) {
        if !self.cluster.is_home_of(role) || (role.path() == "/" && role.name().starts_with("fitout-")) {
            return;
        }
        let Some(writer) = self.member_role(draft, MemberRole::Roles) else { return };
        let patterns = boundary::resources_allowed(writer.grants.inline.values(), "iam:PassRole");
        // With none, the role is not as the template makes it, and only IAM can tell.
        if !patterns.is_empty() && !patterns.iter().any(|pattern| WildMatch::new(pattern).matches(&role.to_string())) {
            let message = format!(
                "this account lets fitout hand out only the roles named fitout-* or listed in PassableRoles, and {} is neither",
                role.name()
            );
            let fix = format!(
                "Add {role} to the member stack's PassableRoles. A role that the file declares can instead lose its name, or get one that starts with fitout-."
            );
            draft.findings.problem(Problem::new(Code::RoleNotPassable, user, message, fix));
        }
    }

    /// Follows the last task.
    pub fn check_passed(&self, draft: &mut Draft) {
        for (user, role) in std::mem::take(&mut draft.notes.passed_roles) {
            self.check_passable(draft, &user, &role);
        }
    }
}

fn refuse_boundary(draft: &mut Draft, role: &DesiredRole, other: &PolicyArn, required: &PolicyArn, path: &str) {
    let message = format!("its boundary would be {other}, but this account requires {required}");
    let fix = format!(
        "Remove that boundary, and the required one is added. Or set the member stack's PermissionsBoundaryName to {}, or to none.",
        other.to_string().split_once(":policy/").map_or(other.name(), |(_, name)| name)
    );
    draft.findings.problem(Problem::new(Code::BoundaryRequired, role.arn.name(), message, fix).at(path));
}
