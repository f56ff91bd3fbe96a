//! What the harness asks of the operating system. Only Linux answers it all; elsewhere work runs
//! unpinned and unbound, and rows carry less evidence.

pub(crate) mod files;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "elsewhere.rs")]
mod native;

pub(crate) use native::*;

/// The size of a transparent huge page on systems with 4 KiB base pages.
pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// Running totals over all threads of the process.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Usage {
    pub page_faults: u64,
    pub context_switches: u64,
}

/// The ids of this process's threads, where the system lists them.
pub(crate) fn threads() -> Vec<u32> {
    let entries = std::fs::read_dir("/proc/self/task").into_iter().flatten();
    let names = entries.flatten().map(|entry| entry.file_name());
    names
        .filter_map(|name| name.to_str()?.parse().ok())
        .collect()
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

pub(crate) fn last_run(thread: u32) -> Option<LastRun> {
    parse_stat(&files::text(format!("/proc/self/task/{thread}/stat"))?)
}

/// Reads fields 3 (`state`) and 39 (`processor`) of proc_pid_stat(5).
fn parse_stat(stat: &str) -> Option<LastRun> {
    // Field 2 is the thread's name, which may itself hold spaces and brackets.
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some(LastRun {
        is_runnable: fields.next()? == "R",
        cpu: fields.nth(35)?.parse().ok()?,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_threads_name_cannot_pass_for_its_state() {
        let rest = String::from_iter((4..=52).map(|field| format!(" {field}")));
        let run = super::parse_stat(&format!("7 (a) R (b) S{rest}")).unwrap();
        assert_eq!((run.cpu, run.is_runnable), (39, false));
    }
}
