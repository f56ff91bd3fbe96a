use super::*;
use crate::input::tests::{model_log, parsed};
use crate::record::{Cache, Key, Limit, Timing};

/// Replays a log in which every case takes an engine these milliseconds, warm and fresh, and the
/// limit 1 ms.
fn replayed(log: &str, engines: &[(&str, &[f64], &[f64])]) -> Replay {
    let workload = parsed(log).unwrap();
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
                    ..Key::default()
                };
                let limit = Limit {
                    method: String::new(),
                    timing: timing(&[1.0]),
                };
                rows.push(Row::measured(key, case.bytes(), timing(ms), Some(limit)));
            }
        }
    }
    record(&workload, &cases, &rows)
}

fn savings(replay: &Replay) -> Vec<(&str, f64)> {
    let remedies = replay.remedies.iter();
    remedies
        .map(|remedy| (&*remedy.title, remedy.saved_ms.round()))
        .collect()
}

#[test]
fn savings_are_counted_calls_times_measured_differences() {
    let engines = [
        ("layoutbench", &[2.0][..], &[3.0][..]),
        ("onednn", &[5.0], &[15.0]),
    ];
    let replay = replayed(&model_log(3), &engines);
    let calls: Vec<_> = replay.cases.iter().map(|case| case.calls).collect();
    assert_eq!(calls, [9, 9, 6, 3]);
    let expected = [
        ("Reuse the destination (at most)", 27.0 * 10.0),
        ("Use a faster kernel", 27.0 * 3.0),
        ("Keep one layout between layers", 16.0 * 5.0),
        ("Pack weights once", 6.0 * 5.0),
    ];
    assert_eq!(savings(&replay), expected);

    let slower_machine = model_log(3).replace(",1\n", ",900\n");
    assert_eq!(
        replayed(&slower_machine, &engines).remedies,
        replay.remedies
    );
}

#[test]
fn noise_is_no_saving_and_one_pass_has_to_pack() {
    let replay = replayed(
        &model_log(1),
        &[("layoutbench", &[2.0, 3.0, 4.0], &[3.0, 4.0, 5.0])],
    );
    let expected = [
        ("Use a faster kernel (at most)", 9.0 * 2.0),
        ("Keep one layout between layers", 4.0 * 3.0),
        ("Pack weights once", 0.0),
    ];
    assert_eq!(savings(&replay), expected);
    assert!(replay.remedies[0].detail.contains("--engine onednn"));
    assert!(replay.remedies[2].detail.contains("would save 9.00 ms"));
}
