//! How much memory and CPU time the system, its nodes and the cgroups leave this process.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Binding;
use super::system::files;
use super::topology::NODE_FOLDER;
use crate::units;

/// Left for page tables, plans and the record. Running out ends in the OOM killer, not an error.
const RESERVE: u64 = 32 << 20;

/// Refuses buffers, each with its binding, that would not fit. The reason names the sizes.
pub(crate) fn check_memory(buffers: &[(u64, &Binding)]) -> Result<(), String> {
    let fits = |needed: u64, free: Option<u64>, place: &str| match free {
        Some(free) if needed > (free - free / 16).saturating_sub(RESERVE) => Err(format!(
            "needs {} of memory, and a margin, but {} is available {place}",
            units::bytes(needed),
            units::bytes(free)
        )),
        _ => Ok(()),
    };
    let sizes = buffers.iter().map(|&(bytes, _)| bytes);
    let total = sizes.fold(0, u64::saturating_add);
    let meminfo = files::text("/proc/meminfo").unwrap_or_default();
    let available = files::field(&meminfo, "MemAvailable:").map(|kib| kib << 10);
    let headrooms = own_cgroups("memory")
        .into_iter()
        .filter_map(memory_headroom);
    let headroom = headrooms
        .min()
        .filter(|&free| free < available.unwrap_or(u64::MAX));
    fits(total, headroom, "under the cgroup's limit")?;
    fits(total, available, "on this machine")?;

    let mut by_node = BTreeMap::new();
    for (bytes, binding) in buffers {
        for node in binding.nodes() {
            *by_node.entry(node).or_insert(0) += bytes / binding.nodes().len() as u64;
        }
    }
    by_node.into_iter().try_for_each(|(node, needed)| {
        fits(needed, node_available(*node), &format!("on node {node}"))
    })
}

/// The CPUs' worth of time that the cgroups allow, if they limit it.
pub(crate) fn cpu_quota() -> Option<f64> {
    let quotas = own_cgroups("cpu").into_iter().filter_map(quota);
    quotas.min_by(f64::total_cmp)
}

/// The page cache gives way, so it counts as available.
fn node_available(node: u32) -> Option<u64> {
    let meminfo = files::text(format!("{NODE_FOLDER}/node{node}/meminfo"))?;
    let kinds = ["MemFree:", "Active(file):", "Inactive(file):"];
    let kib: Option<u64> = kinds.iter().map(|kind| files::field(&meminfo, kind)).sum();
    Some(kib? << 10)
}

fn memory_headroom(cgroup: PathBuf) -> Option<u64> {
    let least = |names: &[&str]| {
        let values = names.iter().map(|name| files::number(cgroup.join(name)));
        values.flatten().min()
    };
    let limit: u64 = least(&["memory.max", "memory.high", "memory.limit_in_bytes"])?;
    let used = least(&["memory.current", "memory.usage_in_bytes"]).unwrap_or(0);
    let stat = files::text(cgroup.join("memory.stat")).unwrap_or_default();
    let cached = |kind: &str| {
        files::field(&stat, &format!("total_{kind}")).or_else(|| files::field(&stat, kind))
    };
    let cached: u64 = ["active_file", "inactive_file"]
        .into_iter()
        .flat_map(cached)
        .sum();
    Some(limit.saturating_sub(used.saturating_sub(cached)))
}

fn quota(cgroup: PathBuf) -> Option<f64> {
    let text = |name| files::text(cgroup.join(name));
    let version_1 = || Some(text("cpu.cfs_quota_us")? + " " + &text("cpu.cfs_period_us")?);
    let limit = text("cpu.max").or_else(version_1)?;
    let (time, period) = limit.split_once(' ')?;
    Some(time.parse::<u64>().ok()? as f64 / period.parse::<f64>().ok()?)
}

fn own_cgroups(controller: &str) -> Vec<PathBuf> {
    let text = |path| files::text(path).unwrap_or_default();
    cgroups(
        controller,
        &text("/proc/self/cgroup"),
        &text("/proc/self/mountinfo"),
    )
}

/// The folders of the process's cgroups and of their parents, whose limits apply too.
fn cgroups(controller: &str, membership: &str, mountinfo: &str) -> Vec<PathBuf> {
    let names = |list: &str| list.split(',').any(|name| name == controller);
    let folders = |line: &str| {
        let (mount, filesystem) = line.split_once(" - ")?;
        let is_unified = match Vec::from_iter(filesystem.split(' '))[..] {
            ["cgroup2", ..] => true,
            ["cgroup", _, options] if names(options) => false,
            _ => return None,
        };
        let own = membership.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            let found = if is_unified {
                controllers.is_empty()
            } else {
                names(controllers)
            };
            found.then_some(Path::new(path))
        })?;
        let mut fields = mount.split(' ').skip(3);
        let (root, point) = (fields.next()?, Path::new(fields.next()?));
        let inside = own.strip_prefix(root).unwrap_or(Path::new(""));
        Some(Vec::from_iter(inside.ancestors().map(|up| point.join(up))))
    };
    mountinfo.lines().filter_map(folders).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cgroup(files: &[(&str, &str)]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            std::fs::write(folder.path().join(name), format!("{text}\n")).unwrap();
        }
        folder
    }

    #[test]
    fn cgroups_of_both_versions_are_found_with_their_parents() {
        let mounts = "\
            1 0 0:1 / /proc rw - proc proc rw\n\
            2 0 0:2 /docker/x /cg/cpu rw shared:3 - cgroup cgroup rw,cpu,cpuacct\n\
            3 0 0:3 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n\
            4 0 0:4 / /cg/v2 rw - cgroup2 cgroup2 rw";
        let membership = "3:cpuset:/other\n2:cpu,cpuacct:/docker/x\n0::/a/b";
        assert_eq!(
            cgroups("cpu", membership, mounts),
            ["/cg/cpu", "/cg/v2/a/b", "/cg/v2/a", "/cg/v2"].map(PathBuf::from)
        );
    }

    #[test]
    fn headroom_is_the_limit_less_what_cannot_be_reclaimed() {
        let headroom = |files| memory_headroom(cgroup(files).path().into());
        let version_2 = [
            ("memory.max", "1000"),
            ("memory.high", "max"),
            ("memory.current", "700"),
            (
                "memory.stat",
                "anon 400\ninactive_file 200\nactive_file 100",
            ),
        ];
        assert_eq!(headroom(&version_2), Some(600));
        let version_1 = [
            ("memory.limit_in_bytes", "1000"),
            ("memory.usage_in_bytes", "700"),
            ("memory.stat", "inactive_file 1\ntotal_inactive_file 200"),
        ];
        assert_eq!(headroom(&version_1), Some(500));
        assert_eq!(headroom(&[("memory.max", "max")]), None);
    }

    #[test]
    fn quotas_are_read_in_cpus() {
        let cpus = |files: &[_]| quota(cgroup(files).path().into());
        assert_eq!(cpus(&[("cpu.max", "150000 100000")]), Some(1.5));
        assert_eq!(cpus(&[("cpu.max", "max 100000")]), None);
        let period = ("cpu.cfs_period_us", "100000");
        assert_eq!(cpus(&[("cpu.cfs_quota_us", "50000"), period]), Some(0.5));
        assert_eq!(cpus(&[("cpu.cfs_quota_us", "-1"), period]), None);
    }
}
