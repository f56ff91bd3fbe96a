//! Describes this machine and this build for the record.

use layoutbench_kernels::Isa;

use crate::machine::placement::Topology;
use crate::machine::system::files;
use crate::record::Host;

pub(crate) fn host() -> Host {
    let topology = Topology::get();
    let kernel = |name| files::text(format!("/proc/sys/kernel/{name}"));
    let release = kernel("ostype").zip(kernel("osrelease"));
    let meminfo = files::text("/proc/meminfo").unwrap_or_default();
    let cpufreq = |cpu| format!("/sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_governor");
    Host {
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

pub(super) fn huge_page_mode() -> Option<String> {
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
