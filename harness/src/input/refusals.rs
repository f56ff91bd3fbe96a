//! Files that users have and that hold no cases. Each is named, with how to get one that does.

use anyhow::{Error, anyhow, bail};

use super::format::{Confidence, Format};
use super::trace::{HOW_TO_PROFILE_ONNX, HOW_TO_TRACE_PYTORCH};

pub(super) static TORCH_TABLE: Format = Format {
    name: "table from PyTorch's profiler",
    recognize: |line, _| has_words(line, ["Name", "Self CPU", "# of Calls"]),
    read: |source| {
        bail!(
            "{} is a {}, which has no types or strides; save a trace instead:\n{HOW_TO_TRACE_PYTORCH}",
            source.name,
            TORCH_TABLE.name
        )
    },
};

pub(super) static ONEDNN_SUMMARY: Format = Format {
    name: "summary from oneDNN's verbose_converter",
    recognize: |line, _| has_words(line, ["ncalls", "time(ms)", "overall%"]),
    read: |source| {
        bail!(
            "{} is a {}, which has no layouts; give the log that it was made from:\n  \
             ONEDNN_VERBOSE=1 python model.py > verbose.log",
            source.name,
            ONEDNN_SUMMARY.name
        )
    },
};

fn has_words(line: &[u8], words: [&str; 3]) -> Option<Confidence> {
    let has = |word: &&str| memchr::memmem::find(line, word.as_bytes()).is_some();
    words.iter().all(has).then_some(Confidence::Possible)
}

/// Whether a file that starts so is an ONNX model: a protocol buffer whose first field is a
/// number, or ONNX Runtime's own form. No text starts with either.
pub(super) fn is_onnx_model(start: &[u8]) -> bool {
    start.first() == Some(&0x08) || start.get(4..8) == Some(b"ORTM")
}

pub(super) fn onnx_model() -> Error {
    anyhow!(
        "it is an ONNX model, which does not say what a runtime copies; have ONNX Runtime profile \
         it, and give the file that this names:\n{HOW_TO_PROFILE_ONNX}"
    )
}
