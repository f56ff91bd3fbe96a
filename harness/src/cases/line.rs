//! A case as a line of text.

use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use layoutbench_layouts::{Conversion, DType, Descriptor, layout_pair, parse_dims};

use super::{Case, Op, Window, high_rank, sweep};

/// No case comes near this, its comment aside.
const LONGEST: usize = 4096;
const CONVERT_OPTIONS: [&str; 3] = ["scale", "shift", "flip"];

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
    let (names, example) = form(op);
    let is_option = |field: &String| field.contains('=') && !field.contains("..=");
    let (fields, options) =
        fields.split_at(fields.iter().position(is_option).unwrap_or(fields.len()));
    if let Some(mistake) = mistake(op, fields, options) {
        let brackets = if op.is_move() { " [OPTIONS]" } else { "" };
        let names = names.join(" ");
        bail!("expected `{op} {names}{brackets}`, as in `{op} {example}`, but {mistake}");
    }
    let (types, rest) = fields.split_at(if op == Op::Convert { 2 } else { 1 });
    let types = [types[0].parse()?, types[types.len() - 1].parse()?];
    let (dims, layouts) = (&rest[0], [&*rest[1], &*rest[rest.len() - 1]]);
    let sweep = sweep::expand(dims).with_context(|| format!("bad dims `{dims}`"))?;
    let case = |dims: &String| case(op, types, dims, layouts, options);
    sweep.iter().map(case).collect()
}

/// The fields that follow an operation, and an example of them.
fn form(op: Op) -> (&'static [&'static str], &'static str) {
    match op {
        Op::Convert => (
            &["FROM_TYPE", "TO_TYPE", "DIMS", "FROM", "TO"],
            "u8 f32 1x3x224x224 nhwc nchw scale=1x3x1x1",
        ),
        Op::Reorder => (
            &["DTYPE", "DIMS", "FROM", "TO"],
            "f32 1x3x224x224 nchw nhwc",
        ),
        Op::Conv => (
            &["DTYPE", "DIMS", "LAYOUT"],
            "f32 1x64x56x56 nhwc out=64 kernel=3",
        ),
        Op::Depthwise | Op::Pool => (&["DTYPE", "DIMS", "LAYOUT"], "f32 1x64x56x56 nhwc kernel=3"),
        _ => (&["DTYPE", "DIMS", "LAYOUT"], "f32 1x3x224x224 nChw16c"),
    }
}

/// How the fields depart from the operation's form, if they do.
fn mistake(op: Op, fields: &[String], options: &[String]) -> Option<String> {
    let names = form(op).0;
    let type_count = names.iter().take_while(|&&name| name != "DIMS").count();
    let mut types = fields.iter().take(type_count);
    // Failing to read a type is slow, as it looks for the nearest name.
    let is_type = |field: &String| parse_dims(field).is_err() && field.parse::<DType>().is_ok();
    let has_two_types = fields.get(1).is_some_and(is_type);
    Some(
        if let Some(at) = types.position(|field| parse_dims(field).is_ok()) {
            format!("{} is missing before the dims", names[at])
        } else if op != Op::Convert && has_two_types {
            "there are two types, which only `convert` takes".to_owned()
        } else if fields.len() < names.len() {
            match options.first() {
                Some(option) => format!("`{option}` comes before {}", names[fields.len()]),
                None => format!("the line ends before {}", names[fields.len()]),
            }
        } else if fields.len() > names.len() {
            format!("`{}` is left over", fields[names.len()..].join(" "))
        } else if op.is_move() {
            let is_converts = |option: &&String| {
                let name = option.split('=').next().unwrap_or_default();
                op != Op::Convert && CONVERT_OPTIONS.contains(&&*name.to_lowercase())
            };
            let option = options.iter().find(is_converts)?;
            format!("`{option}` is left over: only `convert` scales, shifts and flips")
        } else {
            let option = options.first().filter(|_| !op.has_window())?;
            format!("`{option}` is left over: `{op}` takes no options")
        },
    )
}

fn case(
    op: Op,
    types: [DType; 2],
    dims: &str,
    layouts: [&str; 2],
    options: &[String],
) -> Result<Case> {
    let dims = match parse_dims(dims) {
        Err(layoutbench_layouts::Error::Rank(_)) if op.is_move() && options.is_empty() => {
            return high_rank::case(types, dims, layouts);
        }
        dims => dims?,
    };
    if !op.is_move() {
        let layout = Descriptor::new(types[0], &dims, layouts[0])?;
        let case = match op.has_window() {
            true => Case::windowed(op, layout, Window::parse(op, options, None)?)?,
            false => Case::on(op, layout)?,
        };
        return Ok(case.spelled(layouts));
    }
    let tags = layout_pair(layouts[0], layouts[1], dims.len()).filter(|_| op.has_two_layouts());
    let [from, to] = tags.as_ref().map_or(layouts, |(from, to)| [from, to]);
    let conversion = Conversion::parse(options, &dims)?;
    let (src, src_flips) = Descriptor::with_flips(types[0], &conversion.source_dims(&dims), from)?;
    let dst_dims = conversion.destination_dims(&dims);
    let (dst, dst_flips) = Descriptor::with_flips(types[1], &dst_dims, to)?;
    ensure!(
        !conversion.changes_extents() || (src_flips.is_empty() && dst_flips.is_empty()),
        "with a table or a border, strides cannot be negative; use `convert` with `flip=`"
    );
    let flips = conversion.flips() ^ src_flips ^ dst_flips;
    Ok(Case::convert(src, dst, conversion.with_flips(flips))?.spelled(layouts))
}

/// Splits at white space, except inside brackets, after a comma, and around `=` and the `x` of
/// `1 x 3`.
pub(super) fn fields(line: &str) -> Result<Vec<String>> {
    let mut fields: Vec<String> = Vec::new();
    let mut open = 0usize;
    let mut joined = false;
    let invisible = |c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}');
    let mut words = line.split(invisible).filter(|w| !w.is_empty()).peekable();
    while let Some(word) = words.next() {
        let is_times = matches!(word, "x" | "X" | "×")
            && fields.len() >= 3
            && fields[fields.len() - 1].ends_with(|c: char| c.is_ascii_digit() || c == '}')
            && (words.peek())
                .is_some_and(|next| next.starts_with(|c: char| c.is_ascii_digit() || c == '{'));
        match fields.last_mut() {
            Some(field) if open > 0 => *field += &format!(" {word}"),
            Some(field) if joined || is_times || word.starts_with('=') => *field += word,
            _ => fields.push(word.to_owned()),
        }
        joined = is_times || word.ends_with([',', '=']);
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
        if let Some(op) = Op::ALL.into_iter().find(|op| op.name() == text) {
            return Ok(op);
        }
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
