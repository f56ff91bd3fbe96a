//! Placement under a real kernel with three nodes, one of them without CPUs: `scripts/numa-guest`.

use std::process::Command;

use crate::numa::{measured_pairs, page_nodes};
use crate::support::{CsvRow, Finished, csv_rows};

const SMALL: &str = "--case 'copy f32 1x16x64x64 abcd' --time 0.005";

/// What one command did in the guest.
struct Step {
    finished: Finished,
    rows: Vec<CsvRow>,
    /// `run.json`, or null.
    run: serde_json::Value,
}

/// Boots once, and runs each command in a new cgroup after that cgroup's shell line.
fn in_guest<const N: usize>(steps: [(&str, String); N]) -> [Step; N] {
    let mut script =
        "echo +cpuset +cpu +memory >/sys/fs/cgroup/cgroup.subtree_control\n".to_owned();
    for (index, (limits, arguments)) in steps.iter().enumerate() {
        let cgroup = format!("/sys/fs/cgroup/{index}");
        script += &format!(
            "(mkdir {cgroup}; cd {cgroup}; {limits}; echo 0 >cgroup.procs; cd /tmp\n\
             layoutbench {arguments} --out {index} 2>&1 >/dev/null; echo @@$?@@\n\
             cat {index}/results.csv 2>/dev/null; echo @@; cat {index}/run.json 2>/dev/null; echo @@)\n"
        );
    }
    let guest = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/numa-guest");
    let mut guest = Command::new(guest);
    guest.args([env!("CARGO_BIN_EXE_layoutbench"), &(script + "true")]);
    let output = Finished::of(&mut guest).exits(0).stdout;
    let mut pieces = output.split("@@").map(str::trim);
    std::array::from_fn(|_| {
        let [stderr, code, csv, json] = [(); 4].map(|()| pieces.next().expect(&output));
        Step {
            finished: Finished {
                code: code.parse().ok(),
                stdout: csv.into(),
                stderr: stderr.into(),
            },
            rows: csv_rows(csv),
            run: serde_json::from_str(json).unwrap_or_default(),
        }
    })
}

fn placement(row: &CsvRow) -> String {
    ["cpu_node", "src_node", "dst_node"]
        .map(|column| &*row[column])
        .join(" ")
}

/// Every row must be `ok`, with all pages in place and the workers on their node.
fn proved_placements(step: Step) -> Vec<String> {
    step.finished.exits(0);
    for row in &step.rows {
        assert_eq!(row["status"], "ok", "{row:?}");
        assert_eq!(crate::support::number(row, "pages_placed"), 1.0, "{row:?}");
        let cpus = match &*row["cpu_node"] {
            "0" => "0",
            "1" => "2",
            _ => "0 2",
        };
        assert_eq!(row["cpus"], cpus, "{row:?}");
    }
    step.rows.iter().map(placement).collect()
}

#[test]
#[ignore = "needs QEMU"]
fn work_is_placed_on_three_nodes_and_proves_it() {
    let without_node_1 = "echo 0-1 >cpuset.cpus; echo 0,2 >cpuset.mems";
    // A build with libhwloc then reads the topology as one without it does.
    let without_hwloc = "export HWLOC_THISSYSTEM=0";
    let both = format!("{without_node_1}; {without_hwloc}");
    let tight = "echo 200M >memory.max; echo 50000 100000 >cpu.max";
    let large = "--case 'copy u8 520x1048576 ab'";
    let no_balancing = "echo 0 >/proc/sys/kernel/numa_balancing";
    let unbound = "--case 'copy u8 1048576 a' --pages small --time 0.001 --threads 1,4";
    let [survey, confined, excluded, too_small, limited, touched] = in_guest([
        (without_hwloc, format!("numa {SMALL} --threads 1")),
        (without_node_1, format!("numa {SMALL} --threads 1")),
        (
            &both,
            format!("run {SMALL} --threads 1 --cpu-node 0,1 --src-node 1"),
        ),
        (
            ":",
            format!("run {large} --threads 1 --cpu-node 0 --src-node 2 --dst-node 1"),
        ),
        (tight, format!("run {large} --threads 2")),
        (no_balancing, format!("run {unbound}")),
    ]);

    let product = |cpus: &[u32], memory: &[u32]| {
        let mut placements = Vec::new();
        for cpu in cpus {
            for src in memory {
                placements.extend(memory.iter().map(|dst| format!("{cpu} {src} {dst}")));
            }
        }
        placements
    };
    let spread = |cpu| format!("{cpu} interleaved interleaved");
    let mut expected = product(&[0, 1], &[0, 1, 2]);
    assert_eq!(expected.len(), 18);
    expected.extend([spread(0), spread(1), "all all all".into()]);
    let latencies = [[0, 0], [0, 1], [0, 2], [1, 0], [1, 1], [1, 2]];
    assert_eq!(measured_pairs(&survey.run, "latencies"), latencies);
    let nearest = [[0, 0], [1, 1], [0, 2]];
    assert_eq!(measured_pairs(&survey.run, "bandwidths"), nearest);
    assert_eq!(proved_placements(survey), expected);

    assert!(
        confined
            .finished
            .stderr
            .contains("excludes the memory of node 1")
    );
    let expected = [product(&[0], &[0, 2]), vec![spread(0)]].concat();
    assert_eq!(proved_placements(confined), expected);

    let skipped_for = |step: Step, causes: &[&str]| {
        assert_eq!(step.rows.len(), causes.len(), "{:?}", step.finished);
        for (row, cause) in step.rows.iter().zip(causes) {
            assert!(
                row["status"] == "skipped" && row["note"].contains(cause),
                "{row:?}"
            );
        }
        step.finished.exits(2)
    };
    skipped_for(excluded, &["no memory on node 1", "0 CPUs on node 1"]);
    skipped_for(too_small, &["available on node 2"]).complains("needs 524 MiB");
    skipped_for(limited, &["under the cgroup's limit"]).complains("CPU quota is 0.5");

    // One allocation serves both rows, so its pages must move as the threads change.
    touched.finished.exits(0);
    let [one, four] = [0, 1].map(|index| page_nodes(&touched.rows[index]));
    assert!(one[&0] > 0.99, "{one:?}");
    assert!(four[&0] >= 0.4 && four[&1] >= 0.4, "{four:?}");
}
