use serde_json::json;

use super::*;
use crate::input::tests::trace::{copy, event, step, trace};
use crate::input::tests::{model_log, parsed};
use crate::record::{Cache, Key, Limit, Timing};

type Engine<'a> = (&'a str, &'a [f64], &'a [f64]);

const BOTH: [Engine; 2] = [("layoutbench", &[0.2], &[0.3]), ("onednn", &[0.8], &[30.0])];

/// Replays a file in which every case takes an engine these milliseconds, warm and fresh, and the
/// limit 0.1 ms.
fn replayed_with(file: &str, engines: &[Engine], change: impl Fn(&mut Row)) -> Replay {
    let workload = parsed(file).unwrap();
    let cases = costliest_first(&workload);
    let timing = |ms: &[f64]| Timing::new(ms.iter().map(|ms| ms * 1e6).collect(), 1).unwrap();
    let mut rows = Vec::new();
    for case in &cases {
        for &(engine, warm, fresh) in engines {
            for (cache, ms) in [(Cache::Warm, warm), (Cache::Fresh, fresh)] {
                let key = Key {
                    case: case.to_string(),
                    engine: engine.to_owned(),
                    cache,
                    threads: 1,
                    ..Key::default()
                };
                let limit = Limit {
                    method: String::new(),
                    timing: timing(&[0.1]),
                };
                rows.push(Row::measured(key, case.bytes(), timing(ms), Some(limit)));
            }
        }
    }
    rows.iter_mut().for_each(change);
    let host = Host {
        isas: vec!["portable".into(), "avx2".into()],
        ..Host::default()
    };
    record(&workload, &cases, &rows, &host)
}

fn replayed(file: &str, engines: &[Engine]) -> Replay {
    replayed_with(file, engines, |_| {})
}

fn savings(replay: &Replay) -> Vec<String> {
    let remedies = replay.remedies.iter();
    remedies
        .map(|remedy| format!("{}: {:.1}", remedy.title, remedy.saved_ms))
        .collect()
}

#[test]
fn what_the_log_shows_ranks_above_what_was_measured() {
    // A pass has 9 reorders of 1 ms: 3 pack weights, and the others go to and fro between two layouts.
    let replay = replayed(&model_log(3), &BOTH);
    let expected = [
        "Keep one layout between layers: 18.0",
        "Pack weights once: 6.0",
        "Use a faster kernel: 16.2",
    ];
    assert_eq!(savings(&replay), expected);
    assert!(
        replay.remedies[0].lines[0]
            .code
            .contains("torch.channels_last")
    );
    assert!(
        replay
            .remedies
            .iter()
            .all(|remedy| !remedy.lines.is_empty())
    );
    assert_eq!(
        (replay.layout_ms, replay.remedies[1].saved_pass_ms),
        (Some(9.0), Some(3.0))
    );
    assert_eq!(replay.caveats, [""; 0]);
}

#[test]
fn a_slower_machine_saves_no_more_than_the_log_spent() {
    let log = format!(
        "onednn_verbose,info,cpu,runtime:OpenMP,nthr:8\nonednn_verbose,info,cpu,isa:Intel AVX-512\n{}",
        model_log(3)
    );
    let replay = replayed(
        &log,
        &[
            ("onednn", &[80.0], &[90.0]),
            ("layoutbench", &[20.0], &[30.0]),
        ],
    );
    assert_eq!(savings(&replay)[2], "Use a faster kernel: 20.2");
    for said in ["8 threads", "Intel AVX-512", "80.0x as long"] {
        assert!(replay.caveats[0].contains(said), "{:?}", replay.caveats);
    }
}

#[test]
fn a_reference_loop_does_not_stand_for_a_logged_jit_kernel() {
    let replay = replayed_with(&model_log(3), &BOTH, |row| {
        row.is_fallback = row.key.engine == "onednn"
    });
    assert!(!savings(&replay).concat().contains("faster kernel"));
    assert!(replay.caveats[0].contains("no tuned path here"));
}

#[test]
fn a_stalled_call_changes_no_cost_and_is_named() {
    let pass = model_log(1);
    let stalled = pass.replacen(",1\n", ",401\n", 1);
    let clean = replayed(&model_log(3), &BOTH);
    let disturbed = replayed(&[&*pass, &stalled, &pass].concat(), &BOTH);
    assert_eq!(
        (savings(&disturbed), disturbed.layout_ms),
        (savings(&clean), Some(9.0))
    );
    let excess = |replay: Replay| replay.stalled.map(|stalled| (stalled.calls, stalled.ms));
    assert_eq!([excess(clean), excess(disturbed)], [None, Some((1, 400.0))]);
}

/// Three passes of 20 ms as `lb.profile` records them, each with `model_log`'s reorders if
/// `has_layers`, and with a copy of 2 ms within `operator`.
fn profile(operator: &str, has_layers: bool) -> String {
    let own = |name, us, args| event("layoutbench", name, [0, us], args);
    let mut events = vec![own("pass", 20_000, json!({}))];
    for (index, start) in (0..3).zip([0, 50_000, 100_000]) {
        let log = model_log(usize::from(has_layers));
        let messages = log.lines().map(|line| line.split_once(',').unwrap().1);
        let args = |message| json!({"step": index, "source": "/a/net.py:5", "message": message});
        events.extend(messages.map(|message| own("oneDNN", 0, args(message))));
        events.extend([
            step([start, start + 40_000]),
            event(
                "cpu_op",
                "layoutbench line /a/net.py:7",
                [start, start + 1],
                json!({}),
            ),
            event(
                "cpu_op",
                "aten::to_mkldnn",
                [start + 2, start + 900],
                json!({}),
            ),
            event("cpu_op", operator, [start + 1000, start + 4000], json!({})),
            copy(64, [start + 1500, start + 3500]),
        ]);
    }
    trace(events)
}

#[test]
fn a_profile_joins_both_kinds_of_move_and_advises_in_python() {
    let engines: [Engine; 3] = [
        ("torch", &[1.0], &[1.0]),
        ("lb.copy", &[0.5], &[0.5]),
        BOTH[0],
    ];
    let replay = replayed(&profile("aten::contiguous", true), &engines);
    assert_eq!(
        (replay.layout_ms, replay.whole_ms),
        (Some(11.0), Some(20.0))
    );
    let advice = |remedy: &crate::record::Remedy| {
        let ([line], [place]) = (&remedy.lines[..], &remedy.places[..]) else {
            panic!("{remedy:?}");
        };
        format!(
            "{place} {} {}: {:.12}",
            remedy.saved_pass_ms.unwrap(),
            line.tool,
            line.code
        )
    };
    let expected = [
        "net.py:5 6 PyTorch: model = mode",
        "net.py:5 3 PyTorch: model = torc",
        "net.py:7 0.5 PyTorch: lb.copy(dst,",
    ];
    assert_eq!(Vec::from_iter(replay.remedies.iter().map(advice)), expected);

    let within_a_layer = replayed(&profile("aten::matmul", false), &engines);
    assert_eq!(savings(&within_a_layer), [""; 0]);
    let list = replayed("copy u8 8 a", &[engines[0], BOTH[0]]);
    assert!(list.remedies[0].lines[0].code.starts_with("lb.copy("));
}

#[test]
fn channels_last_is_not_advised_where_it_would_change_the_models_own_copies() {
    let of_images = profile("aten::contiguous", true)
        .replace("[64,8]", "[1,1,64,8]")
        .replace("[[8,1],[1,64]]", "[[1,1,8,1],[1,1,1,64]]");
    let replay = replayed(&of_images, &BOTH[..1]);
    assert_eq!(savings(&replay), ["Pack weights once: 6.0"]);
    assert!(
        replay
            .caveats
            .concat()
            .contains("`channels_last` would help is unknown")
    );
}

#[test]
fn noise_small_savings_and_unmeasured_kernels_give_no_remedy() {
    let noisy: [Engine; 2] = [
        ("mine", &[2.0, 3.0, 4.0], &[3.0]),
        ("layoutbench", &[1.5, 2.5, 3.5], &[3.0]),
    ];
    assert_eq!(
        savings(&replayed("copy u8 8 a", &noisy)),
        ["Use a faster kernel (at most): 2.9"]
    );

    let long_layers = model_log(3).replace(",5\n", ",500\n");
    assert_eq!(savings(&replayed(&long_layers, &BOTH)), [""; 0]);

    let replay = replayed(&model_log(3), &BOTH[..1]);
    assert!(!savings(&replay).concat().contains("faster kernel"));
    assert!(replay.caveats[0].contains("--engine onednn"));
}

#[test]
fn two_logs_are_compared_by_their_steady_passes() {
    let pair = |a: &str, b: &str| record_pair([&parsed(a).unwrap(), &parsed(b).unwrap()]);
    let eager = model_log(3);
    let layers: String = eager
        .split_inclusive('\n')
        .filter(|line| line.contains("convolution"))
        .collect();
    let packed = layers.replacen(",5\n", ",35\n", 1);
    let both = pair(&eager, &packed).unwrap();
    assert_eq!(
        (both.ms(), both.winner(), both.break_even()),
        ([24.0, 15.0], Winner::Side(1, 1.6), Some(4))
    );
    assert_eq!(
        (&*both.kinds[0].name, both.kinds[0].ms(), both.cases.len()),
        ("reorder", -9.0, 4)
    );

    let uneven = model_log(2) + &model_log(1).replace(",5\n", ",9\n");
    let close = pair(&eager, &uneven).unwrap();
    assert_eq!(
        (close.winner(), close.passes_needed()),
        (Winner::TooClose, 7)
    );
    let profile = profile("aten::clone", false);
    assert!(pair(&eager, &profile).is_err());
    assert_eq!(pair(&profile, &profile).unwrap().ms(), [20.0; 2]);
    assert_eq!(
        pair(&eager, &model_log(1)).unwrap().winner(),
        Winner::Unknown
    );
    assert!(
        pair(&eager, "copy u8 8 a")
            .unwrap_err()
            .to_string()
            .contains("holds no times")
    );
}

#[test]
fn copies_that_a_program_could_do_without_have_their_remedies() {
    let pass = |start: u64| {
        let list = json!({"Input type": ["TensorList"], "Input Dims": [[[99, 8], [1, 8]]], "Concrete Inputs": ["", "0"]});
        let within = |name, from| event("cpu_op", name, [start + from, start + 3000], json!({}));
        [
            step([start, start + 9000]),
            within("aten::constant_pad_nd", 0),
            within("aten::clone", 1),
            copy(8, [start + 2, start + 2002]),
            event("cpu_op", "aten::cat", [start + 3000, start + 9000], list),
        ]
    };
    let replay = replayed(&trace(pass(0)), &BOTH[..1]);
    assert_eq!(
        savings(&replay),
        ["Append in place: 3.0", "Skip pads that add nothing: 2.0"]
    );
}

#[test]
fn compiled_code_gets_no_all_clear() {
    let replay = replayed(&profile("Torch-Compiled Region: 0/0", false), &BOTH[..1]);
    assert!(replay.caveats.concat().contains("`torch.compile`"));
}
