//! The instance types that exist here: every family below, in every size.

pub struct InstanceType {
    pub is_arm: bool,
    pub gpu_maker: Option<&'static str>,
    pub has_neuron: bool,
    /// Bare metal has none.
    pub hypervisor: Option<&'static str>,
    /// These three follow from the name by rule of thumb.
    pub cpus: u32,
    pub memory_mib: u32,
    pub efa_cards: usize,
}

const X86: &str = "c3 m3 r3 t2 t3 t3a m4 m5 m5a m5ad m5d m5dn m5n m5zn m6a m6i m6id m6idn m6in m7a m7i m7i-flex m8a m8i m8i-flex c4 c5 c5a c5ad
    c5d c5n c6a c6i c6id c6in c7a c7i c7i-flex c8i r4 r5 r5a r5ad r5b r5d r5dn r5n r6a r6i r6id r6idn r6in r7a r7i r7iz r8i
    x1 x1e x2idn x2iedn z1d i3 i3en i4i i7i i7ie d2 d3 h1 hpc6a hpc7a";
const ARM: &str =
    "a1 t4g m6g m6gd m7g m7gd m8g m8gd c6g c6gd c6gn c7g c7gd c7gn c8g c8gd c8gn r6g r6gd r7g r7gd r8g r8gd x2gd x8g
    im4gn is4gen i4g i8g hpc7g g5g";
const NVIDIA: &str = "p2 p3 p3dn p4d p4de p5 p5e p5en p6-b200 g3 g4dn g5 g5g g6 g6e g6f gr6";
const XEN: &str = "c3 m3 r3 t2 m4 c4 r4 x1 x1e i3 d2 h1 p2 p3 g3";
const NEURON: &str = "inf1 inf2 trn1 trn1n trn2";

pub fn find(name: &str) -> Option<InstanceType> {
    let (family, size) = name.split_once('.')?;
    let is_in = |families: &str| families.split_whitespace().any(|known| known == family);
    let is_multiple = |multiple: &str| "2 3 4 6 8 9 10 12 16 18 24 32 48 96".split(' ').any(|known| known == multiple);
    let is_size = ["nano", "micro", "small", "medium", "large", "xlarge", "metal"].contains(&size)
        || size.strip_suffix("xlarge").is_some_and(is_multiple);
    let cpus = match size.strip_suffix("xlarge") {
        Some(multiple) => 4 * multiple.parse().unwrap_or(1),
        None if size == "metal" => 96,
        None => 2,
    };
    let memory_mib =
        match (family.chars().next(), ["nano", "micro", "small", "medium"].iter().position(|it| *it == size)) {
            (_, Some(place)) => 512 << place,
            (Some('c'), None) => cpus * 2048,
            (Some('r' | 'x'), None) => cpus * 8192,
            _ => cpus * 4096,
        };
    let efa_cards = match family {
        "p4d" | "p4de" => 4,
        "p5" | "p5e" if cpus > 16 => 32,
        _ => usize::from(cpus >= 32 && !is_in(XEN) && !family.starts_with('t') || family.starts_with("trn")),
    };
    (is_size && [X86, ARM, NVIDIA, NEURON, "g4ad"].into_iter().any(is_in)).then(|| InstanceType {
        is_arm: is_in(ARM),
        cpus,
        memory_mib,
        efa_cards,
        gpu_maker: is_in(NVIDIA).then_some("NVIDIA").or(is_in("g4ad").then_some("AMD")),
        has_neuron: is_in(NEURON),
        hypervisor: (size != "metal").then_some(if is_in(XEN) { "xen" } else { "nitro" }),
    })
}

/// Those that a listing has. Not every family comes in the small sizes, and some come in one or two large ones.
pub fn usual() -> Vec<String> {
    let sizes = |family: &str| match family {
        "t2" | "t3" | "t3a" | "t4g" => "nano micro small medium large xlarge 2xlarge",
        "d2" | "d3" | "x1e" | "x2iedn" => "xlarge 2xlarge 4xlarge 8xlarge",
        "g4dn" | "g5" | "g6" | "g6e" => "xlarge 2xlarge 4xlarge 8xlarge 12xlarge 16xlarge",
        "inf1" | "inf2" => "xlarge 24xlarge",
        "p2" => "xlarge 8xlarge 16xlarge",
        "h1" | "p3" => "2xlarge 8xlarge 16xlarge",
        "g3" | "gr6" | "hpc7g" => "4xlarge 8xlarge",
        "x1" | "x2idn" => "16xlarge 32xlarge",
        "hpc7a" | "p3dn" | "p4d" | "p4de" => "24xlarge",
        "trn1" | "trn1n" => "32xlarge",
        "hpc6a" | "p5" | "p5e" | "p5en" | "p6-b200" | "trn2" => "48xlarge",
        _ => "large xlarge 2xlarge 4xlarge 8xlarge 12xlarge 16xlarge 24xlarge",
    };
    let families = [X86, ARM, NVIDIA, NEURON]
        .into_iter()
        .flat_map(str::split_whitespace)
        .collect::<std::collections::BTreeSet<_>>();
    families
        .into_iter()
        .flat_map(|family| sizes(family).split(' ').map(move |size| format!("{family}.{size}")))
        .collect()
}
