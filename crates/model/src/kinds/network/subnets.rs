//! Which subnets nodes and Fargate pods go in, and whether they could reach anything from there.

use ipnet::IpNet;

use super::{
    live::{Exit, NetworkReads, Subnet},
    spec::{DeclaredSubnet, DeclaredSubnets},
};
use crate::{
    base::{code::Code, problem::Problem, text::comma_list},
    engine::draft::Draft,
};

#[derive(Clone, Copy)]
pub struct Network<'a> {
    pub declared: &'a DeclaredSubnets,
    pub seen: &'a NetworkReads,
}

pub struct SubnetRequest<'w> {
    pub resource: &'w str,
    pub path: &'w str,
    /// Ids, names under `vpc.subnets`, or Name tags.
    pub named: &'w [String],
    pub zones: &'w [String],
    pub private: bool,
}

fn is_declared_as(subnet: &Subnet, name: &str, declared: &DeclaredSubnet) -> bool {
    match (&declared.id, &declared.cidr) {
        (Some(id), _) => subnet.id == *id,
        (None, Some(cidr)) => subnet.cidr == *cidr,
        (None, None) => subnet.zone == *declared.az.as_deref().unwrap_or(name),
    }
}

impl<'a> Network<'a> {
    pub fn subnets_for(self, draft: &mut Draft, request: &SubnetRequest) -> Vec<&'a Subnet> {
        let seen = self.seen.subnets.try_ask(());
        draft.must_be_readable(request.resource, seen.error());
        let Some(all) = seen.present() else { return Vec::new() };
        let mut chosen = if request.named.is_empty() {
            self.default_subnets(draft, all, request)
        } else {
            self.named_subnets(draft, all, request)
        };
        let is_in = |subnet: &Subnet, zone: &String| subnet.zone == *zone || subnet.zone_id == *zone;
        let empty_zones =
            comma_list(request.zones.iter().filter(|zone| !chosen.iter().any(|subnet| is_in(subnet, zone))));
        chosen.retain(|subnet| request.zones.is_empty() || request.zones.iter().any(|zone| is_in(subnet, zone)));
        if !empty_zones.is_empty() || (chosen.is_empty() && request.named.is_empty()) {
            let (kind, place) = (
                if request.private { "private " } else { "" },
                if empty_zones.is_empty() { String::new() } else { format!(" in {empty_zones}") },
            );
            let fix = "Name subnets of the cluster's VPC in `subnets` or under `vpc.subnets`, or correct `availabilityZones` and `privateNetworking`.";
            self.refuse_subnets(draft, request, Code::NoSubnet, format!("there is no {kind}subnet to use{place}"), fix);
        }
        self.check_ways_out(draft, &chosen, request);
        chosen
    }

    fn refuse_subnets(self, draft: &mut Draft, request: &SubnetRequest, code: Code, message: String, fix: &str) {
        draft
            .findings
            .problem(Problem::new(code, request.resource, message, fix).at(&format!("{}.subnets", request.path)));
    }

    /// Those under `vpc.subnets` come before the control plane's. As in eksctl, nodes are public unless the file says otherwise.
    fn default_subnets(self, draft: &mut Draft, all: &'a [Subnet], request: &SubnetRequest) -> Vec<&'a Subnet> {
        let declared = self.declared;
        let in_file = |private: bool| -> Vec<&Subnet> {
            let entries = if private { &declared.private } else { &declared.public };
            let fits = |subnet: &Subnet, (name, entry): (&String, &DeclaredSubnet)| {
                let is_exact = entry.id.is_some() || entry.cidr.is_some();
                is_declared_as(subnet, name, entry)
                    && (is_exact || (subnet.is_public() != private && draft.cluster.subnet_ids.contains(&subnet.id)))
            };
            all.iter().filter(|subnet| entries.iter().any(|entry| fits(subnet, entry))).collect()
        };
        let of_control_plane = |private: bool| {
            all.iter()
                .filter(|it| draft.cluster.subnet_ids.contains(&it.id) && it.is_public() != private)
                .collect::<Vec<_>>()
        };
        let has_declared = !declared.private.is_empty() || !declared.public.is_empty();
        let of_kind = |private: bool| {
            let is_declared = !(if private { &declared.private } else { &declared.public }).is_empty();
            if is_declared || (has_declared && !private) { in_file(private) } else { of_control_plane(private) }
        };
        let (wanted, private) = (of_kind(request.private), of_kind(true));
        if wanted.is_empty() && declared.public.is_empty() && !private.is_empty() {
            draft.findings.notice(
                Code::PrivateSubnetsUsed,
                request.resource,
                "there are no public subnets, so the nodes go in the private ones",
            );
            return private;
        }
        wanted
    }

    fn named_subnets(self, draft: &mut Draft, all: &'a [Subnet], request: &SubnetRequest) -> Vec<&'a Subnet> {
        let declared = self.declared;
        let (likely, other) =
            if request.private { (&declared.private, &declared.public) } else { (&declared.public, &declared.private) };
        let mut chosen: Vec<&Subnet> = Vec::new();
        for name in request.named {
            let is_it = |subnet: &&Subnet| match likely.get(name).or(other.get(name)) {
                Some(entry) => is_declared_as(subnet, name, entry),
                None => subnet.id == *name || subnet.name.as_ref() == Some(name),
            };
            match all.iter().filter(is_it).min_by_key(|subnet| subnet.is_public() == request.private) {
                Some(subnet) => chosen.extend((!chosen.contains(&subnet)).then_some(subnet)),
                None => {
                    let fix = "Give a subnet's id, its Name tag, or its name under `vpc.subnets`.";
                    self.refuse_subnets(
                        draft,
                        request,
                        Code::NoSubnet,
                        format!("the cluster's VPC {} has no subnet {name}", draft.cluster.vpc_id),
                        fix,
                    );
                }
            }
        }
        let public =
            comma_list(chosen.iter().filter(|subnet| request.private && subnet.is_public()).map(|subnet| &subnet.id));
        if !public.is_empty() {
            self.refuse_subnets(
                draft,
                request,
                Code::NoSubnet,
                format!("private subnets are needed, but these are public: {public}"),
                "Name private subnets.",
            );
        }
        chosen
    }

    fn check_ways_out(self, draft: &mut Draft, chosen: &[&Subnet], request: &SubnetRequest) {
        let ids = |is_it: &dyn Fn(&Subnet) -> bool| {
            comma_list(chosen.iter().filter(|subnet| is_it(subnet)).map(|subnet| &subnet.id))
        };
        let unaddressed = ids(&|subnet| subnet.exit == Exit::InternetGateway && !subnet.assigns_public_addresses);
        if !unaddressed.is_empty() {
            let message = format!(
                "these subnets lead to an internet gateway, but give instances no public address: {unaddressed}"
            );
            self.refuse_subnets(
                draft,
                request,
                Code::NoWayOut,
                message,
                "Turn on `MapPublicIpOnLaunch` for them, or set `privateNetworking: true`.",
            );
        }
        let closed = ids(&|subnet| subnet.exit == Exit::None);
        if !closed.is_empty() && !draft.cluster.settings.private_access {
            let message =
                format!("these subnets have no default route, and the cluster has no private endpoint: {closed}");
            let fix = "Turn on the cluster's private endpoint access, or add a NAT gateway. If a proxy is the way out, pass --allow no-way-out.";
            self.refuse_subnets(draft, request, Code::NoWayOut, message, fix);
        }
        let is_narrow = |range: &String| range.parse::<IpNet>().is_ok_and(|it| it.prefix_len() >= 8);
        let ranges = draft.cluster.public_cidrs.as_ref().filter(|all| !all.is_empty() && all.iter().all(is_narrow));
        if let Some(ranges) = ranges.filter(|_| !draft.cluster.settings.private_access && !chosen.is_empty()) {
            let only =
                format!("the cluster has no private endpoint, and its public one admits only {}", comma_list(ranges));
            if chosen.iter().any(|subnet| subnet.exit == Exit::InternetGateway) {
                let message = format!("{only}, so nodes with addresses that EC2 assigns could not join");
                self.refuse_subnets(
                    draft,
                    request,
                    Code::NoWayOut,
                    message,
                    "Turn on the cluster's private endpoint access.",
                );
            } else {
                draft.findings.notice(
                    Code::NoWayOut,
                    request.resource,
                    format!("{only}, so it joins only if its NAT address is among them"),
                );
            }
        }
        let ids: Vec<String> = chosen.iter().map(|subnet| subnet.id.clone()).collect();
        self.check_endpoints(draft, (request.resource, request.path), &ids, &["ec2", "ecr.api", "ecr.dkr", "s3"]);
    }

    /// With no default route, a service is reached only through its endpoint (the user guide's page on private clusters).
    pub fn check_endpoints(
        self,
        draft: &mut Draft,
        (resource, path): (&str, &str),
        subnets: &[String],
        services: &[&str],
    ) {
        let all = self.seen.subnets.try_ask(()).present().into_iter().flatten();
        let closed = comma_list(all.filter(|it| it.exit == Exit::None && subnets.contains(&it.id)).map(|it| &it.id));
        if closed.is_empty() {
            return;
        }
        let endpoints = self.seen.endpoints.try_ask(());
        draft.not_checked(resource, "the VPC's endpoints", endpoints.error());
        let lacks = |service: &&&str| {
            endpoints.present().is_some_and(|names| !names.iter().any(|name| name.ends_with(&format!(".{service}"))))
        };
        let missing = comma_list(services.iter().filter(lacks));
        if !missing.is_empty() {
            let message =
                format!("these subnets have no default route, and the VPC has no endpoint for {missing}: {closed}");
            let fix = "Add a NAT gateway or those endpoints. If a proxy is the way out, pass --allow no-way-out.";
            draft.findings.problem(Problem::new(Code::NoWayOut, resource, message, fix).at(&format!("{path}.subnets")));
        }
    }
}
