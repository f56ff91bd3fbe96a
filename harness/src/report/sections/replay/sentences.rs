//! A replay's answer in words.

use super::milliseconds;
use crate::analysis::Data;
use crate::analysis::replay::Totals;
use crate::record::Replay;
use crate::{text, units};

pub(super) fn all(data: &Data, totals: &Totals) -> Vec<String> {
    let here = text::joined([measured(data, totals), coverage(totals)], " ");
    let (logged, remedy) = (logged(totals), remedy(totals.replay));
    let mut sentences = if logged.is_empty() {
        vec![here, remedy]
    } else {
        vec![logged, remedy, here]
    };
    sentences.extend([totals.replay.caveats.join(" "), costliest(data, totals)]);
    sentences.retain(|sentence| !sentence.is_empty());
    sentences
}

fn logged(totals: &Totals) -> String {
    let Some((layout, whole)) = totals.logged_ms() else {
        return String::new();
    };
    let at_least = text::when(totals.replay.has_unknown_time, "at least ");
    let (share, layout, whole) = (
        units::share(layout / whole),
        milliseconds(layout),
        milliseconds(whole),
    );
    match totals.replay.passes {
        Some(passes) => format!(
            "Layout changes cost a steady pass {at_least}{layout}: {share} of the {whole} that its logged \
             primitives take. The log holds {} passes, and {} of set-up.",
            passes.count,
            milliseconds(passes.setup_ms)
        ),
        None => format!(
            "Layout changes cost the log {at_least}{layout}: {share} of the {whole} that its logged \
             primitives take. No steady pass was found, so that includes any set-up."
        ),
    }
}

fn remedy(replay: &Replay) -> String {
    let Some(first) = replay.remedies.first() else {
        return text::when(
            replay.logged_total_ms.is_some(),
            "No remedy has evidence that it would save 1%.",
        )
        .to_owned();
    };
    let saved = match first.saved_pass_ms {
        Some(ms) => format!("{} a pass", milliseconds(ms)),
        None => milliseconds(first.saved_ms),
    };
    let logged = text::when(replay.logged_total_ms.is_some(), " of logged time");
    let line = first
        .lines
        .first()
        .map(|line| format!(" In {}: {}", line.tool, line.code));
    format!(
        "{}: that would save {saved}{logged}.{}",
        first.title,
        line.unwrap_or_default()
    )
}

fn measured(data: &Data, totals: &Totals) -> String {
    let first = totals.ways[0];
    let calls = totals.model(first).calls;
    if calls == 0 {
        return String::new();
    }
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
        text::listed(times, 3)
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
