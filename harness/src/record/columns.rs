//! `results.csv`: a line per row, for scripts and spreadsheets.

use std::path::Path;

use anyhow::Result;

use super::{Estimate, Row, Run, Timing, write_files};

pub(super) const FILE: &str = "results.csv";

type Column = (&'static str, fn(&Run, &Row) -> String);

/// Scripts are written against these names: add columns, never rename one.
const COLUMNS: &[Column] = &[
    ("case", |_, row| text(&row.key.case)),
    ("engine", |_, row| text(&row.key.engine)),
    ("isa", |_, row| text(&row.key.isa)),
    ("threads", |_, row| row.key.threads.to_string()),
    ("cache", |_, row| row.key.cache.to_string()),
    ("pages", |_, row| row.key.pages.to_string()),
    ("cpu_node", |_, row| or_blank(row.key.cpu_node)),
    ("src_node", |_, row| or_blank(row.key.src_node)),
    ("dst_node", |_, row| or_blank(row.key.dst_node)),
    ("pages_placed", |_, row| number(row.evidence.pages_placed)),
    ("status", |_, row| row.status.to_string()),
    ("note", |_, row| text(&row.note)),
    ("bytes", |_, row| row.bytes.to_string()),
    ("median_ns", |_, row| value(row.ns())),
    ("median_ns_low", |_, row| low(row.ns())),
    ("median_ns_high", |_, row| high(row.ns())),
    ("gbps", |_, row| value(row.gbps())),
    ("gbps_low", |_, row| low(row.gbps())),
    ("gbps_high", |_, row| high(row.gbps())),
    ("limit_gbps", |_, row| value(row.limit_gbps())),
    ("limit_gbps_low", |_, row| low(row.limit_gbps())),
    ("limit_gbps_high", |_, row| high(row.limit_gbps())),
    ("of_limit", |_, row| value(row.of_limit())),
    ("of_limit_low", |_, row| low(row.of_limit())),
    ("of_limit_high", |_, row| high(row.of_limit())),
    ("limit_method", |_, row| {
        or_blank(row.limit.as_ref().map(|limit| text(&limit.method)))
    }),
    ("plan_ns", |_, row| number(row.plan_ns)),
    ("samples", |_, row| {
        or_blank(row.timing.as_ref().map(|timing| timing.samples_ns.len()))
    }),
    ("calls_per_sample", |_, row| {
        or_blank(row.timing.as_ref().map(|timing| timing.calls_per_sample))
    }),
    ("huge_share", |_, row| number(row.evidence.huge_share)),
    ("cpus", |_, row| crate::units::ranges(&row.evidence.cpus)),
    ("page_faults", |_, row| or_blank(row.evidence.page_faults)),
    ("context_switches", |_, row| {
        or_blank(row.evidence.context_switches)
    }),
    ("migrations", |_, row| or_blank(row.evidence.migrations)),
    ("cycles_per_byte", |_, row| {
        number(row.evidence.per_byte.cycles)
    }),
    ("instructions_per_byte", |_, row| {
        number(row.evidence.per_byte.instructions)
    }),
    ("cache_misses_per_byte", |_, row| {
        number(row.evidence.per_byte.cache_misses)
    }),
    ("tlb_misses_per_byte", |_, row| {
        number(row.evidence.per_byte.tlb_misses)
    }),
    ("flags", |_, row| text(&row.flag_sentences())),
    ("label", |run, _| {
        or_blank(run.settings.label.as_deref().map(text))
    }),
    ("host", |run, _| text(&run.host.name)),
    ("commit", |run, _| {
        or_blank(run.host.commit.as_deref().map(text))
    }),
    ("started", |run, _| text(&run.started)),
    ("implementation", |_, row| text(&row.implementation)),
    ("fallback", |_, row| {
        if row.is_fallback { "fallback" } else { "" }.into()
    }),
    ("mean_ns", |_, row| {
        number(row.timing.as_ref().map(Timing::mean_ns))
    }),
    ("user_commit", |run, _| {
        or_blank(run.settings.user_commit.as_deref().map(text))
    }),
    ("empty_call_ns", |_, row| number(row.empty_call_ns)),
    ("failed_probes", |_, row| {
        let name = |(probe, _)| serde_json::json!(probe).as_str().map(String::from);
        crate::text::joined(row.probes.failed().filter_map(name), " ")
    }),
    ("offset", |_, row| row.key.offsets.dst.to_string()),
    ("src_offset", |_, row| row.key.offsets.src.to_string()),
    ("page_nodes", |_, row| {
        row.evidence.page_nodes_text(|share| share.to_string())
    }),
];

/// Writes the rows of `runs` to `results.csv` in `folder`, which holds no run of its own.
pub fn write_results<'a>(folder: &Path, runs: impl IntoIterator<Item = &'a Run>) -> Result<()> {
    write_files(folder, &[(FILE.into(), String::from_utf8(table(runs)?)?)])
}

pub(super) fn table<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Result<Vec<u8>> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(COLUMNS.iter().map(|(name, _)| name))?;
    for run in runs {
        for row in &run.rows {
            csv.write_record(fields(run, row))?;
        }
    }
    Ok(csv.into_inner()?)
}

pub(super) fn line(run: &Run, row: &Row) -> Result<Vec<u8>> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(fields(run, row))?;
    Ok(csv.into_inner()?)
}

fn fields<'a>(run: &'a Run, row: &'a Row) -> impl Iterator<Item = String> + 'a {
    COLUMNS.iter().map(|(_, field)| field(run, row))
}

/// A spreadsheet would run a field that starts like a formula; an apostrophe makes it text.
fn text(text: &str) -> String {
    let formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{text}", if formula { "'" } else { "" })
}

fn or_blank(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn number(value: Option<f64>) -> String {
    or_blank(value.map(crate::units::seven_digits))
}

fn value(estimate: Option<Estimate>) -> String {
    number(estimate.map(|estimate| estimate.value))
}

fn low(estimate: Option<Estimate>) -> String {
    number(estimate.map(|estimate| estimate.low))
}

fn high(estimate: Option<Estimate>) -> String {
    number(estimate.map(|estimate| estimate.high))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::record::testing::{row, run};
    use crate::record::{Node, Status};

    fn written(run: Run) -> Vec<HashMap<String, String>> {
        let scratch = tempfile::tempdir().unwrap();
        write_results(scratch.path(), [&run]).unwrap();
        let csv = csv::Reader::from_path(scratch.path().join(FILE)).unwrap();
        csv.into_deserialize().map(Result::unwrap).collect()
    }

    #[test]
    fn rows_have_the_columns_of_the_contract() {
        let mut timed = row("copy f32 250 a", "layoutbench", 300.0, 100.0);
        timed.key.src_node = Some(Node::Interleaved);
        timed.key.dst_node = Some(Node::Id(2));
        timed.evidence.pages_placed = Some(1.0);
        let wrong = Row::untimed(timed.key.clone(), 2000, Status::Wrong, "at [3], \"x\"");
        let rows = written(run([timed, wrong]));
        for (column, timed, wrong) in [
            ("case", "copy f32 250 a", "copy f32 250 a"),
            ("cpu_node", "", ""),
            ("src_node", "interleaved", "interleaved"),
            ("dst_node", "2", "2"),
            ("pages_placed", "1", ""),
            ("status", "ok", "wrong"),
            ("note", "", "at [3], \"x\""),
            ("bytes", "2000", "2000"),
            ("median_ns", "300", ""),
            ("gbps", "6.666667", ""),
            ("limit_gbps", "20", ""),
            ("of_limit", "0.3333333", ""),
        ] {
            assert_eq!(
                [&rows[0][column], &rows[1][column]],
                [timed, wrong],
                "{column}"
            );
        }
    }

    #[test]
    fn formulas_become_text() {
        let mut run = run([row("copy u8 1 a", "@SUM(A1)", 2.0, 1.0)]);
        run.settings.label = Some("\t=1+1".into());
        let rows = written(run);
        assert_eq!(
            [&rows[0]["engine"], &rows[0]["label"]],
            ["'@SUM(A1)", "'\t=1+1"]
        );
    }
}
