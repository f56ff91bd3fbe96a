use super::*;

fn reorder(from: &str, to: &str, dims: &str) -> String {
    format!(
        "onednn_verbose,v1,primitive,exec,cpu,reorder,jit:uni,undef,\
         src:f32::blocked:{from}::f0 dst:f32::blocked:{to}::f0,,,{dims},1\n"
    )
}

/// Passes through three convolutions, two of them alike, with every layout change around each.
pub(crate) fn model_log(passes: usize) -> String {
    let layer = |tag: &str, dims: &str, problem: &str| {
        let convolution = format!(
            "onednn_verbose,v1,primitive,exec,cpu,convolution,jit:avx2,forward_inference,\
             src:f32:a:blocked:aBcd8b::f0 wei:f32:a:blocked:{tag}::f0 bia:undef::undef::: \
             dst:f32:a:blocked:aBcd8b::f0,,alg:convolution_direct,{problem},5\n"
        );
        reorder("abcd", "aBcd8b", "1x16x4x4")
            + &reorder(&"abcde"[..dims.split('x').count()], tag, dims)
            + &convolution
            + &reorder("aBcd8b", "abcd", "1x16x4x4")
    };
    let spatial = "ih4oh4kh3sh1dh0ph1_iw4ow4kw3sw1dw0pw1";
    let dense = layer("ABcd8b8a", "16x16x3x3", &format!("mb1_ic16oc16_{spatial}"));
    let depthwise = layer(
        "Abcde8a",
        "16x1x1x3x3",
        &format!("g16mb1_ic16oc16_{spatial}"),
    );
    (dense.repeat(2) + &depthwise).repeat(passes)
}

#[test]
fn every_generation_is_read_as_pasted() {
    let log = parsed(LOG).unwrap();
    let expected = [
        "3 x reorder f32 2x24x9x9 acdb aBcd16b",
        "1 x copy u8 4096 a",
        "1 x reorder s8 4x6 strides:20x2 ba",
    ];
    assert_eq!(cases(&log), expected);
    let first = log.entries[0].logged.unwrap();
    assert_eq!(
        [first.min_ms, first.median_ms, first.max_ms],
        [0.25, 0.5, 1.0]
    );
    assert_eq!((log.logged_ms(), log.skipped_share()), (5.0, Some(0.5)));
    let summary = log.log.as_ref().unwrap();
    assert_eq!((summary.threads, summary.total_ms), (Some(12), 20.0));
    assert_skipped(
        &log,
        &[
            (12, "compensation"),
            (13, "hides the layout"),
            (14, "strides are not given"),
            (15, "attr-oscale"),
            (16, "f32 to bf16"),
            (17, "u2"),
            (18, "GPU"),
            (19, "cut off"),
        ],
    );
}

#[test]
fn a_line_cut_anywhere_before_its_time_is_listed() {
    let line = reorder("ab", "ba", "64x32");
    for end in "onednn_verbose,".len()..=line.rfind(',').unwrap() + 1 {
        let log = parsed(format!("{line}{}", &line[..end])).unwrap();
        assert_eq!(cases(&log), ["1 x reorder f32 64x32 ab ba"]);
        assert_skipped(&log, &[(2, "cut off")]);
    }
}

#[test]
fn messages_that_share_a_line_all_count() {
    let line = reorder("ab", "ba", "64x32");
    let log = parsed(format!("\x1b[32m{}\x1b[0m{line}", line.trim_end())).unwrap();
    assert_eq!(log.logged_ms(), 2.0);
}

#[test]
fn weights_and_flips_are_matched_to_the_layers() {
    let marks = |text: &str| {
        let log = parsed(text).unwrap();
        let marks = log
            .entries
            .iter()
            .map(|e| (e.calls.unwrap(), e.round_trips, e.weight_tensors));
        (marks.collect::<Vec<_>>(), log.log.unwrap().passes)
    };
    let expected = vec![(9, 8, None), (6, 0, Some(2)), (9, 8, None), (3, 0, Some(1))];
    assert_eq!(marks(&model_log(3)), (expected, Some(3)));

    let training = model_log(3).replacen("forward_inference", "backward_weights", 1);
    assert!(
        marks(&training)
            .0
            .iter()
            .all(|(.., weights)| weights.is_none())
    );
}

#[test]
fn the_median_of_many_calls_is_sampled_from_all_of_them() {
    let line = reorder("ab", "ba", "2x2");
    let timed = |ms| line.replace(",1\n", &format!(",{ms}\n"));
    let log = parsed((0..10_000).map(timed).collect::<String>()).unwrap();
    let logged = log.entries[0].logged.unwrap();
    assert_eq!(
        (logged.min_ms, logged.max_ms, logged.total_ms),
        (0.0, 9999.0, 49_995_000.0)
    );
    assert!((4500.0..5500.0).contains(&logged.median_ms), "{logged:?}");
}
