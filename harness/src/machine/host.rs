//! The machine and the build that a run was measured with.

use layoutbench_kernels::Isa;
use serde::{Deserialize, Serialize};

use super::Topology;
use super::system::files;

/// Whatever a system does not tell is left empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    pub name: String,
    /// The CPU's model name.
    pub cpu: String,
    pub arch: String,
    /// The system and its kernel's release, such as `Linux 6.1.0`.
    pub kernel: String,
    /// Physical cores that the process may use.
    pub cores: usize,
    /// Hardware threads that the process may use.
    pub cpus: usize,
    /// The instruction sets that the kernels can use here.
    pub isas: Vec<String>,
    pub memory_bytes: Option<u64>,
    /// Data and unified caches, innermost first.
    pub caches: Vec<CacheLevel>,
    /// Empty where the topology is unknown.
    pub nodes: Vec<NumaNode>,
    pub governor: Option<String>,
    /// The transparent huge page mode: `always`, `madvise` or `never`.
    pub huge_pages: Option<String>,
    /// The release of layoutbench.
    pub version: String,
    pub compiler: String,
    pub commit: Option<String>,
}

/// One level of cache.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CacheLevel {
    pub level: u32,
    /// The size of one instance.
    pub bytes: u64,
    pub instances: usize,
}

/// One NUMA node; it may lack CPUs or memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NumaNode {
    pub id: u32,
    pub cpus: Vec<usize>,
    pub memory_bytes: u64,
    /// The firmware's distance to each node, in the order of [`Host::nodes`].
    pub distances: Vec<u32>,
}

impl Host {
    pub fn detect() -> Self {
        let topology = Topology::get();
        let kernel = |name| files::text(format!("/proc/sys/kernel/{name}"));
        let release = kernel("ostype").zip(kernel("osrelease"));
        let meminfo = files::text("/proc/meminfo").unwrap_or_default();
        let cpufreq = |cpu| format!("/sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_governor");
        Self {
            name: kernel("hostname").unwrap_or_default(),
            cpu: cpu_name(&files::text("/proc/cpuinfo").unwrap_or_default()),
            arch: std::env::consts::ARCH.into(),
            kernel: release.map_or(std::env::consts::OS.into(), |(os, release)| {
                format!("{os} {release}")
            }),
            cores: topology.cores,
            cpus: topology.cpus.len(),
            isas: Isa::available().iter().map(Isa::to_string).collect(),
            memory_bytes: files::field(&meminfo, "MemTotal:").map(|kib| kib << 10),
            caches: topology.cache_levels(),
            nodes: topology.nodes.clone(),
            governor: topology.cpus.first().map(cpufreq).and_then(files::text),
            huge_pages: huge_page_mode(),
            version: env!("CARGO_PKG_VERSION").into(),
            compiler: env!("LAYOUTBENCH_COMPILER").into(),
            commit: Some(env!("LAYOUTBENCH_COMMIT").to_owned()).filter(|commit| !commit.is_empty()),
        }
    }
}

pub(crate) fn huge_page_mode() -> Option<String> {
    let modes = files::text("/sys/kernel/mm/transparent_hugepage/enabled")?;
    Some(modes.split_once('[')?.1.split_once(']')?.0.into())
}

/// Virtual machines often give a name without a model, and Arm gives no name, so the numbers that
/// tell generations apart are added.
fn cpu_name(cpuinfo: &str) -> String {
    let value = |wanted: &str| {
        let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        fields.find_map(|(name, value)| (name.trim() == wanted).then(|| value.trim()))
    };
    let name = value("model name")
        .or_else(|| value("cpu"))
        .unwrap_or_default();
    if let Some((family, model)) = value("cpu family").zip(value("model")) {
        format!("{name} (family {family}, model {model})")
    } else if let Some((implementer, part)) = value("CPU implementer").zip(value("CPU part")) {
        format!("Arm (implementer {implementer}, part {part})")
    } else {
        name.into()
    }
}

#[cfg(test)]
mod tests {
    use super::cpu_name;

    #[test]
    fn cpus_are_named_with_their_generation() {
        let x86 = "cpu family\t: 26\nmodel\t\t: 2\nmodel name\t: AMD EPYC\ncpu MHz\t: 2600";
        assert_eq!(cpu_name(x86), "AMD EPYC (family 26, model 2)");
        let arm = "CPU implementer\t: 0x41\nCPU part\t: 0xd40";
        assert_eq!(cpu_name(arm), "Arm (implementer 0x41, part 0xd40)");
        assert_eq!(cpu_name(""), "");
    }
}
