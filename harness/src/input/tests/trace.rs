use serde_json::{Value, json};

use super::*;

const ONE_COPY: &str = include_str!("traces/torch-trace.json");
const ONE_TRANSPOSE: &str = include_str!("traces/ort-profile.json");
const STEPS: &[u8] = include_bytes!("traces/steps.json.gz");

/// `calls x case` or the reason, with `?` if something is assumed and `>` for a lower bound.
fn sites(workload: &Workload) -> Vec<String> {
    let site = |site: &Site| match site.target {
        Target::Skipped(id) => workload.skipped.reasons[id].text.clone(),
        Target::Case(id) => {
            let entry = &workload.entries[id];
            let marks = [entry.assumed.map(|_| " ?"), entry.left_out.map(|_| " >")];
            let marks = String::from_iter(marks.into_iter().flatten());
            format!("{} x {}{marks}", site.cost.calls, entry.case)
        }
    };
    log(workload).sites.iter().map(site).collect()
}

fn log(workload: &Workload) -> &LogSummary {
    workload.log.as_ref().unwrap()
}

/// An event of PyTorch's, from `start` to `end` microseconds.
pub(crate) fn event(cat: &str, name: &str, [start, end]: [u64; 2], args: Value) -> Value {
    json!({"ph": "X", "cat": cat, "name": name, "pid": 1, "tid": 1, "ts": start, "dur": end - start, "args": args})
}

/// A `copy_` that transposes `rows` x 8 floats.
pub(crate) fn copy(rows: usize, times: [u64; 2]) -> Value {
    let args = json!({
        "External id": times[0] + 1,
        "Input type": ["float", "float"],
        "Input Dims": [[rows, 8], [rows, 8]],
        "Input Strides": [[8, 1], [1, rows]],
    });
    event("cpu_op", "aten::copy_", times, args)
}

pub(crate) fn step(times: [u64; 2]) -> Value {
    event("user_annotation", "ProfilerStep#1", times, json!({}))
}

pub(crate) fn trace(events: impl IntoIterator<Item = Value>) -> String {
    json!({"traceEvents": Vec::from_iter(events)}).to_string()
}

fn node(operator: &str, us: u64, inputs: &[&[usize]], output: &[usize]) -> Value {
    let args = json!({
        "op_name": operator,
        "input_type_shape": Vec::from_iter(inputs.iter().map(|dims| json!({"float": dims}))),
        "output_type_shape": [{"float": output}],
    });
    json!([event("Node", "node_kernel_time", [0, us], args)])
}

#[test]
fn one_event_gives_its_case_and_its_time() {
    for (text, case, ms) in [
        (ONE_COPY, "1 x reorder f32 2x40x56x48 adbc abcd", 0.32),
        (ONE_TRANSPOSE, "1 x reorder u8 1x108x192x3 abcd adbc", 0.57),
    ] {
        let workload = parsed(text).unwrap();
        assert_eq!(
            (sites(&workload), workload.logged_ms()),
            (vec![case.to_owned()], ms)
        );
    }
}

#[test]
fn every_operator_of_pytorch_is_a_case_or_is_listed() {
    let workload = parsed(include_bytes!("traces/operators.json.gz")).unwrap();
    let expected = [
        "2 x reorder f32 2x8x6x10x1 abcde strides:960x120x20x2x1 ?",
        "the trace leaves out the shapes of so many inputs (cat)",
        "1 x reorder f32 2x8x6x10 abcd strides:728x91x13x1 >",
        "1 x reorder f32 2x8x6x10 abcd strides:576x72x12x1 >",
        "1 x convert f32 f16 2x8x6x10 abcd abcd",
        "1 x copy f16 2x8x1x10 strides:480x60x10x1",
        "1 x copy f16 2x8x5x10 strides:480x60x10x1",
        "1 x convert f32 f32 2x8x6x10 abcd abcd flip=bd",
        "1 x reorder f32 2x3x6x10 strides:480x60x10x1 abcd ?",
        "1 x reorder f32 2x8x3x10 strides:480x60x10x1 abcd ?",
        "1 x reorder f32 2x3x6x10 strides:480x60x10x1 abcd ?",
        "1 x reorder f32 2x2x2x2x6x10 abcdef abecfd",
        "1 x reorder f32 2x8x3x2x5x2 abcdef abdfce",
        "1 x reorder f32 2x2x4x6x10 abcde acbde",
        "no case expresses it (im2col)",
        "the trace hides oneDNN's layout (to_mkldnn)",
    ];
    assert_eq!(sites(&workload), expected);
}

#[test]
fn steps_are_passes_and_stacks_are_sources() {
    let workload = parsed(STEPS).unwrap();
    assert_eq!(workload.passes().unwrap().count, 3);
    let origin = |site: &Site| {
        let sites::Origin {
            source,
            operator,
            purpose,
        } = &site.origin;
        format!("{} {operator} {purpose:?}", source.as_deref().unwrap())
    };
    let expected = [
        "record.py:27 to Explicit",
        "record.py:28 cat Append",
        "record.py:28 cat Other",
        "record.py:29 repeat_interleave RepeatedHeads",
        "record.py:30 pad EmptyPad",
        "record.py:31 contiguous Explicit",
        "record.py:32 clone Explicit",
        "record.py:26 in step copy_ Explicit",
    ];
    assert_eq!(
        Vec::from_iter(log(&workload).sites.iter().map(origin)),
        expected
    );
    let cat = &workload.entries[1];
    assert_eq!(
        (
            &*cat.case.to_string(),
            cat.calls,
            cat.steady.calls,
            cat.assumed
        ),
        (
            "reorder bf16 1x4x64x16 abcd strides:4160x1040x16x1",
            Some(3),
            1,
            Some("the type")
        )
    );
}

#[test]
fn the_order_and_the_spacing_of_events_change_nothing() {
    let mut text = String::new();
    io::Read::read_to_string(&mut flate2::read::GzDecoder::new(STEPS), &mut text).unwrap();
    let mut reversed: Value = serde_json::from_str(&text).unwrap();
    reversed["traceEvents"].as_array_mut().unwrap().reverse();
    let reading = |text: &str| {
        let workload = parsed(text).unwrap();
        (
            sites(&workload),
            workload.passes(),
            log(&workload).layout_ms(),
        )
    };
    assert_eq!(reading(&reversed.to_string()), reading(&text));

    let cut_off = parsed(&text[..text.find("python_function").unwrap()]).unwrap();
    assert_eq!(sites(&cut_off), reading(&text).0);
    assert!(cut_off.warnings[0].contains("cut off"));
}

#[test]
fn nested_moves_count_once() {
    let list = json!({"Input type": ["TensorList"], "Input Dims": [[[4, 8]]], "Input Strides": [[[1, 4]]], "Concrete Inputs": ["", "0"]});
    let workload = parsed(trace([
        event("cpu_op", "aten::cat", [0, 1000], list),
        event("cpu_op", "aten::contiguous", [100, 400], json!({})),
        copy(2, [150, 400]),
        copy(4, [500, 900]),
    ]))
    .unwrap();
    assert_eq!(
        sites(&workload),
        ["1 x reorder f32 2x8 ba ab", "1 x reorder f32 4x8 ba ab"]
    );
    assert_eq!(
        Vec::from_iter(log(&workload).sites.iter().map(|site| site.cost.ms)),
        [0.25, 0.75]
    );
}

#[test]
fn a_gpus_copies_are_listed_with_its_time() {
    let on_device = |cat, name, times, id| event(cat, name, times, json!({"External id": id}));
    let workload = parsed(trace([
        copy(2, [0, 10]),
        copy(4, [20, 30]),
        copy(8, [40, 50]),
        on_device(
            "gpu_memcpy",
            "Memcpy HtoD (Pageable -> Device)",
            [100, 600],
            1,
        ),
        on_device("kernel", "elementwise_kernel", [600, 850], 21),
        on_device(
            "gpu_memcpy",
            "Memcpy DtoH (Device -> Pinned)",
            [900, 2900],
            77,
        ),
        on_device("kernel", "sgemm", [3000, 9000], 78),
    ]))
    .unwrap();
    assert_eq!(cases(&workload), ["1 x reorder f32 8x8 ba ab"]);
    assert_skipped(
        &workload,
        &[(1, "GPU"), (1, "GPU"), (1, "not measured (Memcpy DtoH)")],
    );
    assert_eq!(workload.skipped.logged_ms(), 2.75);
}

#[test]
fn a_move_costs_its_calls_times_its_median_even_as_its_shape_changes() {
    let pass = |index: u64| {
        let start = 10_000 * index;
        let stall = if index == 2 { 4000 } else { 0 };
        [
            step([start, start + 1000 + stall]),
            copy(100 + index as usize, [start, start + 500]),
            copy(2, [start + 500, start + 750 + stall]),
        ]
    };
    let unfinished = step([90_000, 90_001]);
    let workload = parsed(trace((0..5).flat_map(pass).chain([unfinished]))).unwrap();
    let log = log(&workload);
    assert_eq!(
        (log.passes.unwrap().count, log.whole_ms, log.layout_ms()),
        (5, 1.0, 0.75)
    );
    assert_eq!(
        log.stalled.map(|stalled| (stalled.calls, stalled.ms)),
        Some((1, 4.0))
    );
}

#[test]
fn onnx_runtimes_nodes_are_cases_with_their_names() {
    let workload = parsed(include_bytes!("traces/onnx-runtime.json.gz")).unwrap();
    assert_eq!(workload.passes().unwrap().count, 3);
    let expected = [
        "1 x reorder u8 1x7x7x24 abcd adbc ?",
        "1 x convert u8 f32 1x24x7x7 abcd abcd",
        "1 x reorder f32 1x24x7x7 abcd aBcd16b",
        "1 x reorder f32 1x24x7x7 aBcd16b abcd",
        "1 x copy f32 1x8x7x7 abcd",
        "1 x copy f32 1x16x7x7 abcd",
        "1 x copy f32 1x16x7x7 abcd",
        "1 x copy f32 1x8x7x7 abcd",
        "1 x reorder f32 1x24x7x7 abcd abdc ?",
        "1 x copy f32 1x3x7x7 abcd ?",
        "1 x reorder f32 1x3x7x7 abcd strides:189x63x9x1 >",
        "1 x reorder f32 1x3x7x5 strides:189x63x9x1 abcd ?",
    ];
    assert_eq!(sites(&workload), expected);
    assert_eq!(
        log(&workload).sites[0].origin.source.as_deref(),
        Some("/Transpose")
    );
}

#[test]
fn what_a_profile_leaves_out_is_inferred_and_marked() {
    for (profile, expected) in [
        (
            node("Transpose", 9, &[&[2, 5, 5]], &[2, 5, 5]),
            "1 x reorder f32 2x5x5 abc acb ?",
        ),
        (
            node("Transpose", 9, &[&[2, 3, 5, 5]], &[2, 5, 5, 3]),
            "1 x reorder f32 2x3x5x5 abcd acdb ?",
        ),
        (
            node("ReorderInput", 9, &[&[1, 20, 5, 5]], &[1, 24, 5, 5]),
            "1 x reorder f32 1x20x5x5 abcd aBcd8b",
        ),
        (
            node("ReorderOutput", 9, &[&[1, 32, 5, 6]], &[1, 5, 6, 32]),
            "1 x reorder f32 1x32x5x6 aBcd16b acdb ?",
        ),
        (
            node("Tile", 9, &[&[2, 3]], &[2, 6]),
            "1 x reorder f32 2x3x2 strides:3x1x0 acb",
        ),
        (
            node("Expand", 9, &[&[3]], &[2, 3]),
            "1 x reorder f32 2x3 strides:0x1 ab",
        ),
        (
            node("Squeeze", 90, &[&[1, 99_000]], &[99_000]),
            "1 x copy f32 99000 a ?",
        ),
        (
            node("Squeeze", 2, &[&[1, 99_000]], &[99_000]),
            "too quick for a copy, so it shared its input's memory (Squeeze)",
        ),
    ] {
        assert_eq!(sites(&parsed(profile.to_string()).unwrap()), [expected]);
    }
    let on_gpu = parsed(ONE_TRANSPOSE.replace("CPUExec", "CUDAExec")).unwrap();
    assert_skipped(&on_gpu, &[(2, "GPU")]);
}

#[test]
fn files_that_hold_no_cases_are_named_with_what_to_type() {
    let without_shapes = trace([event("cpu_op", "aten::copy_", [0, 1], json!({}))]);
    let other = trace([event("v8", "compile", [0, 1], json!({}))]);
    for (bytes, named, remedy) in [
        (
            without_shapes.as_bytes(),
            "without shapes",
            "record_shapes=True",
        ),
        (
            other.as_bytes(),
            "Chrome trace",
            "PyTorch or of ONNX Runtime",
        ),
        (
            include_bytes!("torch-table.txt"),
            "table from PyTorch's profiler",
            "export_chrome_trace",
        ),
        (
            include_bytes!("breakdown.txt"),
            "verbose_converter",
            "ONEDNN_VERBOSE=1",
        ),
        (
            b"\x08\x0a\x12\x07pytorch\0",
            "ONNX model",
            "enable_profiling = True",
        ),
    ] {
        let message = refusal(bytes);
        assert!(
            message.contains(named) && message.contains(remedy),
            "{message}"
        );
    }
}

#[test]
fn a_tpus_allocations_become_zero_pads() {
    let workload = parsed(include_str!("tpu-oom.txt")).unwrap();
    assert_eq!(
        cases(&workload),
        ["zero-pad bf16 512x1x256x128 cdBA2b128a2b"]
    );
    assert!(
        workload
            .note
            .unwrap()
            .contains("128 MiB, of which 96 MiB are padding")
    );
}
