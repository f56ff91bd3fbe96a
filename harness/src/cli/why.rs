//! `layoutbench why`

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::args::{CaseArgs, MeasureArgs};
use super::contenders::Contenders;
use super::{Outcome, session};
use crate::cases::{self, Case, Change};
use crate::measure::{Condition, Trial};
use crate::record::{Cache, Key, Offsets, Pages, Variant};
use crate::report;

const AFTER_HELP: &str = "\
Examples:
  layoutbench why 'reorder f32 1024x1024 ab ba' --engine naive
  layoutbench why 'reorder u8 1x3x1080x1920 nhwc nchw' --engine ./libmine.so --threads all";

const DEFAULT_SECONDS: f64 = 0.4;
/// With the start and the report, the answer comes within 15 s.
const DEADLINE: Duration = Duration::from_secs(12);

/// Find out by experiment why a case is slow
///
/// The case is timed in turns with variants that each remove one suspect: stride, tail, alignment,
/// offset, pages, memory or overhead. Here --threads defaults to 1 and --time to 0.4. Unless --time is
/// given, variants and rounds are dropped to answer within 15 s.
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Args {
    /// One case, such as 'reorder f32 1024x1024 ab ba'
    #[arg(value_name = "CASE", required = true)]
    words: Vec<String>,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    measure: MeasureArgs,
}

pub(crate) fn run(mut args: Args) -> Result<Outcome> {
    let case: Case = args.words.join(" ").parse()?;
    cases::dim_order_warning(&case).inspect(|warning| log::warn!("{warning}"));
    if let Some(reason) = case.skip_reason() {
        bail!("there is nothing to time in `{case}`: {reason}");
    }
    ensure!(
        !case.conversion.changes_extents() && case.conversion.group().is_none(),
        "`why` varies a case's extents, and cannot do that with a table, a border or a partial \
         group. Ask it about the same move without that option; `run` on both shows what the \
         option costs"
    );
    let deadline = args.measure.time.is_none().then_some(DEADLINE);
    args.measure.time.get_or_insert(DEFAULT_SECONDS);
    let condition = args.measure.only_condition("an explanation")?;

    let contenders = Contenders::choose(&args.measure, &mut CaseArgs::default())?;
    let load = || contenders.load_for(&case);
    let mut session = session::open("why", &args.measure, vec![condition], load)?;
    let engine = session.run().settings.engines[0].clone();
    let mut trials: Vec<Trial> = Vec::new();
    let mut variants = Vec::new();
    for (change, case, condition) in experiments(&case, condition) {
        let key = Key {
            engine: engine.clone(),
            ..condition.key(&case)
        };
        let is_new = variants.iter().all(|known: &Variant| known.key != key);
        let is_telling = match change {
            Change::Regular => is_new,
            // Then all of the case's time is fixed cost.
            Change::Given | Change::Tiny => true,
            _ => key != variants[0].key,
        };
        if is_telling {
            variants.push(Variant { change, key });
        }
        trials.extend(is_new.then(|| Trial {
            case,
            condition,
            engines: vec![0],
            has_limit: matches!(change, Change::Given | Change::InCache),
        }));
    }
    session.run_mut().variants = variants;
    session.save()?;
    session::measure_in_rounds(&mut session, &trials, deadline)?;
    match args.json {
        true => session::finish_as_json(session, report::why_json),
        false => session::finish(session),
    }
}

/// The case, and then its variants from the most telling to the least.
fn experiments(case: &Case, given: Condition) -> Vec<(Change, Case, Condition)> {
    let cache = match given.cache {
        Cache::Cold | Cache::Fresh => Cache::Warm,
        cached => cached,
    };
    let warm = Condition { cache, ..given };
    let pages = match given.pages {
        Pages::Huge => Pages::Small,
        Pages::Small => Pages::Huge,
    };
    let mut experiments = vec![(Change::Given, case.clone(), given)];
    for (change, variant) in cases::shape_variants(case, given.threads) {
        let is_in_cache = matches!(change, Change::Tiny | Change::InCache);
        experiments.push((change, variant, if is_in_cache { warm } else { given }));
    }
    if experiments
        .iter()
        .all(|(change, ..)| *change != Change::InCache)
    {
        experiments.push((Change::InCache, case.clone(), warm));
    }
    let offsets = match given.offsets.are_zero() {
        true => Offsets::MALLOC,
        false => Offsets::default(),
    };
    let threads = 1;
    let others = [
        (Change::OtherOffset, Condition { offsets, ..given }),
        (Change::OneThread, Condition { threads, ..given }),
        (Change::OtherPages, Condition { pages, ..given }),
    ];
    experiments.extend(others.map(|(change, condition)| (change, case.clone(), condition)));
    experiments
}
