//! The role and the values that the AWS Load Balancer Controller needs, where the file does not give them.

use serde_json::{Value, json};

use crate::{
    base::{
        arn::RoleArn,
        configuration::overlaid,
        names::{ObjectName, ROLE_ANNOTATION},
        policy::{Preset, trust::Trustee},
        text::TextMap,
    },
    engine::draft::Draft,
    kinds::{
        release::spec::Release,
        role::{Grants, RoleRequest, RoleUse},
        service_account::Identities,
    },
};

/// The release's values, over what fitout knows of the cluster.
pub fn load_balancer_values(draft: &mut Draft, iam: &mut Identities, release: &Release) -> Value {
    let stated = &release.values["serviceAccount"];
    let name = stated["name"].as_str().unwrap_or("aws-load-balancer-controller");
    let account = ObjectName::new(&release.name.namespace, name);
    let is_the_files = iam.accounts.planned.contains_key(&account);
    let has_credentials = is_the_files
        || stated["create"] == false
        || stated["annotations"].get(ROLE_ANNOTATION).is_some()
        || iam.associations.planned.contains_key(&account);
    let mut service_account = json!({"create": !is_the_files, "name": name});
    if !has_credentials {
        service_account["annotations"] = json!({ROLE_ANNOTATION: role(draft, iam, release, account)});
    }
    let cluster = draft.cluster;
    let known = json!({
        "clusterName": cluster.name,
        // Without these it asks the metadata service, which pods usually cannot reach.
        "region": cluster.region,
        "vpcId": cluster.vpc_id,
        // A new certificate at each upgrade would fail the webhook until the pods had picked it up.
        "keepTLSSecret": true,
        "serviceAccount": service_account,
    });
    overlaid(&known, &release.values)
}

fn role(draft: &mut Draft, iam: &mut Identities, release: &Release, account: ObjectName) -> RoleArn {
    let current = iam.accounts.objects.annotated_role(&account);
    let entry = iam.accounts.entries.iter().find(|it| it.account() == account);
    let mut grants = Grants::default();
    grants.add_preset(Preset::AwsLoadBalancerController, draft.cluster);
    let (trustee, path) = (Trustee::Irsa(account.clone()), release.path.clone());
    let request = match entry {
        Some(entry) => iam.irsa_request(draft, entry),
        None => RoleRequest {
            entry: format!("chart/{account}"),
            name: None,
            trustees: vec![trustee.clone()],
            grants,
            tags: TextMap::new(),
            path: path.clone(),
        },
    };
    let named = entry.and_then(|it| it.attach_role_arn.clone());
    let arn = named.unwrap_or_else(|| iam.roles.role_for(draft, request, current.as_ref()));
    let is_new = current.as_ref() != Some(&arn);
    iam.roles.use_role(RoleUse { arn: arn.clone(), trustee: Some(trustee), user: release.id(), is_new, path });
    arn
}
