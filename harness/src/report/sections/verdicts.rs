//! Did this commit make it worse?

use super::{Role, Section};
use crate::analysis::stats::grouped;
use crate::analysis::{Conditions, Data, Variation};
use crate::record::{Conclusion, Judged, Standing, Verdict, Verdicts};
use crate::report::plot::{Axis, Bar, Bars, Group, Heading, Plot, Series, palette};
use crate::report::table::{Cell, Table, Tone};
use crate::text;
use crate::units;

/// In the terminal and the summary, longer tables leave out what is unchanged.
const MOST_ROWS: usize = 40;
const MOST_BARS: usize = 24;

pub fn sections(data: &Data) -> Vec<Section> {
    let all = data.verdicts.iter();
    all.map(|verdicts| section(data, verdicts)).collect()
}

fn section(data: &Data, verdicts: &Verdicts) -> Section {
    let role = Role::Asked.when(data.only_verdicts());
    let mut cases: Vec<&Judged> = verdicts.cases.iter().collect();
    let size = |case: &Judged| case.ratio.map_or(0.0, |ratio| ratio.value.ln().abs());
    cases.sort_by(|a, b| {
        (a.verdict, a.allowed)
            .cmp(&(b.verdict, b.allowed))
            .then(size(b).total_cmp(&size(a)))
    });
    let variation = Variation::among(cases.iter().map(|case| Conditions::of(&case.key)));
    let engines = grouped(&cases, |case| &case.key.engine).len();
    let name = |case: &Judged| {
        let engine = text::when(engines > 1, &case.key.engine);
        let subject = text::joined([&data.case_name(&case.key.case), engine], ", ");
        variation.label(&subject, Conditions::of(&case.key))
    };

    let mut section = Section::new("verdicts", "Verdicts", role);
    section.findings.push(conclusion(verdicts, &cases));
    for (verdict, alike) in grouped(&cases, |case| case.verdict) {
        let described = alike
            .iter()
            .map(|case| format!("{}{}", name(case), text::aside(&evidence(case))));
        let start = match verdict {
            Verdict::Crashed => "Head crashed on",
            Verdict::Wrong => "Head's output is wrong on",
            Verdict::Declined => "Head declines",
            Verdict::Skipped if alike.iter().any(|case| !case.unsupported) => "Not measured:",
            Verdict::Slower => "Slower:",
            Verdict::NotReached => "Not reached:",
            Verdict::Undecided => "Undecided:",
            Verdict::Faster => "Faster:",
            _ => continue,
        };
        section
            .findings
            .push(format!("{start} {}.", text::some_cases(described)));
    }
    section.remarks.push(format!(
        "Base is {}; head is {}. {}",
        verdicts.base, verdicts.head, verdicts.method
    ));
    section
        .plots
        .extend(plot(verdicts, &cases, &variation.shared(), name));
    section
        .tables
        .push(table(data, "Each case", verdicts, &cases));
    let title = if cases.len() > MOST_ROWS {
        cases.retain(|case| case.verdict != Verdict::Unchanged);
        "Each case but the unchanged"
    } else {
        "Each case"
    };
    // A history has its own table.
    if !data.ran("history") {
        section.brief.push(table(data, title, verdicts, &cases));
    }
    section
}

fn conclusion(verdicts: &Verdicts, cases: &[&Judged]) -> String {
    let counts = grouped(cases, |case| {
        (
            case.verdict,
            case.allowed && case.verdict == Verdict::Slower,
        )
    });
    let counts = counts.into_iter().map(|((verdict, allowed), cases)| {
        format!(
            "{} {verdict}{}",
            cases.len(),
            if allowed { " but allowed" } else { "" }
        )
    });
    let start = match verdicts.conclusion() {
        Conclusion::Passed | Conclusion::PassedInPart if verdicts.report_only => {
            "Passed, as only wrong outputs fail"
        }
        Conclusion::Passed => "Passed",
        Conclusion::PassedInPart => {
            let applicable = cases.len() - verdicts.count(Standing::NotApplicable);
            &format!(
                "Passed on only {} of {} (--strict would fail)",
                applicable - verdicts.count(Standing::Unproven),
                units::count(applicable, "case")
            )
        }
        Conclusion::Undecided => "Not passed, for want of evidence",
        Conclusion::NothingCompared => "Not passed, as no case could be compared",
        Conclusion::Unfinished => "Not passed, as the run is unfinished",
        Conclusion::Failed => "Failed",
    };
    let counts = if cases.is_empty() {
        "no cases".into()
    } else {
        text::listed(counts)
    };
    format!(
        "{start}: {counts}, at a threshold of {}%.",
        units::short_number(verdicts.threshold_percent)
    )
}

/// The change in time, or else why there is none.
fn evidence(case: &Judged) -> String {
    match case.ratio {
        Some(_) if case.by_startup => {
            let [base, head] =
                [case.base_ns, case.head_ns].map(|ns| units::time(ns.unwrap_or(0.0)));
            format!("{head} against {base} for {}", case.note)
        }
        Some(ratio) if case.verdict == Verdict::Undecided && !case.note.is_empty() => {
            format!("{}; {}", units::change(ratio.value), case.note)
        }
        Some(ratio) if case.verdict == Verdict::Undecided => format!(
            "{} to {}",
            units::change(ratio.low),
            units::change(ratio.high)
        ),
        Some(ratio) if case.by_total_time => {
            format!("{} in total time", units::change(ratio.value))
        }
        Some(ratio) => format!("{} in time", units::change(ratio.value)),
        None => text::shortened(&case.note, 120),
    }
}

fn plot(
    verdicts: &Verdicts,
    cases: &[&Judged],
    shared: &str,
    name: impl Fn(&Judged) -> String,
) -> Option<Plot> {
    const KINDS: [(Verdict, palette::Color); 4] = [
        (Verdict::Unchanged, palette::GREY),
        (Verdict::Slower, palette::VERMILION),
        (Verdict::Undecided, palette::ORANGE),
        (Verdict::Faster, palette::BLUE),
    ];
    let group = |case: &&Judged| {
        let ratio = case.ratio?;
        let series = KINDS
            .iter()
            .position(|(verdict, _)| *verdict == case.verdict)?;
        let bar = Bar::new(
            series,
            ratio.map(|ratio| 100.0 * (ratio - 1.0)),
            units::change(ratio.value),
        );
        Some(Group {
            label: name(case),
            bars: vec![bar],
        })
    };
    let groups: Vec<Group> = cases.iter().filter_map(group).take(MOST_BARS).collect();
    groups.first()?;
    let selection = match verdicts.compared() {
        all if all > groups.len() => format!("the {} most notable of {all} cases", groups.len()),
        _ => String::new(),
    };
    let sides = format!(
        "{} against {}",
        text::shortened(&verdicts.head, 48),
        text::shortened(&verdicts.base, 48)
    );
    let heading = Heading::new(
        "Change in time from base to head",
        text::joined([&sides, shared, &selection], "; "),
    );
    let axis = Axis::change();
    let series = KINDS.map(|(verdict, color)| Series {
        name: verdict.to_string(),
        color,
    });
    let bars = Bars {
        markers: true,
        band: Some((verdicts.threshold_percent, "within the threshold".into())),
        interval: "interval",
        ..Bars::new(heading, axis, series.into(), groups)
    };
    Some(bars.draw())
}

fn table(data: &Data, title: &str, verdicts: &Verdicts, cases: &[&Judged]) -> Table {
    let verdict = |case: &&Judged| {
        let tone = match case.verdict {
            _ if verdicts.standing(case) == Standing::Failed => Tone::Bad,
            Verdict::Faster => Tone::Good,
            Verdict::Unchanged => Tone::Plain,
            _ => Tone::Doubtful,
        };
        let needs_it = matches!(case.verdict, Verdict::Slower | Verdict::Undecided);
        let allowed = text::when(case.allowed && needs_it, "allowed");
        Cell::from(format!("{}{}", case.verdict, text::aside(allowed))).toned(tone)
    };
    let is_scaled = verdicts.by_share && verdicts.compared() > 0;
    let head = if is_scaled { "head, scaled" } else { "head" };
    Table::of(title, cases)
        .column("verdict", verdict)
        .case(data, |case| Some(&case.key.case))
        .if_varied("engine", |case| case.key.engine.as_str())
        .conditions(|case| Conditions::of(&case.key))
        .time("base", |case| case.base_ns)
        .time(head, |case| case.judged_head_ns())
        .change("change", |case| case.ratio)
        .interval("interval", |case| case.ratio, units::change)
        .column("note", |case| case.note.as_str())
        .done()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Estimate, Key};

    #[test]
    fn a_case_that_neither_side_runs_is_not_counted_as_passed() {
        let mut cases = [Verdict::Unchanged, Verdict::Undecided, Verdict::Skipped]
            .map(|verdict| Judged::new(Key::default(), verdict, ""));
        cases[0].ratio = Some(Estimate::exact(1.0));
        cases[2].unsupported = true;
        let verdicts = Verdicts {
            cases: cases.into(),
            ..Verdicts::default()
        };
        let said = conclusion(&verdicts, &Vec::from_iter(&verdicts.cases));
        assert!(said.starts_with("Passed on only 1 of 2 cases"), "{said}");
    }
}
