//! `instanceSelector`, which describes instance types rather than naming them.

use regex_lite::Regex;
use serde::Serialize;

use crate::file::fields::Fields;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Selector {
    #[serde(rename = "vCPUs")]
    pub cpus: Option<i32>,
    #[serde(rename = "memory", serialize_with = "in_mib")]
    pub memory_mib: Option<u32>,
    pub gpus: Option<i32>,
    #[serde(rename = "neuron_devices")]
    pub neuron_devices: Option<i32>,
    pub cpu_architecture: &'static str,
    /// Regular expressions, as in eksctl.
    pub allow: Option<String>,
    pub deny: Option<String>,
}

fn in_mib<S: serde::Serializer>(size: &Option<u32>, serializer: S) -> Result<S::Ok, S::Error> {
    size.map(|it| format!("{it}MiB")).serialize(serializer)
}

/// With no unit it is in GiB. As in eksctl, GB means GiB too.
fn mebibytes(text: &str) -> Result<u32, String> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let scale = match unit.trim().to_lowercase().trim_end_matches('b').trim_end_matches('i') {
        "m" => Some(1.0),
        "" | "g" => Some(1024.0),
        "t" => Some(1024.0 * 1024.0),
        _ => None,
    };
    let size = number.parse::<f64>().ok().zip(scale).map(|(number, scale)| number * scale);
    size.filter(|it| (1.0..1e9).contains(it)).map(|it| it as u32).ok_or(format!("`{text}` is not an amount of memory"))
}

/// `None` if it asks for nothing.
pub fn read_selector(fields: &Fields) -> Option<Selector> {
    let pattern = |key| {
        let checked = |text: &str| {
            Regex::new(text)
                .map(|_| text.to_owned())
                .map_err(|error| format!("`{text}` is no regular expression: {error}"))
        };
        fields.parsed(key, "Write one such as ^(m|c)6.", checked)
    };
    let architecture =
        fields.choice("cpuArchitecture", &[("x86_64", "x86_64"), ("amd64", "x86_64"), ("arm64", "arm64")]);
    let it = Selector {
        cpus: fields.number("vCPUs", 0, 10_000).filter(|it| *it > 0),
        memory_mib: fields.parsed("memory", "Write an amount such as 8GiB.", mebibytes),
        gpus: fields.number("gpus", 0, 1000),
        neuron_devices: fields.number("neuron_devices", 0, 1000),
        cpu_architecture: architecture.unwrap_or("x86_64"),
        allow: pattern("allow"),
        deny: pattern("deny"),
    };
    let has_numbers = it.cpus.or(it.gpus).or(it.neuron_devices).is_some() || it.memory_mib.is_some();
    (has_numbers || architecture.is_some() || it.allow.is_some() || it.deny.is_some()).then_some(it)
}

impl Selector {
    /// Those of `names` that `allow` and `deny` let through.
    pub fn admitted<T>(&self, all: impl Iterator<Item = T>, name: impl Fn(&T) -> &str) -> Vec<T> {
        let [allow, deny] = [&self.allow, &self.deny].map(|it| it.as_ref().and_then(|it| Regex::new(it).ok()));
        all.filter(|it| {
            allow.as_ref().is_none_or(|allow| allow.is_match(name(it)))
                && deny.as_ref().is_none_or(|deny| !deny.is_match(name(it)))
        })
        .collect()
    }
}

#[test]
fn memory_is_read_as_people_write_it() {
    let read = ["4", "2GiB", "2 gb", "0.5", "512Mi", "1t", "four", "4x", "-1", "0"].map(|it| mebibytes(it).ok());
    assert_eq!(read, [Some(4096), Some(2048), Some(2048), Some(512), Some(512), Some(1 << 20), None, None, None, None]);
}
