//! Placement on this machine, and in a container that refuses it. `guest` has several nodes.
#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;

use crate::support::{Finished, Sandbox};

const SMALL: &str = "--case 'copy f32 1x16x64x64 abcd' --threads 1 --time 0.005 --out run";

/// These tests are about the usual machine; others would need the emulated one's expectations.
fn has_one_node() -> bool {
    let online = std::fs::read_to_string("/sys/devices/system/node/online");
    online.is_ok_and(|nodes| nodes.trim() == "0")
}

/// Runs `layoutbench` with the system calls `refused` failing, as under a container's seccomp filter.
fn run_confined(sandbox: &Sandbox, arguments: &str, refused: &[libc::c_long]) -> Finished {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};

    let step = |code: u32, k: u32, jf: u8| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut filter = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    for &call in refused {
        filter.push(step(BPF_JMP | BPF_JEQ, call as u32, 1));
        filter.push(step(
            BPF_RET,
            libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
            0,
        ));
    }
    filter.push(step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    let confine = move || {
        let program = libc::sock_fprog {
            len: filter.len() as u16,
            filter: filter.as_mut_ptr(),
        };
        let [zero, one, mode] = [0, 1, libc::SECCOMP_MODE_FILTER].map(libc::c_ulong::from);
        // SAFETY: the program outlives the call, which copies it.
        let failed = unsafe {
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, one, zero, zero, zero) != 0
                || libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) != 0
        };
        if failed {
            Err(std::io::Error::last_os_error())
        } else {
            Ok(())
        }
    };
    let mut command = sandbox.command(arguments);
    // SAFETY: `confine` makes system calls only, and allocates nothing.
    Finished::of(unsafe { command.pre_exec(confine) })
}

#[test]
fn one_node_is_measured_and_has_nothing_remote() {
    if !has_one_node() {
        return eprintln!("not tested: this machine does not have exactly one node");
    }
    // There are two ways to ask where pages are, and Docker allows only the second.
    for refused in [&[][..], &[libc::SYS_move_pages]] {
        let sandbox = Sandbox::new();
        let finished = run_confined(&sandbox, &format!("numa {SMALL}"), refused);
        let finished = finished
            .complains("nothing remote")
            .complains("will take about");
        let rows = sandbox.rows("run");
        let [row] = &rows[..] else {
            panic!("{finished:?}")
        };
        assert_eq!(
            ["cpu_node", "src_node", "dst_node"].map(|column| &*row[column]),
            ["0"; 3]
        );
        // The tests may themselves run in a container.
        if !row["note"].contains("refuses to bind") {
            finished.exits(0);
            assert_eq!(crate::support::number(row, "pages_placed"), 1.0);
        }
    }
}

#[test]
fn a_placement_that_is_refused_or_cannot_be_proved_is_skipped() {
    if !has_one_node() {
        return eprintln!("not tested: this machine does not have exactly one node");
    }
    for (calls, cause) in [
        (&[libc::SYS_mbind][..], "refuses to bind"),
        (
            &[libc::SYS_move_pages, libc::SYS_get_mempolicy],
            "the system",
        ),
        (&[libc::SYS_sched_setaffinity], "cannot pin"),
    ] {
        let sandbox = Sandbox::new();
        run_confined(&sandbox, &format!("numa {SMALL}"), calls).exits(2);
        let row = &sandbox.rows("run")[0];
        assert!(
            row["status"] == "skipped" && row["note"].contains(cause),
            "{row:?}"
        );
    }
}

#[test]
fn a_plain_run_works_where_all_placement_is_refused() {
    let sandbox = Sandbox::new();
    let calls = [
        libc::SYS_mbind,
        libc::SYS_move_pages,
        libc::SYS_sched_setaffinity,
        libc::SYS_perf_event_open,
    ];
    let finished = run_confined(&sandbox, &format!("run {SMALL}"), &calls).exits(0);
    finished.complains("refuses to pin");
    assert!(sandbox.read("run/run.json").contains("perf_event_paranoid"));
    assert_eq!(sandbox.rows("run")[0]["status"], "ok");
}

#[test]
fn the_default_cases_are_one_of_each_move() {
    let listed = Sandbox::new().run("numa --list").exits(0).stdout;
    let ops = listed.lines().filter_map(|line| line.split(' ').next());
    assert_eq!(Vec::from_iter(ops), ["copy", "reorder", "zero-pad"]);
}
