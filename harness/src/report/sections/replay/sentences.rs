//! A replay's answer in words.

use super::{line_name, milliseconds, our_name};
use crate::analysis::Data;
use crate::analysis::replay::{Line, Totals};
use crate::analysis::stats::distinct;
use crate::input::STALL;
use crate::record::{Cost, Recorder, Replay};
use crate::{text, units};

/// More sources of one remedy than these would bury its sentence.
const MOST_PLACES: usize = 6;

pub(super) fn all(data: &Data, totals: &Totals, lines: &[Line]) -> Vec<String> {
    let replay = totals.replay;
    let (remedy, caveats) = (remedy(replay), replay.caveats.join(" "));
    let (blind_spot, disturbance) = (blind_spot(replay.recorder), disturbance(replay.stalled));
    let here = text::joined([measured(data, totals), coverage(totals)], " ");
    let mut sentences = match totals.logged_ms() {
        None => vec![here, remedy, caveats, costliest(data, totals)],
        Some(ms) if replay.recorder == Recorder::OneDnn => vec![
            blind_spot.to_owned(),
            text::joined([logged(replay, ms), disturbance], " "),
            remedy,
            text::joined([here, caveats], " "),
            costliest(data, totals),
        ],
        Some(ms) => vec![
            text::joined([&traced(totals, ms), blind_spot], " "),
            costliest_line(data, totals, lines),
            remedy,
            text::joined([disturbance, caveats, unmeasured(totals)], " "),
        ],
    };
    sentences.retain(|sentence| !sentence.is_empty());
    sentences
}

/// What a file does not show, and how to see that too.
pub fn blind_spot(recorder: Recorder) -> &'static str {
    match recorder {
        Recorder::OneDnn => {
            "From a oneDNN log alone, the whole pass and the framework's own copies are unknown; to get \
             them, use `lb.profile(model, *inputs)` in Python, or replay a profiler's trace."
        }
        Recorder::PyTorch => {
            "A trace hides oneDNN's reorders within layers, and its times include the profiler's; \
             `lb.profile(model, *inputs)` has neither fault."
        }
        Recorder::OnnxRuntime | Recorder::Profile => "",
    }
}

pub fn disturbance(stalled: Option<Cost>) -> String {
    stalled.map_or_else(String::new, |Cost { calls, ms }| {
        format!(
            "The recording was disturbed: {} took over {STALL} times the usual, {} more in all, which medians leave out.",
            units::count(calls as usize, "call"),
            milliseconds(ms)
        )
    })
}

pub fn passes(count: u64) -> String {
    format!("{count} pass{}", text::when(count != 1, "es"))
}

/// What the moves are a share of.
pub(super) fn whole(replay: &Replay, ms: f64) -> String {
    let ms = milliseconds(ms);
    match (replay.recorder, replay.passes) {
        (Recorder::OneDnn, _) => format!("the {ms} that its logged primitives take"),
        (_, Some(_)) => format!("a pass of {ms}"),
        (_, None) => format!("the {ms} that were traced"),
    }
}

fn logged(replay: &Replay, (layout_ms, whole_ms): (f64, f64)) -> String {
    let cost = format!(
        "{}{}: {} of {}",
        text::when(replay.has_unknown_time, "at least "),
        milliseconds(layout_ms),
        units::share(layout_ms / whole_ms),
        whole(replay, whole_ms)
    );
    match replay.passes {
        Some(found) => format!(
            "Layout changes cost a steady pass {cost}. The log holds {}, and {} of set-up.",
            passes(found.count),
            milliseconds(found.setup_ms)
        ),
        None => format!(
            "Layout changes cost the log {cost}. No steady pass was found, so that includes any set-up."
        ),
    }
}

fn traced(totals: &Totals, (layout_ms, whole_ms): (f64, f64)) -> String {
    let replay = totals.replay;
    let calls = totals
        .sites
        .iter()
        .map(|site| site.cost.calls as usize)
        .sum();
    format!(
        "Moving data takes {}{} of {}: {} in {}.{}",
        text::when(replay.has_unknown_time, "at least "),
        // The profiler slows the moves, and not the pass that was timed without it.
        units::share((layout_ms / whole_ms).min(1.0)),
        whole(replay, whole_ms),
        milliseconds(layout_ms),
        units::count(calls, "move"),
        text::when(
            replay.passes.is_none(),
            " No passes are marked, so that includes any set-up."
        ),
    )
}

fn costliest_line(data: &Data, totals: &Totals, lines: &[Line]) -> String {
    let Some(line) = lines.first() else {
        return String::new();
    };
    // `lb.copy` takes no blocked layouts, so oneDNN's reorders may be timed without its call.
    let name = match line.sites.iter().any(|site| site.operator == "oneDNN") {
        true => "our kernels".to_owned(),
        false => our_name(data, totals),
    };
    let ours = (totals.our_ms(&line.sites)).map(|ms| format!("{} with {name}", milliseconds(ms)));
    let limit =
        (totals.limit_ms(&line.sites)).map(|ms| format!("{} at the limit", milliseconds(ms)));
    let alone = text::listed(ours.into_iter().chain(limit));
    format!(
        "The costliest is {} ({}): {}.{}",
        line_name(data, line),
        line.operators(),
        milliseconds(line.cost.ms),
        text::when(
            !alone.is_empty(),
            &format!(" By themselves, its moves take {alone}.")
        )
    )
}

fn remedy(replay: &Replay) -> String {
    let Some(first) = replay.remedies.first() else {
        // Only these files show all that a pass moves.
        let shows_all = matches!(replay.recorder, Recorder::Profile | Recorder::OnnxRuntime);
        let is_known = shows_all && !replay.sites.is_empty();
        return text::when(
            is_known,
            "No remedy that layoutbench knows has evidence that it would save 1%.",
        )
        .to_owned();
    };
    let saved = match first.saved_pass_ms {
        Some(ms) => format!("{} a pass", milliseconds(ms)),
        None => milliseconds(first.saved_ms),
    };
    let is_log = replay.recorder == Recorder::OneDnn && replay.logged_total_ms.is_some();
    let has_sources = replay.sites.iter().any(|site| site.source.is_some());
    let places = match first.places.len() {
        _ if !has_sources => String::new(),
        ..=MOST_PLACES => text::listed(first.places.iter().cloned()),
        count => format!("{count} sources, marked 1 in the page's table"),
    };
    let line = (first.lines.first()).map(|line| format!(" In {}: {}", line.tool, line.code));
    format!(
        "{}{}: that would save {saved}{}.{}",
        first.title,
        text::aside(&places),
        text::when(is_log, " of logged time"),
        line.unwrap_or_default()
    )
}

/// The moves of a trace that no case expresses, and the cases that rest on a guess.
fn unmeasured(totals: &Totals) -> String {
    let skipped = Vec::from_iter(totals.sites.iter().filter(|site| site.case.is_none()));
    let skipped = skipped.first().map(|most| {
        format!(
            "Not measured: {} of the moves, most of all for this reason: {}.",
            milliseconds(skipped.iter().map(|site| site.cost.ms).sum()),
            most.reason.as_deref().unwrap_or_default()
        )
    });
    let assumed = totals
        .replay
        .cases
        .iter()
        .filter_map(|case| case.assumed.clone());
    let (count, kinds) = (assumed.clone().count(), distinct(assumed));
    let assumed = (count > 0).then(|| {
        format!(
            "Assumed in {}: {}.",
            units::count(count, "case"),
            kinds.join("; ")
        )
    });
    text::joined(skipped.into_iter().chain(assumed), " ")
}

fn measured(data: &Data, totals: &Totals) -> String {
    let Some(&first) = totals
        .ways
        .first()
        .filter(|&&way| totals.model(way).calls > 0)
    else {
        return String::new();
    };
    let calls = totals.model(first).calls;
    let own_ways = totals.ways.iter().filter(|way| way.0 == first.0);
    let times = own_ways.map(|&way| format!("{} {}", milliseconds(totals.model(way).ms), way.1));
    format!(
        "Here, with {} on {}, {}{} ({} distinct) take{} {}.",
        data.name(first.0),
        units::count(totals.threads, "thread"),
        text::when(totals.replay.passes.is_some(), "a pass's "),
        units::count(calls as usize, "layout change"),
        totals.measured(first).count(),
        text::when(calls == 1, "s"),
        text::listed(times)
    )
}

/// How much of the file was measured, and how much only as a lower bound.
fn coverage(totals: &Totals) -> String {
    let replay = totals.replay;
    let skipped = units::count(replay.skipped.len(), "line");
    let skipped = (!replay.skipped.is_empty()).then(|| {
        let share = text::when(
            replay.has_unknown_time,
            ", whose share of the logged time is unknown",
        );
        format!("Not replayed: {skipped}{share}.")
    });
    // Sums taken in different orders differ in their last bits.
    let share = totals
        .measured_share()
        .map(|share| if share > 1.0 - 1e-9 { 1.0 } else { share });
    let share = share.map(|share| {
        format!(
            "The measured cases hold {} of the layout changes' logged time.",
            units::share(share)
        )
    });
    let bounds = replay
        .cases
        .iter()
        .filter(|case| case.left_out.is_some())
        .count();
    let bounds = (bounds > 0).then(|| {
        format!(
            "The time is a lower bound in {}.",
            units::count(bounds, "case")
        )
    });
    text::joined([share, skipped, bounds].into_iter().flatten(), " ")
}

fn costliest(data: &Data, totals: &Totals) -> String {
    let sentence = totals.costliest().map(|(case, share)| {
        format!(
            "The costliest is {}: {}, {} of the {} time.",
            data.case_name(&case.case),
            units::count(case.counted_calls() as usize, "call"),
            units::percent(share),
            totals.ways[0].1
        )
    });
    sentence.unwrap_or_default()
}
