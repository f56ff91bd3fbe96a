//! The last-level caches that a job's threads have between them.
//!
//! A server has several: one for each socket or, on an EPYC, one for every eight cores. A thread
//! fills only its own, so what a job can keep in cache grows with the threads that it runs on.

use std::fs;
use std::sync::LazyLock;

/// The last-level caches of some CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caches {
    /// The size of one of them: of the smallest, if they differ.
    pub bytes_each: usize,
    /// The most physical cores among the CPUs that share one.
    pub cores_each: usize,
    /// How many there are.
    pub count: usize,
}

/// One last-level cache of the machine.
struct Slice {
    bytes: usize,
    cpus: Vec<usize>,
    cores: usize,
}

static SLICES: LazyLock<Vec<Slice>> = LazyLock::new(|| {
    let read = |name: &str| fs::read_to_string(format!("/sys/devices/system/cpu/{name}")).ok();
    slices(&read).unwrap_or_default()
});

impl Caches {
    /// One cache that all threads share.
    pub const fn shared(bytes: usize) -> Self {
        Self {
            bytes_each: bytes,
            cores_each: 1,
            count: 1,
        }
    }

    /// Those of the CPUs that this process may use. `None` if the system does not describe them.
    pub(crate) fn of_process() -> Option<Self> {
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let mut lines = status.lines();
        let list = lines.find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
        // That is the main thread's mask. If it is pinned, it says nothing of the workers.
        let allowed = list.and_then(cpu_list).filter(|cpus| cpus.len() > 1);
        Self::among(&SLICES, |cpu| {
            allowed.as_ref().is_none_or(|cpus| cpus.contains(&cpu))
        })
    }

    /// Those of these CPUs, as the system numbers them.
    pub(crate) fn of_cpus(cpus: &[usize]) -> Option<Self> {
        Self::among(&SLICES, |cpu| cpus.contains(&cpu))
    }

    fn among(slices: &[Slice], is_used: impl Fn(usize) -> bool) -> Option<Self> {
        let used = slices.iter().filter_map(|slice| {
            let cpus = slice.cpus.iter().filter(|&&cpu| is_used(cpu)).count();
            (cpus > 0).then(|| Self {
                cores_each: cpus.min(slice.cores),
                ..Self::shared(slice.bytes)
            })
        });
        let join = |a: Self, b: Self| Self {
            bytes_each: a.bytes_each.min(b.bytes_each),
            cores_each: a.cores_each.max(b.cores_each),
            count: a.count + b.count,
        };
        used.reduce(join)
    }

    /// The largest job that stays in cache if it is divided evenly among this many threads.
    ///
    /// Threads are taken to fill one cache's cores before the next one's, as pinned teams usually
    /// do. Threads that lie further apart only have more room.
    pub(crate) fn bytes_for(&self, threads: usize) -> usize {
        let cores = threads.clamp(self.cores_each, self.cores_each * self.count);
        self.bytes_each.saturating_mul(cores) / self.cores_each
    }
}

/// `read` gives the files under `/sys/devices/system/cpu`. A large machine has thousands, so only
/// two are read for each cache.
fn slices(read: &dyn Fn(&str) -> Option<String>) -> Option<Vec<Slice>> {
    let mut left = cpu_list(&read("online")?)?;
    let first = *left.first()?;
    let siblings = read(&format!("cpu{first}/topology/thread_siblings_list"));
    let threads_per_core = siblings
        .and_then(|list| cpu_list(&list))
        .map_or(1, |cpus| cpus.len());
    let mut slices = Vec::new();
    while let Some(&cpu) = left.first() {
        // The third level, or else the second. Indices 0 and 1 are the first level's two halves.
        let last_level = [3, 2].into_iter().find_map(|index| {
            let read = |name| read(&format!("cpu{cpu}/cache/index{index}/{name}"));
            let kib: usize = read("size")?.trim().strip_suffix('K')?.parse().ok()?;
            Some((kib << 10, cpu_list(&read("shared_cpu_list")?)?))
        });
        let (bytes, cpus) = last_level?;
        left.retain(|other| *other != cpu && !cpus.contains(other));
        let cores = cpus.len().div_ceil(threads_per_core);
        slices.push(Slice { bytes, cpus, cores });
    }
    Some(slices)
}

/// The members of a list such as `0-3,8`.
fn cpu_list(text: &str) -> Option<Vec<usize>> {
    let mut cpus = Vec::new();
    for range in text.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    Some(cpus)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    /// What Linux lists for two-way SMT cores, with a cache of `mib` for every `cores_each`.
    fn described(cores: usize, cores_each: usize, mib: usize) -> Vec<Slice> {
        let read = |name: &str| {
            let Some((cpu, file)) = name.strip_prefix("cpu").and_then(|n| n.split_once('/')) else {
                return Some(format!("0-{}\n", 2 * cores - 1));
            };
            let core = cpu.parse::<usize>().unwrap() % cores;
            let first = core / cores_each * cores_each;
            let range = |start: usize| format!("{start}-{}", start + cores_each - 1);
            match file {
                "topology/thread_siblings_list" => Some(format!("{core},{}\n", core + cores)),
                "cache/index3/size" => Some(format!("{}K\n", mib << 10)),
                "cache/index3/shared_cpu_list" => {
                    Some(format!("{},{}\n", range(first), range(first + cores)))
                }
                _ => None,
            }
        };
        slices(&read).unwrap()
    }

    #[test]
    fn threads_have_the_caches_that_they_reach() {
        for ((cores, cores_each, mib), expected) in [
            ((16, 8, 32), [(1, 32), (8, 32), (12, 48), (32, 64)]),
            ((64, 8, 32), [(1, 32), (16, 64), (64, 256), (128, 256)]),
            (
                (112, 56, 105),
                [(1, 105), (56, 105), (112, 210), (224, 210)],
            ),
            ((192, 16, 32), [(4, 32), (48, 96), (192, 384), (384, 384)]),
        ] {
            let caches = Caches::among(&described(cores, cores_each, mib), |_| true).unwrap();
            let found = expected.map(|(threads, _)| (threads, caches.bytes_for(threads) / MIB));
            assert_eq!(found, expected, "{cores} cores");
        }
    }

    #[test]
    fn only_the_cpus_in_use_count() {
        let epyc = described(64, 8, 32);
        let mib = |threads, is_used: fn(usize) -> bool| {
            Caches::among(&epyc, is_used).unwrap().bytes_for(threads) / MIB
        };
        assert_eq!(mib(16, |cpu| cpu % 64 < 8), 32);
        assert_eq!(mib(8, |cpu| cpu < 64 && cpu % 8 == 0), 256);
        assert_eq!(mib(9, |cpu| cpu < 9), 36);
        assert_eq!(Caches::among(&epyc, |_| false), None);
    }
}
