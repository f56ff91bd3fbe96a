//! `layoutbench layouts`

use anyhow::{Result, ensure};
use layoutbench_layouts::{DType, Descriptor, parse_dims};

use super::Outcome;
use crate::cases::{self, Case, Op};
use crate::cli::args::{MeasureArgs, Selection};
use crate::cli::{output, session};

/// Conversions grow with the square, and a larger heat map could not be read.
const MOST_LAYOUTS: usize = 16;

const AFTER_HELP: &str = "\
For f32 it also times a use of each layout, `bias` and `mean`, and says after how many uses a
conversion pays for itself.

Examples:
  layoutbench layouts f32 8x17x56x56
  layoutbench layouts u8 1x3x1080x1920 nhwc nchw nChw4c --threads 1";

/// Measure every conversion among some layouts of one tensor
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Args {
    /// The type of the elements, such as f32
    dtype: DType,
    /// The extents in logical order (N, C, H, W), such as 8x17x56x56
    dims: String,
    /// Start with the one that the data arrives in [default: channels first, last and blocked]
    #[arg(value_name = "LAYOUT")]
    layouts: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    measure: MeasureArgs,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let layouts = named_layouts(&args)?;
    let all = cases_among(&layouts.iter().map(|(layout, _)| layout).collect::<Vec<_>>())?;
    all.iter()
        .find_map(cases::dim_order_warning)
        .inspect(|slip| output::warn(slip));
    let Some(cases) = args.selection.apply(all)? else {
        return Ok(Outcome::Success);
    };
    let mut session = session::start("layouts", &args.measure)?;
    let run = session.run_mut();
    run.settings.shard = args.selection.shard.map(|shard| shard.to_string());
    run.layout_names = layouts
        .into_iter()
        .map(|(layout, name)| (layout.spelling().to_string(), name))
        .collect();
    session::measure_all(&mut session, &cases)?;
    session::finish(session)
}

/// Each distinct layout, with the first name that it was given.
fn named_layouts(args: &Args) -> Result<Vec<(Descriptor, String)>> {
    let dims = parse_dims(&args.dims)?;
    let names = match &args.layouts[..] {
        [] => usual_layouts(args.dtype, dims.len()),
        given => given.to_vec(),
    };
    ensure!(
        names.len() <= MOST_LAYOUTS,
        "{} layouts are too many: name at most {MOST_LAYOUTS}",
        names.len()
    );
    let mut layouts: Vec<(Descriptor, String)> = Vec::new();
    for name in names {
        let layout = Descriptor::new(args.dtype, &dims, &name)?;
        match layouts.iter().find(|(known, _)| *known == layout) {
            Some((_, first)) => output::warn(format_args!("{name} is the same layout as {first}")),
            None => layouts.push((layout, name)),
        }
    }
    Ok(layouts)
}

fn usual_layouts(dtype: DType, rank: usize) -> Vec<String> {
    // Kernels for bytes take four channels to a lane, or whole vectors of them.
    let blocks = if dtype.size() == 1 { [4, 32] } else { [8, 16] };
    match rank {
        ..=1 => ["a", "A16a"].map(String::from).into(),
        2 => ["ab", "ba", "Ba16b", "AB16b16a"].map(String::from).into(),
        3..=5 => {
            let space = &"dhw"[5 - rank..];
            let blocked = blocks.map(|block| format!("nC{space}{block}c"));
            [[format!("nc{space}"), format!("n{space}c")], blocked].concat()
        }
        _ => [
            ["abx", "axb"].map(String::from),
            blocks.map(|block| format!("aBx{block}b")),
        ]
        .concat(),
    }
}

/// Copies come first and in order, which is how the report knows the order of the layouts.
fn cases_among(layouts: &[&Descriptor]) -> Result<Vec<Case>> {
    let on_each = |op| {
        layouts
            .iter()
            .map(move |&layout| Case::on(op, layout.clone()))
    };
    let mut cases = on_each(Op::Copy).collect::<Result<Vec<_>, _>>()?;
    for &from in layouts {
        for &to in layouts.iter().filter(|&&to| to != from) {
            cases.push(Case::reorder(from.clone(), to.clone())?);
        }
    }
    // What does not apply is left out: zero-pad without padding, and uses of other types than f32.
    let others = [Op::ZeroPad, Op::Bias, Op::Mean]
        .into_iter()
        .flat_map(on_each);
    cases.extend(others.flatten().filter(|case| case.skip_reason().is_none()));
    Ok(cases)
}
