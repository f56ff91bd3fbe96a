//! Which of two runs of a model is faster, by their logs or traces, and what changed?

use super::replay::{milliseconds, sentences};
use super::{Role, SCREENFUL, Section};
use crate::analysis::Data;
use crate::analysis::replay::Winner;
use crate::input::PrimitiveKind;
use crate::record::{Change, Estimate, LogPair, Recorder};
use crate::report::plot::{Axis, Bar, Bars, Group, Heading, Plot, Series};
use crate::report::table::{Cell, Table};
use crate::{text, units};

/// The cases that the terminal and the summary list.
const BRIEF_CASES: usize = 10;

pub fn sections(data: &Data) -> Vec<Section> {
    let pairs = data
        .sources
        .iter()
        .filter_map(|source| source.run.log_pair.as_ref());
    pairs.map(|pair| section(data, pair)).collect()
}

fn section(data: &Data, pair: &LogPair) -> Section {
    let mut section = Section::new("logs", "What changed between the two", Role::Asked);
    let names = pair
        .sides
        .each_ref()
        .map(|side| text::shortened(&side.file, 40));
    let findings = [
        Some(winner(pair, &names)),
        set_up(pair, &names),
        largest(pair, &names),
        Some(caveat(pair)).filter(|caveat| !caveat.is_empty()),
    ];
    section.findings = findings.into_iter().flatten().collect();

    let period = if pair.is_steady() {
        "a steady pass"
    } else {
        "the whole file"
    };
    let sides = format!("A is {}, B is {}", names[0], names[1]);
    let case_name = |change: &Change| data.case_name(&change.name);
    let kinds = table(
        format!("The parts of {period}; {sides}"),
        "part",
        &pair.kinds,
        |kind| kind.name.clone(),
    );
    section.show(kinds);
    let title = format!("Layout changes in {period}");
    section.detail(table(title.clone(), "case", &pair.cases, case_name));
    let shown = pair.cases.len().min(BRIEF_CASES);
    let most = format!("; the {shown} of {} that changed most", pair.cases.len());
    let title = title + text::when(shown < pair.cases.len(), &most);
    section
        .brief
        .push(table(title, "case", &pair.cases[..shown], case_name));

    let whole = Change {
        name: "all".to_owned(),
        costs: pair.ms().map(|ms| crate::record::Cost { calls: 0, ms }),
    };
    let kinds: Vec<_> = std::iter::once(&whole).chain(&pair.kinds).collect();
    section.plots.push(plot(
        Heading::new("Where the time goes", period),
        &names,
        &kinds,
        |kind| kind.name.clone(),
    ));
    if !pair.cases.is_empty() {
        let heading = Heading::new("The layout changes that differ most", period);
        section.plots.push(plot(
            heading,
            &names,
            &Vec::from_iter(&pair.cases),
            case_name,
        ));
    }
    section
}

fn winner(pair: &LogPair, names: &[String; 2]) -> String {
    let [a, b] = pair.ms().map(milliseconds);
    let times = format!("{a} in {} and {b} in {}", names[0], names[1]);
    let outcome = match pair.winner() {
        Winner::Side(side, factor) => {
            format!("{} wins, {} as fast", names[side], units::factor(factor))
        }
        Winner::TooClose => format!(
            "neither wins, as that is within their noise; about {} passes of each would {}",
            pair.passes_needed(),
            if pair.seem_to_differ() {
                "name a winner"
            } else {
                "show a difference of 2%"
            }
        ),
        Winner::Unknown => format!(
            "which wins is unknown, as {} shows no passes; record {} passes of each",
            names[usize::from(pair.sides[0].passes.is_some())],
            pair.passes_needed()
        ),
    };
    match (pair.is_steady(), pair.sides[0].recorder) {
        (true, Recorder::OneDnn) => format!("A steady pass takes {times}: {outcome}."),
        (true, _) => format!("A whole pass takes {times}: {outcome}."),
        (false, _) => format!("With any set-up, what was recorded takes {times}: {outcome}."),
    }
}

fn set_up(pair: &LogPair, names: &[String; 2]) -> Option<String> {
    let [a, b] = [pair.sides[0].passes?, pair.sides[1].passes?];
    // `lb.profile` warms the model up before it records.
    if pair
        .sides
        .iter()
        .any(|side| side.recorder == Recorder::Profile)
    {
        return None;
    }
    let break_even = pair
        .break_even()
        .map(|passes| format!(" The winner makes up for its set-up by pass {passes}."));
    Some(format!(
        "Set-up takes {} in {} ({} passes) and {} in {} ({} passes).{}",
        milliseconds(a.setup_ms),
        names[0],
        a.count,
        milliseconds(b.setup_ms),
        names[1],
        b.count,
        break_even.unwrap_or_default()
    ))
}

fn largest(pair: &LogPair, names: &[String; 2]) -> Option<String> {
    let kinds = pair.kinds.iter().filter(|kind| kind.ms() != 0.0).take(3);
    let changes = kinds.map(|kind| {
        let way = if kind.ms() < 0.0 { "less" } else { "more" };
        format!("{} {way} in {}", milliseconds(kind.ms().abs()), kind.name)
    });
    let changes = text::listed(changes);
    let own = pair
        .kinds
        .iter()
        .find(|kind| kind.name == PrimitiveKind::OWN_COPIES);
    let own = own
        .map(|own| own.costs.map(|cost| cost.ms))
        .filter(|[a, b]| (b / a).is_normal());
    let own = own.map(|[a, b]| {
        let (factor, way) = if b > a {
            (b / a, "slower")
        } else {
            (a / b, "faster")
        };
        let [a, b] = [a, b].map(milliseconds);
        format!(
            " Its own copies go from {a} to {b}: {} {way}.",
            units::factor(factor)
        )
    });
    (!changes.is_empty())
        .then(|| format!("{} spends {changes}.{}", names[1], own.unwrap_or_default()))
}

fn caveat(pair: &LogPair) -> String {
    let [a, b] = &pair.sides;
    let threads = a.threads.zip(b.threads).filter(|(a, b)| a != b);
    let threads = threads.map(|(a, b)| format!("They ran on {a} and on {b} threads."));
    let isas = a.isa.as_ref().zip(b.isa.as_ref()).filter(|(a, b)| a != b);
    let isas = isas.map(|(a, b)| format!("They come from unlike CPUs, with {a} and with {b}."));
    let scope = match (a.recorder, b.recorder) {
        (Recorder::OneDnn, _) => {
            "These are the times of logged primitives; work outside oneDNN may have changed too."
        }
        (a, b) if a != b => "They were recorded in different ways, so their parts do not match.",
        (recorder, _) => sentences::blind_spot(recorder),
    };
    let disturbed = pair.sides.iter().filter(|side| side.stalled.is_some());
    let disturbed = disturbed.map(|side| {
        format!(
            "{}: {}",
            text::shortened(&side.file, 40),
            sentences::disturbance(side.stalled)
        )
    });
    let all = threads.into_iter().chain(isas).chain(disturbed);
    text::joined(all.chain([scope.to_owned()]), " ")
}

fn table(
    title: String,
    subject: &str,
    changes: &[Change],
    name: impl Fn(&Change) -> String,
) -> Table {
    let signed = |ms: f64| format!("{}{}", text::when(ms > 0.0, "+"), milliseconds(ms));
    Table::of(title, changes)
        .column(subject, name)
        .column("A calls", |change| change.costs[0].calls)
        .column("B calls", |change| change.costs[1].calls)
        .column("A", |change| Cell::number(change.costs[0].ms, milliseconds))
        .column("B", |change| Cell::number(change.costs[1].ms, milliseconds))
        .column("B - A", |change| Cell::number(change.ms(), signed))
        .done()
}

fn plot(
    heading: Heading,
    names: &[String; 2],
    changes: &[&Change],
    name: impl Fn(&Change) -> String,
) -> Plot {
    let group = |change: &&Change| Group {
        label: name(change),
        bars: (change.costs.iter().enumerate())
            .map(|(side, cost)| {
                Bar::new(side, Estimate::exact(cost.ms * 1e6), milliseconds(cost.ms))
            })
            .collect(),
    };
    let groups = changes.iter().take(SCREENFUL / 2).map(group).collect();
    let axis = Axis::time("logged time");
    Bars::new(heading, axis, Series::all(names), groups).draw()
}
