//! A case as a line of text.

use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use layoutbench_layouts::{DType, Descriptor, format_dims, parse_dims};

use super::{Case, Op, sweep};

/// No case comes near this, its comment aside.
const LONGEST: usize = 4096;

/// The cases that a line stands for: none if it is blank or a comment, several if it is a sweep.
pub(crate) fn parse_line(line: &str) -> Result<Vec<Case>> {
    let line = line.split('#').next().unwrap_or(line);
    ensure!(
        line.len() <= LONGEST,
        "the line is longer than {LONGEST} characters, which no case is"
    );
    let fields = fields(line)?;
    let Some((op, fields)) = fields.split_first() else {
        return Ok(Vec::new());
    };
    let op: Op = op.parse()?;
    let (dtype, dims, from, to) = match (op, fields) {
        (Op::Reorder, [dtype, dims, from, to]) => (dtype, dims, from, Some(to)),
        (Op::Reorder, _) => bail!(
            "expected `reorder DTYPE DIMS FROM TO`, as in `reorder f32 1x3x224x224 nchw nhwc`, \
             but {}",
            miscount(fields, &["DTYPE", "DIMS", "FROM", "TO"])
        ),
        (_, [dtype, dims, layout]) => (dtype, dims, layout, None),
        _ => bail!(
            "expected `{op} DTYPE DIMS LAYOUT`, as in `{op} f32 1x3x224x224 nChw16c`, but {}",
            miscount(fields, &["DTYPE", "DIMS", "LAYOUT"])
        ),
    };
    let dtype: DType = dtype.parse()?;
    let case = |dims: &String| {
        let dims = parse_dims(dims)?;
        let src = Descriptor::new(dtype, &dims, from)?;
        match to {
            Some(to) => Case::reorder(src, Descriptor::new(dtype, &dims, to)?),
            None => Case::on(op, src),
        }
    };
    let sweep = sweep::expand(dims).with_context(|| format!("bad dims `{dims}`"))?;
    Ok(sweep.iter().map(case).collect::<Result<_, _>>()?)
}

fn miscount(fields: &[String], names: &[&str]) -> String {
    match fields.first() {
        Some(first) if parse_dims(first).is_ok() => "DTYPE is missing before the dims".to_owned(),
        _ if fields.len() < names.len() => format!("the line ends before {}", names[fields.len()]),
        _ => format!("`{}` is left over", fields[names.len()..].join(" ")),
    }
}

/// Splits at white space, except inside brackets and around the `x` of `1 x 3`.
fn fields(line: &str) -> Result<Vec<String>> {
    let mut fields: Vec<String> = Vec::new();
    let mut open = 0usize;
    let mut joined = false;
    let invisible = |c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}');
    let mut words = line.split(invisible).filter(|w| !w.is_empty()).peekable();
    while let Some(word) = words.next() {
        let is_times = matches!(word, "x" | "X" | "×")
            && fields.len() == 3
            && (words.peek()).is_some_and(|next| next.starts_with(|c: char| c.is_ascii_digit()));
        match fields.last_mut() {
            Some(field) if open > 0 => *field += &format!(" {word}"),
            Some(field) if joined || is_times => *field += word,
            _ => fields.push(word.to_owned()),
        }
        joined = is_times;
        open += word.matches(['[', '(', '{']).count();
        open = open.saturating_sub(word.matches([']', ')', '}']).count());
    }
    match fields.last() {
        Some(field) if open > 0 => bail!("a bracket in `{field}` is not closed"),
        _ => Ok(fields),
    }
}

impl FromStr for Op {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let letters = |name: &str| name.to_lowercase().replace(['-', '_', '‐', '‑', '–'], "");
        let typed = letters(text);
        let distance = |op: &Op| strsim::osa_distance(&typed, &letters(op.name()));
        let nearest = Op::ALL.into_iter().min_by_key(distance);
        match nearest.filter(|op| distance(op) <= op.name().len() / 2) {
            Some(op) if distance(&op) == 0 => Ok(op),
            Some(op) => bail!("unknown operation `{text}`; did you mean `{op}`?"),
            None => bail!(
                "unknown operation `{text:.40}`; a case starts with one of {}",
                Op::ALL.map(Op::name).join(", ")
            ),
        }
    }
}

impl FromStr for Case {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        match <[Self; 1]>::try_from(parse_line(line)?) {
            Ok([case]) => Ok(case),
            Err(cases) => bail!("expected one case, but the line stands for {}", cases.len()),
        }
    }
}

/// Says so if the dims look as if they were written in memory order, channels last.
pub(crate) fn dim_order_warning(case: &Case) -> Option<String> {
    let dims = case.src.dims();
    let &[_, channels, ref between @ .., last] = dims else {
        return None;
    };
    let is_channels_last = |layout: &Descriptor| layout.order().ends_with(&[dims.len() - 1, 1]);
    let is_image = matches!(between.len(), 1 | 2) && channels >= 8 && last <= 4;
    // 3x3 and 1x1 weights and small feature maps have a short last dim too, but not only that one.
    let only_last_is_short = between.last().is_some_and(|&extent| extent >= 8);
    if !(is_image && only_last_is_short && [&case.src, &case.dst].into_iter().any(is_channels_last))
    {
        return None;
    }
    let mut meant = dims.to_vec();
    meant[1..].rotate_right(1);
    let (typed, meant) = (format_dims(dims), format_dims(&meant));
    Some(format!(
        "{typed} has {channels} channels and a width of {last}: dims are in logical order \
         (N, C, H, W) whatever the layout; did you mean `{}`?",
        case.to_string().replacen(&typed, &meant, 1)
    ))
}
