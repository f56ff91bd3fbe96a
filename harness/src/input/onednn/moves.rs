//! The case that a logged reorder stands for, or the reason that there is none.

use anyhow::{Context, Result, bail, ensure};
use layoutbench_layouts::{DType, Descriptor, parse_dims};

use super::line::Call;
use crate::cases::{Case, Op};
use crate::input::attributes::{self, Attributes};
use crate::input::tally::Move;

pub(super) fn read(call: &Call) -> Result<Move> {
    ensure!(
        !call.engine.contains("gpu"),
        attributes::on_gpu(call.engine)
    );
    let memories = call.memories.split_whitespace().map(Memory::parse);
    let memories: Vec<_> = memories.collect::<Option<_>>().context(DAMAGED)?;
    let (src, dst) = match (call.primitive, &memories[..]) {
        ("reorder", [src, dst]) => (src, dst),
        ("zero_pad", [data]) => (data, data),
        ("transform", _) => bail!("the log hides the layout that a micro-kernel packs into"),
        _ => bail!(DAMAGED),
    };
    let dims = parse_dims(call.problem)?;
    if call.primitive == "zero_pad" {
        return Ok(Case::on(Op::ZeroPad, dst.descriptor(&dims)?)?.into());
    }
    let mut attributes = Attributes::default();
    attributes.add_list(call.attributes)?;
    // A source's sums are not read, so only a destination's cost anything.
    if dst.has_flags {
        attributes.add_compensation();
    }
    attributes.apply(src.descriptor(&dims)?, dst.descriptor(&dims)?)
}

/// Whether oneDNN, in a log or as an engine, ran a general loop for lack of a tuned path.
/// `simple:any` is the reference loop of reorders. In older releases it also names the direct copy
/// of the four types below. `simple_nchw:any` is the pooling written for that layout.
pub(crate) fn is_onednn_fallback(case: &Case, implementation: &str) -> bool {
    use DType::{F32, S8, S32, U8};
    let is_direct_copy = case.op == Op::Copy
        && !case.dst.has_gaps()
        && matches!(case.dst.dtype(), F32 | S32 | S8 | U8);
    implementation.starts_with("ref")
        || (implementation.starts_with("simple") && !is_direct_copy && !case.op.has_window())
}

const DAMAGED: &str = "the line is damaged: its memory descriptors cannot be read";

/// A memory descriptor as logged: `in:f32_nChw8c`, `src_f32:p:blocked:aBcd8b:f0` or
/// `src:f32:p:blocked:aBcd8b::f0`.
#[derive(Default)]
pub(super) struct Memory<'a> {
    pub(super) role: &'a str,
    pub(super) tag: &'a str,
    dtype: &'a str,
    markers: &'a str,
    kind: &'a str,
    /// `None` before version 3.2, which has no place for them.
    strides: Option<&'a str>,
    has_flags: bool,
}

impl<'a> Memory<'a> {
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        let (role, rest) = text.split_once([':', '_'])?;
        let parts: Vec<_> = rest.split(':').collect();
        match parts[..] {
            [format] => {
                // Version 0.x names a type for reorders only.
                let typed = format.split_once('_').filter(|_| !role.starts_with('f'));
                let (dtype, tag) = typed.unwrap_or(("", format));
                let hidden = matches!(tag, "blocked" | "wino_fmt" | "rnn_packed" | "any" | "undef");
                Some(Self {
                    role,
                    dtype,
                    tag: if hidden {
                        ""
                    } else {
                        tag.trim_end_matches("_s8s8")
                    },
                    kind: if hidden { tag } else { "blocked" },
                    has_flags: tag.ends_with("_s8s8"),
                    ..Self::default()
                })
            }
            [dtype, markers, kind, tag, ref tail @ ..] => {
                let mut flags = tail.iter().filter_map(|part| part.strip_prefix('f'));
                Some(Self {
                    role,
                    dtype,
                    markers,
                    kind,
                    tag,
                    strides: tail.first().copied().filter(|part| !part.starts_with('f')),
                    has_flags: flags.any(|flags| flags != "0"),
                })
            }
            _ => None,
        }
    }

    fn descriptor(&self, dims: &[usize]) -> Result<Descriptor> {
        let hidden = |what: &str| format!("the log hides the layout: {what}");
        ensure!(
            self.kind == "blocked" && !self.tag.is_empty(),
            hidden(&format!("it says only `{}`", self.kind))
        );
        let is_blocked = self.tag.contains(|c: char| c.is_ascii_digit());
        ensure!(
            !self.markers.contains('o') && (is_blocked || !self.markers.contains('p')),
            hidden("it is padded by an amount that is not given")
        );
        ensure!(
            self.strides.is_some() || !self.markers.contains('0'),
            hidden("a part of a larger tensor, whose strides are not given")
        );
        let strides = self.strides.unwrap_or_default();
        ensure!(
            strides.is_empty() || !is_blocked,
            "a view of a blocked layout, which no case expresses"
        );
        attributes::layout(attributes::dtype(self.dtype)?, dims, self.tag, strides)
    }
}
