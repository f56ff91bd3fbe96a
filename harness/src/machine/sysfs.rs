//! What hwloc finds, read from Linux itself: for where that is missing or describes another machine.

use super::topology::{Cache, Hardware};
pub(super) use crate::machine::system::pin;
use crate::machine::system::{self, files};

pub(super) fn discover() -> Option<Hardware> {
    let mut hardware = Hardware {
        memory_nodes: allowed_memory_nodes(),
        ..Hardware::default()
    };
    for cpu in system::affinity()? {
        let folder = format!("/sys/devices/system/cpu/cpu{cpu}");
        let siblings = files::list(format!("{folder}/topology/thread_siblings_list"));
        let core = siblings.unwrap_or_else(|| vec![cpu]);
        if !hardware.cores.contains(&core) {
            hardware.cores.push(core);
        }
        for cache in (0..8).filter_map(|index| data_cache(&format!("{folder}/cache/index{index}")))
        {
            if !hardware.caches.contains(&cache) {
                hardware.caches.push(cache);
            }
        }
    }
    Some(hardware)
}

/// `None` if the kernel has no cpusets.
fn allowed_memory_nodes() -> Option<Vec<u32>> {
    let status = files::text("/proc/self/status")?;
    let mut lines = status.lines();
    let list = lines.find_map(|line| line.strip_prefix("Mems_allowed_list:"))?;
    let ids = files::parse_list(list.trim())?;
    Some(ids.into_iter().map(|id| id as u32).collect())
}

fn data_cache(folder: &str) -> Option<Cache> {
    files::text(format!("{folder}/type")).filter(|kind| kind != "Instruction")?;
    let size = files::text(format!("{folder}/size"))?;
    Some(Cache {
        level: files::number(format!("{folder}/level"))?,
        bytes: size.strip_suffix('K')?.parse::<u64>().ok()? << 10,
        cpus: files::list(format!("{folder}/shared_cpu_list"))?,
    })
}
