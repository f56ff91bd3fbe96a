//! What the harness asks of the operating system. Only Linux answers it all; elsewhere work runs
//! unpinned and unbound, and rows carry less evidence.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod code_pages;
pub(crate) mod files;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "elsewhere.rs")]
mod native;

#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(crate) use code_pages::CodePages;
pub(crate) use native::*;

/// The size of a transparent huge page on systems with 4 KiB base pages.
pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// Running totals over all threads of the process.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Usage {
    pub page_faults: u64,
    pub context_switches: u64,
}

/// Waits without sleeping. After a while it yields, in case the awaited thread shares this CPU.
pub(crate) fn spin_until(is_done: impl Fn() -> bool) {
    let mut spins = 0_u32;
    while !is_done() {
        spins = spins.wrapping_add(1);
        if spins.is_multiple_of(1 << 12) {
            std::thread::yield_now();
        }
        std::hint::spin_loop();
    }
}

/// Where a thread is running, or last ran.
#[derive(Debug, PartialEq)]
pub(crate) struct LastRun {
    pub cpu: usize,
    pub is_runnable: bool,
}
