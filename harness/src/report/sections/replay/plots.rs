//! A replay's cases as bars: what all their calls cost, and one call beside the log's.

use super::way_name;
use crate::analysis::Data;
use crate::analysis::replay::{Totals, Way};
use crate::record::{Cache, Estimate, LoggedTimes, ReplayCase};
use crate::report::plot::{Axis, Bar, Bars, Group, Heading, Plot, Scale, Series, palette};
use crate::report::sections::SCREENFUL;
use crate::{text, units};

pub(super) fn totals(data: &Data, totals: &Totals) -> Plot {
    let replay = totals.replay;
    let series = series(data, totals);
    // Where a steady pass changes no layout, the set-up's changes are all there is to show.
    let is_steady = replay
        .cases
        .iter()
        .any(|case| case.steady.is_some_and(|cost| cost.calls > 0));
    let calls = |case: &ReplayCase| {
        if is_steady {
            case.counted_calls()
        } else {
            case.calls
        }
    };
    let cases: Vec<_> = replay.cases.iter().filter(|case| calls(case) > 0).collect();
    // The sentences above it are long.
    let shown = ((SCREENFUL - 4) / series.len()).max(3);
    let groups = cases.iter().take(shown).map(|case| Group {
        label: format!(
            "{}, {}",
            data.case_name(&case.case),
            units::count(calls(case) as usize, "call")
        ),
        bars: bars(totals, case, calls(case) as f64, series.len()),
    });
    let groups = groups.collect();
    let title = if is_steady {
        "Measured cost to a steady pass"
    } else {
        "Measured cost to the model"
    };
    let heading = Heading::new(title, subtitle(totals, shown, cases.len()));
    let axis = Axis::new(
        "time of all its calls, less is better",
        Scale::Linear,
        units::short_time,
    );
    Bars::new(heading, axis, series, groups).draw()
}

pub(super) fn calls(data: &Data, totals: &Totals) -> Plot {
    const SHOWN: usize = 12;
    let cases = &totals.replay.cases;
    let mut series = series(data, totals);
    let logged = |logged: LoggedTimes| {
        let ms = Estimate {
            value: logged.median_ms,
            low: logged.min_ms,
            high: logged.max_ms,
        };
        // A log rounds its shortest times to zero, which has no logarithm.
        Bar::new(
            series.len(),
            ms.map(|ms| (ms * 1e6).max(1.0)),
            units::time(ms.value * 1e6),
        )
    };
    let groups = cases.iter().take(SHOWN).map(|case| Group {
        label: data.case_name(&case.case),
        bars: bars(totals, case, 1.0, series.len())
            .into_iter()
            .chain(case.logged.map(logged))
            .collect(),
    });
    let groups = groups.collect();
    series.push(Series {
        name: "logged: minimum, median, maximum".into(),
        color: palette::GREY,
    });
    let heading = Heading::new(
        "Time per call, measured here and logged",
        subtitle(totals, SHOWN, cases.len()),
    );
    let axis = Axis::new(
        "time per call (logarithmic), less is better",
        Scale::Log10,
        units::short_time,
    );
    Bars {
        markers: true,
        ..Bars::new(heading, axis, series, groups)
    }
    .draw()
}

/// An engine keeps its colour, and is paler where it is not warm.
fn series(data: &Data, totals: &Totals) -> Vec<Series> {
    let least = totals.ways.iter().map(|way| way.0).min().unwrap_or(0);
    let series = |&way: &Way| {
        let color = palette::SERIES[(way.0 - least) % palette::SERIES.len()];
        let color = if way.1 == Cache::Warm {
            color
        } else {
            palette::paler(color)
        };
        Series {
            name: way_name(data, way),
            color,
        }
    };
    totals
        .ways
        .iter()
        .take(2 * palette::SERIES.len())
        .map(series)
        .collect()
}

/// A bar for each of the first `ways`, of the time that so many calls take.
fn bars(totals: &Totals, case: &ReplayCase, calls: f64, ways: usize) -> Vec<Bar> {
    let bar = |(series, &way): (usize, &Way)| {
        let point = totals.point(case, way)?;
        let ns = point.ns.map(|ns| ns * calls);
        Some(Bar {
            limit: point.row.limit_ns().map(|limit| limit.value * calls),
            ..Bar::new(series, ns, units::time(ns.value))
        })
    };
    totals
        .ways
        .iter()
        .enumerate()
        .take(ways)
        .filter_map(bar)
        .collect()
}

fn subtitle(totals: &Totals, shown: usize, all: usize) -> String {
    let which = format!("the costliest {shown} of {all} cases");
    let file = text::shortened(&totals.replay.file, 60);
    text::joined(
        [
            &file,
            &units::count(totals.threads, "thread"),
            text::when(shown < all, &which),
        ],
        "; ",
    )
}
