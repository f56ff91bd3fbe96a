//! Linux's system calls, behind safe functions.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};

use libc::{c_int, c_long, c_ulong};
use perf_event_open_sys::{bindings as perf, ioctls, perf_event_open};
use procfs::FromRead;
use procfs::process::{MemoryMaps, Process, Stat};
pub(crate) use rustix::param::page_size;
use rustix::process::{Signal, set_parent_process_death_signal};

use super::{LastRun, Usage};

const MASK_BITS: usize = c_ulong::BITS as usize;
/// The largest kernels are built for this many, eight times what rustix's masks hold.
const MOST_CPUS: usize = 8192;

fn checked(result: impl Into<c_long>) -> io::Result<c_long> {
    match result.into() {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result),
    }
}

fn mask(members: impl IntoIterator<Item = usize>) -> Vec<c_ulong> {
    let mut words = Vec::new();
    for member in members {
        words.resize(words.len().max(member / MASK_BITS + 1), 0);
        words[member / MASK_BITS] |= 1 << (member % MASK_BITS);
    }
    words
}

pub(crate) fn thread_id() -> u32 {
    rustix::thread::gettid().as_raw_pid() as u32
}

/// The ids of this process's threads; `None` if `/proc` does not tell.
pub(crate) fn threads() -> Option<Vec<u32>> {
    let tasks = Process::myself().ok()?.tasks().ok()?;
    tasks.map(|task| Some(task.ok()?.tid as u32)).collect()
}

pub(crate) fn last_run(thread: u32) -> Option<LastRun> {
    let stat = Stat::from_file(format!("/proc/self/task/{thread}/stat")).ok()?;
    Some(LastRun {
        cpu: stat.processor? as usize,
        is_runnable: stat.state == 'R',
    })
}

pub(crate) fn current_cpu() -> Option<usize> {
    Some(rustix::thread::sched_getcpu())
}

/// The CPUs that the calling thread may run on.
pub(crate) fn affinity() -> Option<Vec<usize>> {
    let mut words = [0 as c_ulong; MOST_CPUS / MASK_BITS];
    // SAFETY: the size given is that of `words`.
    checked(unsafe { libc::sched_getaffinity(0, size_of_val(&words), words.as_mut_ptr().cast()) })
        .ok()?;
    let is_set = |cpu: &usize| words[cpu / MASK_BITS] >> (cpu % MASK_BITS) & 1 == 1;
    Some((0..MOST_CPUS).filter(is_set).collect())
}

/// Confines the calling thread to `cpu`.
pub(crate) fn pin(cpu: usize) -> io::Result<()> {
    let words = mask([cpu]);
    // SAFETY: the size given is that of `words`.
    checked(unsafe { libc::sched_setaffinity(0, size_of_val(&*words), words.as_ptr().cast()) })?;
    Ok(())
}

/// Sets a variable that is unset, unless another thread could be reading the environment.
#[cfg(hwloc)]
pub(crate) fn set_default_env(name: &str, value: &str) {
    if std::env::var_os(name).is_none() && threads().is_some_and(|ids| ids.len() == 1) {
        // SAFETY: there is no other thread.
        unsafe { std::env::set_var(name, value) };
    }
}

/// Pages of `memory` that are touched from now on go to `nodes` in turn.
pub(crate) fn bind(memory: &mut [u8], nodes: &[u32]) -> io::Result<()> {
    let mode = match nodes {
        [_] => libc::MPOL_BIND,
        _ => libc::MPOL_INTERLEAVE,
    };
    let words = mask(nodes.iter().map(|&node| node as usize));
    // The kernel reads one bit fewer than it is told.
    let bits = words.len() * MASK_BITS + 1;
    let (start, len, mode) = (memory.as_mut_ptr(), memory.len(), mode as c_ulong);
    // SAFETY: a policy changes no contents, and `words` holds the bits that are read.
    checked(unsafe { libc::syscall(libc::SYS_mbind, start, len, mode, words.as_ptr(), bits, 0) })?;
    Ok(())
}

/// The node of each page of `memory`, or of about `most` pages spread over it.
pub(crate) fn page_nodes(memory: &[u8], most: usize) -> io::Result<Vec<Option<u32>>> {
    let pages = memory.len().div_ceil(page_size());
    let stride = pages.div_ceil(most).max(1);
    // A fixed stride could keep in step with interleaving and see one node only.
    let mut random = fastrand::Rng::with_seed(0);
    let addresses: Vec<*const u8> = (0..pages)
        .step_by(stride)
        .map(|first| random.usize(first..pages.min(first + stride)))
        .map(|page| &raw const memory[page * page_size()])
        .collect();
    let mut nodes: Vec<c_int> = vec![-1; addresses.len()];
    let (count, targets) = (addresses.len(), std::ptr::null::<c_int>());
    let (asked, found) = (addresses.as_ptr(), nodes.as_mut_ptr());
    // SAFETY: both arrays have `count` entries, and without targets nothing is moved.
    let all_at_once =
        checked(unsafe { libc::syscall(libc::SYS_move_pages, 0, count, asked, targets, found, 0) });
    // Docker refuses that call even to a container that may bind memory, but allows this one.
    if all_at_once.is_err() {
        const NODE_OF_ADDRESS: c_ulong = 3;
        let (no_mask, no_bits) = (std::ptr::null_mut::<c_ulong>(), 0 as c_ulong);
        for (address, node) in addresses.into_iter().zip(&mut nodes) {
            let (call, node) = (libc::SYS_get_mempolicy, std::ptr::from_mut(node));
            // SAFETY: only `node` is written.
            checked(unsafe {
                libc::syscall(call, node, no_mask, no_bits, address, NODE_OF_ADDRESS)
            })?;
        }
    }
    Ok(nodes.into_iter().map(|node| node.try_into().ok()).collect())
}

/// Gives whole pages back, so that they are as newly mapped. Their binding and advice stay.
pub(crate) fn discard(memory: &mut [u8]) -> io::Result<()> {
    let whole = memory.len() / page_size() * page_size();
    // SAFETY: only pages inside the exclusive borrow are dropped, and they read as zeros afterwards.
    checked(unsafe { libc::madvise(memory.as_mut_ptr().cast(), whole, libc::MADV_DONTNEED) })?;
    Ok(())
}

/// The share of the resident pages of `memory`'s mappings that are huge.
pub(crate) fn huge_share(memory: &[u8]) -> Option<f64> {
    let start = memory.as_ptr().addr() as u64;
    let maps = Process::myself().ok()?.smaps().ok()?;
    huge_share_in(&maps, start, start + memory.len() as u64)
}

fn huge_share_in(maps: &MemoryMaps, start: u64, end: u64) -> Option<f64> {
    let sum = |field: &str| -> u64 {
        let inside = maps
            .iter()
            .filter(|map| map.address.0 < end && start < map.address.1);
        inside.filter_map(|map| map.extension.map.get(field)).sum()
    };
    (sum("Rss") > 0).then(|| sum("AnonHugePages") as f64 / sum("Rss") as f64)
}

pub(crate) fn usage() -> Option<Usage> {
    let mut usage = std::mem::MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the pointer is to a whole `rusage`.
    checked(unsafe { libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr()) }).ok()?;
    // SAFETY: it holds only integers, all initialised.
    let usage = unsafe { usage.assume_init() };
    Some(Usage {
        page_faults: (usage.ru_minflt + usage.ru_majflt) as u64,
        context_switches: (usage.ru_nvcsw + usage.ru_nivcsw) as u64,
    })
}

/// A stopped counter of an event in user code, on the calling thread and all that it starts later.
/// Reading it gives three `u64`: the count, the time enabled and the time it had a register.
pub(crate) fn open_counter(kind: u32, event: u64) -> io::Result<File> {
    let mut attributes = perf::perf_event_attr {
        type_: kind,
        size: size_of::<perf::perf_event_attr>() as u32,
        config: event,
        read_format: (perf::PERF_FORMAT_TOTAL_TIME_ENABLED | perf::PERF_FORMAT_TOTAL_TIME_RUNNING)
            .into(),
        ..Default::default()
    };
    attributes.set_disabled(1);
    attributes.set_inherit(1);
    attributes.set_exclude_kernel(1);
    attributes.set_exclude_hv(1);
    let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: the attributes are as large as they say, and outlive the call.
    let descriptor = checked(unsafe { perf_event_open(&raw mut attributes, 0, -1, -1, flags) })?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(descriptor as c_int) })
}

/// Starts or stops a counter from [`open_counter`].
pub(crate) fn switch_counter(counter: &File, on: bool) {
    let request = if on { ioctls::ENABLE } else { ioctls::DISABLE };
    // SAFETY: these two requests take no pointer.
    unsafe { request(counter.as_raw_fd(), 0) };
}

/// Has the kernel end this process when its parent ends.
pub(crate) fn end_with_parent() {
    let _ = set_parent_process_death_signal(Some(Signal::KILL));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_buffers_mappings_count_towards_the_huge_share() {
        let mapping = |range, resident, huge| {
            format!("{range} rw-p 0 00:00 0 \nRss: {resident} kB\nAnonHugePages: {huge} kB\n")
        };
        let smaps =
            mapping("1000-2000", 64, 0) + &mapping("2000-5000", 6, 6) + &mapping("5000-9000", 2, 0);
        let maps = MemoryMaps::from_read(smaps.as_bytes()).unwrap();
        assert_eq!(huge_share_in(&maps, 0x2000, 0x6000), Some(0.75));
        assert_eq!(huge_share_in(&maps, 0xa000, 0xb000), None);
    }
}
