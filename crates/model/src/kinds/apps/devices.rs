//! Accelerators and EFA interfaces that no pod could ask for, since nothing advertises them to Kubernetes.

use crate::{
    base::code::Code,
    engine::draft::Draft,
    kinds::{
        apps::spec::AppSpec,
        node_group::{Accelerator, Groups},
        object::ObjectReads,
    },
};

/// A device, the words by which what advertises it is known, and the usual chart.
type Plugin = (&'static str, &'static [&'static str], &'static str);

const NVIDIA: Plugin = ("GPUs", &["nvidia", "gpu-operator"], "nvidia-device-plugin");
const NEURON: Plugin = ("Neuron devices", &["neuron"], "neuron-helm-chart");
const EFA: Plugin = ("EFA interfaces", &["efa-"], "aws-efa-k8s-device-plugin");

pub fn check_device_plugins(draft: &mut Draft, groups: &Groups, apps: &AppSpec, objects: &ObjectReads) {
    for group in groups.chosen.iter().filter(|it| it.live.is_none()) {
        let types = group.desired.iter().flat_map(|it| &it.instance_types);
        let accelerator =
            types.filter_map(|it| groups.nodes.seen.instance_types.try_ask(it).present()).find_map(|it| it.accelerator);
        let of_accelerator = match accelerator {
            // Its NVIDIA images have the plugin.
            Some(Accelerator::Nvidia) if group.entry.ami_family.is_bottlerocket() => None,
            Some(Accelerator::Nvidia) => Some(NVIDIA),
            Some(Accelerator::Neuron) => Some(NEURON),
            None => None,
        };
        for (devices, words, chart) in of_accelerator.into_iter().chain(group.entry.has_efa().then_some(EFA)) {
            let of_charts = apps.releases.iter().flat_map(|it| [it.chart.name(), &it.name.name]);
            let of_objects =
                apps.manifests.iter().filter(|it| it.object.is("DaemonSet")).map(|it| it.object.name.as_str());
            let running = objects
                .daemon_sets
                .try_ask(())
                .present()
                .into_iter()
                .flat_map(|it| it.keys())
                .map(|it| it.name.as_str());
            if !of_charts.chain(of_objects).chain(running).any(|name| words.iter().any(|word| name.contains(word))) {
                let message = format!(
                    "no pod can ask for its {devices} without a device plugin, and fitout sees none; add the chart {chart} as a HelmRelease"
                );
                draft.findings.notice(Code::DevicePluginMissing, &group.name, message);
            }
        }
    }
}
