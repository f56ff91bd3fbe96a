//! Linux's system calls, behind safe functions.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};

use libc::{c_int, c_long, c_ulong};

use super::Usage;

const MASK_BITS: usize = c_ulong::BITS as usize;
/// The largest kernels are built for this many.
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

pub(crate) fn page_size() -> usize {
    // SAFETY: takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

pub(crate) fn thread_id() -> u32 {
    // SAFETY: takes no arguments.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

pub(crate) fn current_cpu() -> Option<usize> {
    // SAFETY: takes no arguments.
    usize::try_from(unsafe { libc::sched_getcpu() }).ok()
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
    if std::env::var_os(name).is_none() && super::threads().len() == 1 {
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
    /// The first version of `perf_event_attr`.
    #[repr(C)]
    #[derive(Default)]
    struct Attributes {
        kind: u32,
        size: u32,
        event: u64,
        sampling: [u64; 2],
        read_format: u64,
        flags: u64,
        rest: [u64; 2],
    }
    let [disabled, inherit, exclude_kernel, exclude_hypervisor] = [1, 1 << 1, 1 << 5, 1 << 6];
    let [time_enabled, time_running] = [1, 2];
    let attributes = Attributes {
        kind,
        size: size_of::<Attributes>() as u32,
        event,
        read_format: time_enabled | time_running,
        flags: disabled | inherit | exclude_kernel | exclude_hypervisor,
        ..Attributes::default()
    };
    let (this_thread, any_cpu, no_group, close_on_exec) = (0, -1, -1, 8 as c_ulong);
    // SAFETY: the attributes are as large as they say, and outlive the call.
    let descriptor = checked(unsafe {
        libc::syscall(
            libc::SYS_perf_event_open,
            &raw const attributes,
            this_thread,
            any_cpu,
            no_group,
            close_on_exec,
        )
    })?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(descriptor as c_int) })
}

/// Starts or stops a counter from [`open_counter`].
pub(crate) fn switch_counter(counter: &File, on: bool) {
    let request = libc::_IO(b'$'.into(), if on { 0 } else { 1 });
    // SAFETY: these two requests take no pointer.
    unsafe { libc::ioctl(counter.as_raw_fd(), request, 0) };
}

/// Has the kernel end this process when its parent ends.
pub(crate) fn end_with_parent() {
    // SAFETY: takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as c_ulong) };
}
