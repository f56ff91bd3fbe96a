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
        "1 x reorder s8 32x32x3x3 abcd ABcd4b16a4b",
        "1 x convert f32 f32 8x8 ab ba scale=1",
        "1 x convert f32 bf16 8x8 ab ab",
    ];
    assert_eq!(cases(&log), expected);
    let first = log.entries[0].logged.unwrap();
    assert_eq!(
        [first.min_ms, first.median_ms, first.max_ms],
        [0.25, 0.5, 1.0]
    );
    assert_eq!((log.logged_ms(), log.skipped_share()), (7.0, None));
    let summary = log.log.as_ref().unwrap();
    assert_eq!((summary.threads, summary.total_ms), (Some(12), 20.0));
    assert_skipped(
        &log,
        &[
            (13, "hides the layout"),
            (14, "strides are not given"),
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
fn attributes_of_every_generation_become_conversions() {
    for (attributes, options, left_out) in [
        (
            "attr-scales:dst:0:f32 attr-zero-points:dst:0:s32 ",
            " scale=1 shift=1",
            None,
        ),
        (
            "attr-scratchpad:user attr-scales:src0:1+dst:2",
            " scale=64x32",
            None,
        ),
        (
            "attr-scales:src0:3:f16:16x1 attr-zero-points:src0:3:s4:1x8",
            " scale=4x32 shift=64x4",
            None,
        ),
        ("attr-scales:src0:3:f32:5x1", " scale=13x32 group=5x1", None),
        ("attr-scales:src0:3:f32:128x128", " scale=1", None),
        (
            "attr-scales:src0:3:f32:48x128 attr-zero-points:src0:3:s4:24x8",
            " scale=3x1 shift=3x4 group=24x8",
            None,
        ),
        ("attr-scales:src0:0:f32:host_scalar", " scale=1", None),
        (
            "attr-oscale:2 attr-post-ops:sum:0.5 ",
            " scale=1x32",
            Some("a sum post-op"),
        ),
        (
            "attr-oscale:0:0,5 attr-zero-points:src:0:3 ",
            " scale=1 shift=1",
            None,
        ),
        (
            "oscale:1;zero_points:'src:3_dst:2';post_ops:'sum;';",
            " scale=64x1 shift=1",
            Some("a sum post-op"),
        ),
    ] {
        let line = reorder("ab", "ba", "64x32")
            .replace("dst:f32", "dst:s8")
            .replace(",,,", &format!(",{attributes},,"));
        let log = parsed(line).unwrap();
        assert_eq!(
            cases(&log),
            [format!("1 x convert f32 s8 64x32 ab ba{options}")]
        );
        assert_eq!(log.entries[0].left_out, left_out);
    }
    for (attributes, reason) in [
        ("attr-post-ops:eltwise_relu", "eltwise_relu"),
        (
            "attr-scales:dst:3:e8m0:1x32:dynamic_mx",
            "computed from the data",
        ),
        ("attr-scales:src0:3:f32:0x1", "groups of 0"),
        ("attr-rounding-mode:dst:stochastic", "rounding-mode"),
    ] {
        let log = parsed(reorder("ab", "ba", "64x32").replace(",,,", &format!(",{attributes},,")))
            .unwrap();
        assert_skipped(&log, &[(1, reason)]);
        assert_eq!(log.skipped_share(), Some(1.0));
    }
    let left_out = |flags: &str| {
        parsed(reorder("ab", "ba", "8x8").replace(flags, &flags.replace("f0", "f8:zpm1")))
            .unwrap()
            .entries[0]
            .left_out
    };
    assert_eq!(
        [left_out("ba::f0"), left_out("ab::f0")],
        [Some("compensation sums"), None]
    );
}

#[test]
fn emoji_are_read_as_what_they_replaced() {
    let line = reorder("abcd", "acdb", "2x3x4x5").replace("f32::", "f32:a:");
    let pasted = line.replace(":abcd:", "🔡").replace(":a:", "🅰\u{fe0f}");
    assert_eq!(
        cases(&parsed(pasted).unwrap()),
        ["1 x reorder f32 2x3x4x5 abcd acdb"]
    );
}

#[test]
fn wrapped_lines_are_joined_at_any_width() {
    let clean = model_log(2).replace(",1\n", ",1.25\n");
    let reading = |text: &str| {
        let log = parsed(text).unwrap();
        (cases(&log), log.skipped.count(), log.log.unwrap().total_ms)
    };
    assert_eq!(reading(&clean.replace(' ', "\n> ")), reading(&clean));
    // Narrower than any line, so that the first already shows the width.
    for width in 40..100 {
        let pieces = clean.lines().flat_map(|line| line.as_bytes().chunks(width));
        let wrapped: String = pieces
            .map(|piece| format!("{}\n", str::from_utf8(piece).unwrap()))
            .collect();
        assert_eq!(reading(&wrapped), reading(&clean), "{width}");
    }
    let cut = reorder("ab", "ba", "64x32").replace("2,1\n", "\nepoch 1, 5\n");
    assert_skipped(&parsed(cut).unwrap(), &[(1, "cut off")]);
}

#[test]
fn a_time_that_other_output_ran_into_is_unknown() {
    let line = reorder("ab", "ba", "64x32");
    let read =
        |end: &str| parsed(line.clone() + &line.replace(",1\n", &format!(",{end}\n"))).unwrap();
    for glued in [
        "0.082026-03-04 step 2",
        "2026-03-04 step 3",
        "0.0810:11:12",
        "0.5100%|",
        "0.53/10",
        "12 images",
        "0.1234567890 bytes",
    ] {
        let log = read(glued);
        assert_skipped(&log, &[(2, "damaged")]);
        assert!(
            log.skipped_share().is_none() && log.skipped_summary().unwrap().contains("unknown")
        );
    }
    for intact in [
        "2.0step 2",
        "2 |",
        "2\\n\",\"stream\":\"stdout\"}",
        "2.0 ms",
    ] {
        assert_eq!(read(intact).logged_ms(), 3.0, "{intact}");
    }
    let layer = model_log(1).lines().nth(2).unwrap()[..100].to_owned();
    assert_eq!(parsed(line + &layer).unwrap().skipped_share(), Some(0.0));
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
            .map(|e| (e.steady.calls, e.round_trips, e.packs_weights));
        (marks.collect::<Vec<_>>(), log.passes().unwrap().count)
    };
    let expected = vec![(3, 8, false), (2, 0, true), (3, 8, false), (1, 0, true)];
    assert_eq!(marks(&model_log(3)), (expected, 3));

    let training = model_log(3).replace("forward_inference", "backward_weights");
    assert!(marks(&training).0.iter().all(|(.., packs)| !packs));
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

#[test]
fn an_engine_with_an_index_is_still_the_cpu() {
    let on = |engine| parsed(reorder("ab", "ba", "4x8").replace(",cpu,", engine)).unwrap();
    assert_eq!(cases(&on(",cpu:0,")), ["1 x reorder f32 4x8 ab ba"]);
    assert_skipped(&on(",cpu:02gpu:1,"), &[(1, "GPU")]);
}

#[test]
fn a_log_in_which_no_layer_ran_has_no_passes() {
    let log = parsed(include_str!("load-only.log")).unwrap();
    assert_eq!((log.passes(), log.entries.len()), (None, 5));
}

#[test]
fn micro_kernels_and_run_time_dims_count() {
    let log = parsed(include_str!("micro-kernel.log")).unwrap();
    assert_eq!(cases(&log), ["1 x reorder f32 40x90 ab ba"]);
    assert_skipped(&log, &[(1, "hides the layout")]);
    assert_eq!(log.log.unwrap().layout_ms(), 10.0);
}

#[test]
fn any_kernel_but_the_reference_loop_is_tuned() {
    for (kernel, is_tuned) in [
        ("brgemm_matmul_copy_reorder_t", true),
        ("acl", true),
        ("simple:any", false),
        ("ref:any", false),
    ] {
        let log = parsed(reorder("ab", "ba", "4x8").replace("jit:uni", kernel)).unwrap();
        assert_eq!(log.entries[0].was_tuned, is_tuned, "{kernel}");
    }
}
