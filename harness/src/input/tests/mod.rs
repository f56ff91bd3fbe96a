//! The readers, on small files of every kind and on damaged copies of them.

mod batch;
mod hlo;
mod log;
pub(crate) mod trace;

pub(crate) use log::model_log;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::*;

const LIST: &str = "# é\nreorder f32 [1, 3, 8, 8] nchw {1,3,2,0:T(8,128)(2,1)}\n\
    zero-pad s8 1x{1..3}x4x4 b_fs_yx_fsv16\ncopy u8 2x3 strides:8x2 # a view\n";
const BATCH: &str = "--reset --sdt=f32,s8 --ddt=,s8 # both\n--dtag=axb, \\\n aBx8b \
    --attr-scales=,src:common:2\n2x16x3_n\"a\" --strides=:9x2 2x3 --zeropad --tag=Ab4a 3x3\n";
const LOG: &str = include_str!("generations.log");
const MODULE: &str = include_str!("module.hlo");
const TRACE: &str = include_str!("traces/torch-trace.json");
const PROFILE: &str = include_str!("traces/ort-profile.json");
const MOVES: &str = include_str!("moves.hlo");

pub(crate) fn parsed(bytes: impl AsRef<[u8]>) -> Result<Workload> {
    format::read(Path::new("file"), Lines::new(bytes.as_ref())?)
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    format!("{:#}", parsed(bytes).expect_err("it is refused"))
}

/// `case`, or `calls x case` where the file says.
fn cases(workload: &Workload) -> Vec<String> {
    let case = |entry: &Entry| match entry.calls {
        Some(calls) => format!("{calls} x {}", entry.case),
        None => entry.case.to_string(),
    };
    workload.entries.iter().map(case).collect()
}

#[track_caller]
fn assert_skipped(workload: &Workload, expected: &[(u64, &str)]) {
    let skipped: Vec<_> = workload.skipped.lines().collect();
    assert_eq!(skipped.len(), expected.len(), "{skipped:#?}");
    for (got, &(line, reason)) in skipped.iter().zip(expected) {
        assert!(got.line == line && got.reason.contains(reason), "{got:?}");
    }
}

fn gzipped(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    io::Write::write_all(&mut encoder, text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_change_of_encoding_is_named_with_its_line() {
    let line = format!("{}\r\n", LOG.lines().nth(1).unwrap());
    let wide: Vec<u8> = line.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, said) in [
        (
            [line.as_bytes(), line.as_bytes(), &wide].concat(),
            "UTF-8 to UTF-16 at line 3",
        ),
        (
            [b"\xff\xfe", &wide[..], line.as_bytes()].concat(),
            "UTF-16 to UTF-8 at line 2",
        ),
    ] {
        assert!(refusal(bytes).contains(said), "{said}");
    }
    let other_output =
        "═".repeat(80) + "\n正在加载模型权重请稍候然后开始推理测试并记录每一层的耗时\n\0\0\0\n";
    assert_eq!(
        parsed(format!("{line}{other_output}{line}"))
            .unwrap()
            .entries[0]
            .calls,
        Some(2)
    );
    assert!(refusal(&gzipped(LOG)[..200]).contains("cannot read file"));
}

#[test]
fn encodings_and_line_ends_change_nothing() {
    for text in [LIST, BATCH, LOG, MODULE, TRACE, PROFILE] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect();
        let reading = |workload: Workload| {
            let skipped: Vec<_> = workload.skipped.lines().collect();
            (workload.format, cases(&workload), skipped)
        };
        let clean = reading(parsed(text).unwrap());
        for saved in [
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
            windows.clone().into_bytes(),
            text.replace('\n', "\r").into_bytes(),
            text.replace("f32", "\x1b[01;31mf32\x1b[m").into_bytes(),
            gzipped(&text[..text.len() / 2])
                .into_iter()
                .chain(gzipped(&text[text.len() / 2..]))
                .collect(),
            text.trim_end().replace('\n', " \t\n").into_bytes(),
        ] {
            assert_eq!(reading(parsed(saved).unwrap()), clean);
        }
    }
}

#[test]
fn the_format_is_told_from_the_content() {
    let line = LOG.lines().nth(1).unwrap();
    for (text, format) in [
        (format!("# from {line}\ncopy f32 4 a"), &super::list::FORMAT),
        (format!("#12 0.53 {line}"), &super::onednn::FORMAT),
        (
            format!("copy of the weights\n-- HloModule\n{line}"),
            &super::onednn::FORMAT,
        ),
        ("# shapes\n2x3x4\n".to_owned(), &super::benchdnn::FORMAT),
        (
            "./benchdnn --reorder --dtag=ba 2x3".to_owned(),
            &super::benchdnn::FORMAT,
        ),
        (
            format!("Here it is:\n```\n{MODULE}```\nThanks"),
            &super::hlo::FORMAT,
        ),
        (
            "ENTRY e { a = f32[2] parameter(0) ROOT b = f32[2] copy(a) }".to_owned(),
            &super::hlo::FORMAT,
        ),
    ] {
        let workload = parsed(&text).unwrap();
        assert!(
            workload.format == format.name && !workload.entries.is_empty(),
            "{text}"
        );
    }
}

#[test]
fn a_line_that_a_list_repeats_counts_as_that_many_calls() {
    let list = parsed("copy u8 8 a\ncopy u8 9 a\ncopy uint8 8 a").unwrap();
    assert_eq!(cases(&list), ["2 x copy u8 8 a", "1 x copy u8 9 a"]);
    assert_eq!(cases(&parsed("copy u8 8 a").unwrap()), ["copy u8 8 a"]);
}

#[test]
fn files_without_cases_are_refused_with_the_cause() {
    assert!(refusal("").contains("file is empty"));
    assert!(refusal("# nothing\n\n").contains("holds no case"));
    assert!(refusal(b"c\0o\0p\0y\0").contains("UTF-16 without"));
    assert!(refusal("module @jit_f {").contains("StableHLO"));
    assert!(refusal("copy f32 4 a\n\ncopy f32 4 ab").starts_with("file:3: bad layout `ab`"));
    let endless = format::read(
        Path::new("file"),
        Lines::new(io::Read::chain(&b"copy f32 4 a\n"[..], io::repeat(b'#'))).unwrap(),
    );
    assert!(format!("{:#}", endless.unwrap_err()).contains("16 MiB"));
}

/// Cuts, repeats and splices pieces of the samples, and of tokens that stress their parsers.
fn damaged() -> impl Strategy<Value = Vec<u8>> {
    let tokens = "( ) { } [ ] , : x \" \\ \n * 0 1 9 é % = # 18446744073709551615 /* // ROOT f32[] tuple copy -1 _";
    let tokens: Vec<_> = tokens.split(' ').collect();
    let edit = (
        any::<Index>(),
        any::<Index>(),
        0..12usize,
        proptest::sample::select(tokens),
        0..5,
    );
    let sample = proptest::sample::select(vec![LIST, BATCH, LOG, MODULE, MOVES, TRACE, PROFILE]);
    (sample, vec(edit, 1..4)).prop_map(|(sample, edits)| {
        let mut bytes = sample.as_bytes().to_vec();
        for (at, from, length, token, kind) in edits {
            let at = at.index(bytes.len() + 1);
            let piece = sample.bytes().skip(from.index(sample.len())).take(length);
            let end = bytes.len().min(at + length);
            match kind {
                0 => drop(bytes.splice(at..end, piece)),
                1 => drop(bytes.splice(at..at, token.bytes())),
                2 => drop(bytes.splice(at..end.min(at + 1), token.bytes())),
                3 => drop(bytes.drain(at..end)),
                _ => bytes.truncate(at),
            }
        }
        bytes
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        cases: ProptestConfig::default().cases.max(3000),
        ..ProptestConfig::default()
    })]

    #[test]
    fn damaged_files_give_canonical_cases_or_an_error(bytes in damaged()) {
        match parsed(&bytes) {
            Ok(workload) => for case in workload.cases() {
                prop_assert_eq!(&case.to_string().parse::<Case>().unwrap(), case);
            },
            Err(error) => prop_assert!(error.to_string().contains("file")),
        }
    }
}
