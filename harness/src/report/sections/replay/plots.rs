//! A replay as bars: what each line or case costs the model, and one call beside the file's.

use super::{line_name, our_name, sentences, way_name};
use crate::analysis::Data;
use crate::analysis::replay::{Line, Totals, Way};
use crate::record::{Cache, Estimate, LoggedTimes, ReplayCase, Site};
use crate::report::plot::{Axis, Bar, Bars, Group, Heading, Plot, Scale, Series, palette};
use crate::report::sections::SCREENFUL;
use crate::{text, units};

/// The figures of the headline: what all moves take in the model, and then the costliest lines.
pub(super) fn lines(data: &Data, totals: &Totals, lines: &[Line]) -> Plot {
    const SHOWN: usize = 6;
    let bar = |series, ms: f64| Bar::new(series, Estimate::exact(ms * 1e6), units::time(ms * 1e6));
    let group = |label, sites: &[&Site], ms| {
        let limit = totals.limit_ms(sites).map(|ms| ms * 1e6);
        let ours = totals.our_ms(sites).map(|ms| bar(1, ms));
        let bars = [Bar {
            limit,
            ..bar(0, ms)
        }]
        .into_iter()
        .chain(ours)
        .collect();
        Group { label, bars }
    };
    let (all_ms, whole_ms) = totals.logged_ms().unwrap_or_default();
    let mut groups = vec![group(
        "all moves".into(),
        &Vec::from_iter(&totals.sites),
        all_ms,
    )];
    for line in lines.iter().take(SHOWN) {
        let operator = text::aside(text::when(
            line.sites[0].source.is_some(),
            &line.operators(),
        ));
        groups.push(group(
            line_name(data, line) + &operator,
            &line.sites,
            line.cost.ms,
        ));
    }
    let title = format!(
        "Moves take {} of {}",
        units::share((all_ms / whole_ms).min(1.0)),
        sentences::whole(totals.replay, whole_ms)
    );
    let heading = Heading::new(title, subtitle(totals, SHOWN, lines.len()));
    let alone = (!totals.ours.is_empty()).then(|| format!("{}, by itself", our_name(data, totals)));
    let series = Series::all(["in the model".to_owned()].into_iter().chain(alone));
    let axis = Axis::time("time of all its calls");
    Bars::new(heading, axis, series, groups).draw()
}

/// What the cases take as measured: for a file without times, or whose passes move nothing.
pub(super) fn totals(data: &Data, totals: &Totals) -> Plot {
    let (cases, series) = (&totals.replay.cases, series(data, totals));
    // The sentences above it are long.
    let shown = ((SCREENFUL - 4) / series.len()).max(3);
    let groups = cases.iter().take(shown).map(|case| Group {
        label: format!(
            "{}, {}",
            data.case_name(&case.case),
            units::count(case.calls as usize, "call")
        ),
        bars: bars(totals, case, case.calls as f64, series.len()),
    });
    let groups = groups.collect();
    let heading = Heading::new(
        "Measured cost to the model",
        subtitle(totals, shown, cases.len()),
    );
    let axis = Axis::time("time of all its calls");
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
    let which = format!("the costliest {shown} of {all}");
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
