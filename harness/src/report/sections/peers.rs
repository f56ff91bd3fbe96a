//! One table of all contenders: a row for each case, and a column for each of them.

use std::collections::HashMap;

use super::measurements::{case, status};
use crate::analysis::ratios::Ratio;
use crate::analysis::stats::{distinct, grouped};
use crate::analysis::{Conditions, Data, Point, Source};
use crate::record::{Doubt, Row};
use crate::report::table::{Cell, Table, Tone};
use crate::units;

/// A case under one set of conditions, and its rows.
type Line<'a> = ((&'a str, Conditions), Vec<(&'a Source, &'a Row)>);

/// The signs before a row's figure, and what they mean.
fn marks(row: &Row) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
    let doubt = row.doubt().map(|doubt| match doubt {
        Doubt::OverLimit => ("!", "over the limit"),
        Doubt::Busy => ("#", "busy"),
        Doubt::Stalls => ("~", "stalls"),
        Doubt::Overhead => ("^", "call overhead over a tenth"),
        Doubt::Disturbed => ("?", "disturbed"),
    });
    row.is_fallback
        .then_some(("*", "fallback"))
        .into_iter()
        .chain(doubt)
}

pub fn table(data: &Data) -> Table {
    let points = data.points.iter();
    let points: HashMap<_, _> = points
        .map(|p| (((p.text(), p.conditions), p.contender), p))
        .collect();
    let point = |line: &Line, contender: usize| -> Option<&Point> {
        points.get(&(line.0, contender)).copied()
    };
    let lines: Vec<Line> = grouped(data.rows(), |(_, row)| {
        (&*row.key.case, Conditions::of(&row.key))
    });
    let cell = |line: &Line, contender: usize| {
        let Some(own) = point(line, contender) else {
            let this = &data.contenders[contender];
            let mut rows = line
                .1
                .iter()
                .filter(|(_, row)| row.key.engine == this.engine);
            let untimed = rows.find(|(source, row)| {
                std::ptr::eq(*source, &data.sources[this.source]) && row.timing.is_none()
            });
            return untimed.map(|(_, row)| status(row)).unwrap_or_default();
        };
        let mut cell = match point(line, 0).filter(|_| contender > 0) {
            Some(lead) => Cell::number(Ratio::between(lead, own).value, units::factor),
            None => Cell::number(own.ns, units::time),
        };
        for (sign, _) in marks(own.row) {
            cell.text.insert_str(0, sign);
            cell.tone = Tone::Doubtful;
        }
        cell
    };
    let title = format!(
        "Measurements: {}'s time, and the others' as multiples",
        data.name(0)
    );
    let mut table = Table::of(title, &lines)
        .column("case", |(_, rows)| case(&rows[0]))
        .conditions(|((_, conditions), _)| *conditions)
        .column("time", |line| cell(line, 0))
        .percent("of limit", |line| point(line, 0)?.share());
    for contender in 1..data.contenders.len() {
        table = table.column(data.name(contender), |line| cell(line, contender));
    }
    let mut table = table.done();
    let used = distinct(data.points.iter().flat_map(|point| marks(point.row)));
    (table.shared).extend(
        used.iter()
            .map(|(sign, meaning)| format!("{sign} {meaning}")),
    );
    table
}
