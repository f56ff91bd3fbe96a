//! Placement on this machine, however many nodes it has, and in a container that refuses it.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::CommandExt;

use crate::support::{CsvRow, Finished, Sandbox, number};

const SMALL: &str = "--case 'copy f32 1x16x64x64 abcd' --threads 1 --time 0.005 --out run";

/// The members of a list such as `0-3,8`.
fn members(list: &str) -> BTreeSet<u64> {
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        first.parse().unwrap()..=last.parse().unwrap()
    };
    list.trim().split_terminator(',').flat_map(range).collect()
}

fn node_list(name: &str) -> BTreeSet<u64> {
    members(&std::fs::read_to_string(format!("/sys/devices/system/node/{name}")).unwrap())
}

fn cpus_of(node: u64) -> BTreeSet<u64> {
    node_list(&format!("node{node}/cpulist"))
}

/// The nodes whose CPUs, and those whose memory, this process may use. Only the first three of each
/// are taken, so that a large machine needs no longer than a small one.
fn usable_nodes() -> [Vec<u64>; 2] {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = |name| status.lines().find_map(|line| line.strip_prefix(name));
    let cpus = members(allowed("Cpus_allowed_list:").unwrap());
    let memory = allowed("Mems_allowed_list:").map(members);
    let (mut with_cpus, mut with_memory) = (node_list("online"), node_list("has_memory"));
    with_cpus.retain(|&node| !cpus_of(node).is_disjoint(&cpus));
    with_memory.retain(|node| memory.as_ref().is_none_or(|nodes| nodes.contains(node)));
    [with_cpus, with_memory].map(|nodes| nodes.into_iter().take(3).collect())
}

/// `numa` on every combination of these nodes.
fn numa_on(cpus: &[u64], memory: &[u64]) -> String {
    let list = |nodes: &[u64]| Vec::from_iter(nodes.iter().map(u64::to_string)).join(",");
    let (cpus, memory) = (list(cpus), list(memory));
    format!("numa {SMALL} --cpu-node {cpus} --src-node {memory} --dst-node {memory}")
}

/// The CPU node and memory node of a stored run's `latencies` or `bandwidths`, without repeats.
pub fn measured_pairs(run: &serde_json::Value, figures: &str) -> Vec<[u64; 2]> {
    let mut pairs = Vec::new();
    for figure in run["node_memory"][figures].as_array().unwrap() {
        assert!(figure["timing"]["ns"]["value"].as_f64().unwrap() > 0.0);
        pairs.push(["cpu_node", "memory_node"].map(|key| figure[key].as_u64().unwrap()));
    }
    pairs.dedup();
    pairs
}

/// A row's share of pages on each node.
pub fn page_nodes(row: &CsvRow) -> BTreeMap<u64, f64> {
    let entry = |text: &str| {
        let (node, share) = text.split_once(':').unwrap();
        (node.parse().unwrap(), share.parse().unwrap())
    };
    row["page_nodes"].split_whitespace().map(entry).collect()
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
fn every_placement_is_measured_and_proved() {
    let [cpus, memory] = usable_nodes();
    // There are two ways to ask where pages are, and Docker allows only the second.
    for refused in [&[][..], &[libc::SYS_move_pages]] {
        let sandbox = Sandbox::new();
        let finished = run_confined(&sandbox, &numa_on(&cpus, &memory), refused);
        let finished = finished.complains("will take about");
        let is_one_node = cpus == memory && cpus.len() == 1;
        assert_eq!(finished.stderr.contains("nothing remote"), is_one_node);

        let rows = sandbox.rows("run");
        let placements = rows.iter().map(|row| {
            ["cpu_node", "src_node", "dst_node"].map(|column| number(row, column) as u64)
        });
        let pairs = cpus
            .iter()
            .flat_map(|&cpu| memory.iter().map(move |&to| [cpu, to]));
        let pairs = Vec::from_iter(pairs);
        let with_each_dst = |&[cpu, src]: &[u64; 2]| memory.iter().map(move |&dst| [cpu, src, dst]);
        assert!(
            placements.eq(pairs.iter().flat_map(with_each_dst)),
            "{rows:?}"
        );
        // The tests may themselves run in a container.
        if rows[0]["note"].contains("refuses to bind") {
            finished.exits(2).complains("latency of");
            continue;
        }
        for row in &rows {
            assert_eq!(number(row, "pages_placed"), 1.0, "{row:?}");
            let bound = ["src_node", "dst_node"].map(|column| number(row, column) as u64);
            assert!(
                page_nodes(row).into_keys().eq(BTreeSet::from(bound)),
                "{row:?}"
            );
            let on_node = cpus_of(number(row, "cpu_node") as u64);
            assert!(members(&row["cpus"]).is_subset(&on_node), "{row:?}");
        }
        let run = sandbox.run_json("run");
        assert_eq!(measured_pairs(&run, "latencies"), pairs);
        let swept = measured_pairs(&run, "bandwidths").into_iter();
        assert_eq!(Vec::from_iter(swept.map(|[_, node]| node)), memory);
        finished
            .exits(0)
            .prints("A load from")
            .prints("Bandwidth of");
        assert!(sandbox.read("run/report.html").contains("A load from"));
    }
}

#[test]
fn a_placement_that_is_refused_or_cannot_be_proved_is_skipped() {
    let [cpus, memory] = usable_nodes();
    for (calls, cause) in [
        (&[libc::SYS_mbind][..], "refuses to bind"),
        (
            &[libc::SYS_move_pages, libc::SYS_get_mempolicy],
            "the system",
        ),
        (&[libc::SYS_sched_setaffinity], "cannot pin"),
    ] {
        let sandbox = Sandbox::new();
        run_confined(&sandbox, &numa_on(&cpus[..1], &memory[..1]), calls)
            .exits(2)
            .complains("the latency of 1 pair of nodes could not be measured");
        let run = sandbox.run_json("run");
        assert!(measured_pairs(&run, "latencies").is_empty());
        assert!(measured_pairs(&run, "bandwidths").is_empty());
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
