//! `layoutbench layouts`

use anyhow::{Context, Result, ensure};
use layoutbench_layouts::{DType, Descriptor, parse_dims};

use super::args::{MeasureArgs, Selection};
use super::{Outcome, session};
use crate::analysis::stats::distinct;
use crate::cases::{self, Case, Op, Use};
use crate::engines::{self, ONEDNN};
use crate::machine::Placement;
use crate::measure::{Session, Trial};

/// Conversions grow with the square, and a larger heat map could not be read.
const MOST_LAYOUTS: usize = 16;

const AFTER_HELP: &str = "\
For each use it says which layout is fastest, and after how many layers it pays to convert there and
back. conv, depthwise and pool need oneDNN, and f32 or bf16; bias and mean need f32.

Examples:
  layoutbench layouts f32 1x96x56x56
  layoutbench layouts f32 1x64x56x56 nchw nhwc --use 'conv out=256 kernel=1,pool stride=2'
  layoutbench layouts u8 1x3x1080x1920 nhwc nchw nChw4c --threads 1";

/// Find the fastest layout for a tensor's consumer, and whether converting to it pays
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
    /// conv, depthwise, pool, bias or mean. The first three may go on with kernel=, stride= and,
    /// for conv, out= [default: every use that can run, with kernel=3 and the tensor's channels]
    #[arg(long = "use", value_name = "USE,...", value_delimiter = ',')]
    uses: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    measure: MeasureArgs,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let (layouts, names): (Vec<_>, Vec<_>) = named_layouts(&args)?.into_iter().unzip();
    let all = cases_among(&layouts, &uses(&args.uses, &layouts[0])?)?;
    all.iter()
        .find_map(cases::dim_order_warning)
        .inspect(|warning| log::warn!("{warning}"));
    let Some(mut cases) = args.selection.apply(all)? else {
        return Ok(Outcome::Success);
    };
    let mut session = start(&args, &mut cases)?;
    let run = session.run_mut();
    run.settings.shard = args.selection.shard.map(|shard| shard.to_string());
    run.layout_names = layouts
        .iter()
        .map(Descriptor::spelling)
        .zip(names)
        .collect();
    session.save()?;

    let loaded = session.run().settings.engines.clone();
    let engines_for = |case: &Case| {
        let takes = |&engine: &usize| match loaded[engine] == ONEDNN {
            true => case.window.is_some() || names_onednn(&args),
            false => case.window.is_none(),
        };
        (0..loaded.len()).filter(takes).collect()
    };
    for condition in session.conditions() {
        let trial = |case: &Case| Trial {
            case: case.clone(),
            condition,
            engines: engines_for(case),
            has_limit: true,
        };
        let trials = Vec::from_iter(cases.iter().map(trial));
        match condition.placement {
            // The nodes keep in step through one case at a time.
            Placement::ALL => cases
                .iter()
                .try_for_each(|case| session.measure(case, &condition)),
            _ => session::measure_in_rounds(&mut session, &trials, None),
        }?;
    }
    session::finish(session)
}

/// Adds oneDNN to the engines if a case needs it. If it is not there, such cases are dropped.
fn start(args: &Args, cases: &mut Vec<Case>) -> Result<Session> {
    let named = args.measure.engines_or_ours();
    let is_window = |case: &Case| case.window.is_some();
    let can_do_without = args.uses.is_empty()
        || cases
            .iter()
            .any(|case| matches!(case.op, Op::Bias | Op::Mean));
    let mut absence = None;
    let mut session = session::start("layouts", &args.measure, || {
        if !cases.iter().any(is_window) || names_onednn(args) {
            return engines::load_all(&named);
        }
        engines::load_all(&[&[ONEDNN.into()], &named[..]].concat()).or_else(|error| {
            // If the others load, the error was oneDNN's.
            let others = engines::load_all(&named)?;
            let error = error.context("without oneDNN, only memory-bound uses are known");
            if !can_do_without {
                return Err(error);
            }
            absence = Some(error);
            Ok(others)
        })
    })?;
    if let Some(error) = absence {
        session.warn(format_args!("{error:#}"));
        cases.retain(|case| !is_window(case));
    }
    Ok(session)
}

fn names_onednn(args: &Args) -> bool {
    let mut named = args.measure.engines.iter();
    named.any(|name| name.eq_ignore_ascii_case(ONEDNN))
}

/// Those that were named, or else all that apply to the tensor.
fn uses(named: &[String], tensor: &Descriptor) -> Result<Vec<Use>> {
    let channels = tensor.dims().get(1).map_or(1, |&channels| channels.max(1));
    let read = |text: &str| -> Result<Use> {
        let of = Use::parse(text, channels)?;
        of.on(tensor.clone())
            .with_context(|| format!("`{of}` does not apply to this tensor"))?;
        Ok(of)
    };
    match named {
        [] => Ok(Use::OPS.iter().flat_map(|op| read(op.name())).collect()),
        _ => named.iter().map(|text| read(text)).collect(),
    }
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
            Some((_, first)) => log::warn!("{name} is the same layout as {first}"),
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
fn cases_among(layouts: &[Descriptor], uses: &[Use]) -> Result<Vec<Case>> {
    let on_each = |op| {
        layouts
            .iter()
            .map(move |layout| Case::on(op, layout.clone()))
    };
    let mut cases = on_each(Op::Copy).collect::<Result<Vec<_>, _>>()?;
    for from in layouts {
        for to in layouts.iter().filter(|&to| to != from) {
            cases.push(Case::reorder(from.clone(), to.clone())?);
        }
    }
    let has_work = |case: &Case| case.skip_reason().is_none();
    cases.extend(on_each(Op::ZeroPad).flatten().filter(has_work));
    for of in uses {
        let layers: Vec<Case> = layouts
            .iter()
            .map(|layout| of.on(layout.clone()))
            .collect::<Result<_>>()?;
        // The way back is the output's, which may have another shape.
        let outputs = layers
            .iter()
            .map(|layer| &layer.dst)
            .filter(|&output| *output != layers[0].dst);
        let back = outputs.map(|output| Case::reorder(output.clone(), layers[0].dst.clone()));
        let back = back.collect::<Result<Vec<_>, _>>()?;
        cases.extend(layers.into_iter().chain(back).filter(has_work));
    }
    Ok(distinct(cases))
}
