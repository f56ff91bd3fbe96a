//! A user's function, and the cases that it is tied to.

#![allow(unsafe_code)]

use std::collections::HashSet;
use std::ffi::{CStr, c_char};

use anyhow::{Context, Result, ensure};
use layoutbench_function::ffi::Definition;
use layoutbench_layouts::{DType, MAX_RANK, format_dims};

use crate::cases::{Case, Op, parse_line};

/// A function of any other type gets the elements' bits, in unsigned integers.
const NATIVE_TYPES: [&str; 10] = [
    "f32", "f64", "s8", "s16", "s32", "s64", "u8", "u16", "u32", "u64",
];

#[derive(Clone)]
pub(super) struct Function {
    pub name: String,
    pub definition: &'static Definition,
    pub cases: Vec<Case>,
    known: HashSet<Case>,
    /// The lines with `*` for their dims.
    patterns: Vec<String>,
}

impl Function {
    /// # Safety
    /// `first` must be null or lead a list as engine.h describes it, which lasts as long as the process.
    pub unsafe fn list(first: *const Definition) -> Result<Vec<Self>> {
        // SAFETY: the caller's promise, which covers each link and each string.
        let (definitions, text) = unsafe {
            let text = |text: *const c_char| text.as_ref().map(|text| CStr::from_ptr(text));
            (
                std::iter::successors(first.as_ref(), |it| it.next.as_ref()),
                text,
            )
        };
        let read = |definition: &'static Definition| {
            let Definition {
                name,
                cases,
                src_type,
                dst_type,
                ..
            } = *definition;
            let [name, lines, src, dst] = [name, cases, src_type, dst_type]
                .map(|field| text(field).unwrap_or_default().to_string_lossy());
            Self::new(definition, &name, &lines, [&src, &dst])
                .with_context(|| format!("cannot use the function `{name}`"))
        };
        definitions.map(read).collect()
    }

    fn new(
        definition: &'static Definition,
        name: &str,
        lines: &str,
        types: [&str; 2],
    ) -> Result<Self> {
        ensure!(
            !name.is_empty() && name != "rayon" && super::is_users(name),
            "it needs a name of its own, which no engine of layoutbench has"
        );
        let (mut cases, mut patterns) = (Vec::new(), Vec::new());
        for line in lines.lines() {
            let parsed = match with_dims(line, "").is_some() {
                false => parse_line(line).inspect(|parsed| cases.extend_from_slice(parsed)),
                // The line does not say its rank, so each is tried.
                true => {
                    patterns.push(line.to_owned());
                    let at =
                        |rank| with_dims(line, &format_dims(&vec![2; rank])).unwrap_or_default();
                    let mut examples = (1..=MAX_RANK).map(|rank| parse_line(&at(rank)));
                    (examples.find(Result::is_ok)).unwrap_or_else(|| parse_line(&at(2)))
                }
            };
            let parsed = parsed.with_context(|| format!("in `{}`", line.trim()))?;
            (parsed.first()).map_or(Ok(()), |case| check_types(case, types))?;
        }
        ensure!(
            cases.len() + patterns.len() > 0,
            "it has no case, such as \"reorder f32 256x1024 ab ba\""
        );
        Ok(Self {
            name: name.to_owned(),
            definition,
            known: cases.iter().cloned().collect(),
            cases,
            patterns,
        })
    }

    pub fn takes(&self, case: &Case) -> bool {
        let is_case = |line: String| line.parse::<Case>().is_ok_and(|parsed| parsed == *case);
        let dims = format_dims(&case.dims());
        let mut lines = (self.patterns.iter()).filter_map(|line| with_dims(line, &dims));
        self.known.contains(case) || lines.any(is_case)
    }
}

/// The line with `dims` for its `*`, if it has one.
fn with_dims(line: &str, dims: &str) -> Option<String> {
    let mut words = Vec::from_iter(line.split('#').next()?.split_whitespace());
    *words.iter_mut().find(|word| **word == "*")? = dims;
    Some(words.join(" "))
}

/// An empty name is a type that cannot be checked.
fn check_types(case: &Case, names: [&str; 2]) -> Result<()> {
    let sides = [("source", &case.src), ("destination", &case.dst)];
    for ((side, layout), name) in sides.into_iter().zip(names) {
        if name.is_empty() || (case.op == Op::ZeroPad && side == "source") {
            continue;
        }
        let (given, wanted): (DType, _) = (name.parse()?, layout.dtype());
        let is_native = NATIVE_TYPES.contains(&wanted.name());
        let holds_bits = name.starts_with('u') && wanted.size().is_multiple_of(given.size());
        let bits = format!(", whose bits come as u{}", wanted.bits().clamp(8, 64));
        ensure!(
            given == wanted || (holds_bits && !is_native),
            "its {side} is of {name}, but that of `{case}` is of {wanted}{}",
            if is_native { "" } else { &bits }
        );
    }
    Ok(())
}
