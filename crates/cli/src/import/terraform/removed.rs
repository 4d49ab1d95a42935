//! The `removed` blocks that make Terraform forget what the file describes, without destroying it.

use std::collections::{BTreeMap, BTreeSet};

use fitout_model::base::{problem::Findings, text::shorten};

/// One instance of a block beside the cluster's.
pub struct Release {
    pub address: String,
    /// Whether the file has everything that it declares, though perhaps not every setting.
    pub is_whole: bool,
    /// Whether the file has anything of it.
    pub is_in_file: bool,
}

const HEADER: &str = "\
# Add these to the root module, delete the blocks that they name, and replace any references to those.
# The next plan must destroy nothing. This needs Terraform 1.7 or OpenTofu 1.10; for OpenTofu 1.7 to 1.9,
# leave out each `lifecycle` block.
";

/// Terraform refuses to forget a resource that is still declared, so a published module goes whole or not at all.
const WHOLE_MODULE: &str = "\
# A module can only be released whole. This also releases what the file does not describe, which nothing
# will then manage: the control plane and its role, security groups, KMS key and log group, and any
# self-managed nodes.
";

pub fn blocks(cluster: &str, siblings: &[Release], findings: &Findings) -> String {
    // A block cannot name one instance, so all of an address must be in the file.
    let mut addresses = BTreeMap::from([(cluster, (true, String::new()))]);
    for sibling in siblings {
        addresses.entry(&sibling.address).or_insert((true, String::new())).0 &= sibling.is_whole;
    }
    let is_gap = |message: &str| ["not carried over", "could not evaluate"].iter().any(|it| message.starts_with(it));
    for notice in findings.notices.iter().filter(|notice| is_gap(&notice.message)) {
        let path = notice.resource.as_str();
        let mut owners = path.match_indices('.').map(|(end, _)| &path[..end]).chain([path]);
        let owner = owners.find(|owner| addresses.contains_key(owner));
        if let Some((_, gaps)) = owner.and_then(|owner| addresses.get_mut(owner)) {
            // On one line, so that no name can end the comment.
            *gaps += &format!("#   {}\n", shorten(&format!("{path}: {}", notice.message), 1000));
        }
    }
    let mut addresses: Vec<_> = addresses.into_iter().collect();
    addresses.sort_by_key(|(address, (is_whole, _))| (*address != cluster, !is_whole));
    let shared: BTreeSet<&str> = siblings.iter().filter(|it| it.is_in_file).map(|it| it.address.as_str()).collect();
    let mut text = HEADER.to_owned();
    for (address, (is_whole, gaps)) in addresses {
        text += "\n";
        if !is_whole {
            text += &format!("# {address} stays, since the file does not have all that it declares.\n{gaps}");
            if shared.contains(address) {
                text += "# Some of its add-ons are in the file: `terraform state rm` those, and take them out of the block.\n";
            }
            continue;
        }
        if address == cluster {
            text += WHOLE_MODULE;
        }
        if !gaps.is_empty() {
            text += &format!("# Released, but not in the file:\n{gaps}");
        }
        text += &format!("removed {{\n  from = {address}\n\n  lifecycle {{\n    destroy = false\n  }}\n}}\n");
    }
    text.trim_end().to_owned()
}
