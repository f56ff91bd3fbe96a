//! What a report's first screen says, and which tables the terminal shows.

use serde::Serialize;

use super::plot::Plot;
use super::sections::method::{self, Provenance};
use super::sections::{self, Role, Section, problems};
use super::table::Table;
use crate::analysis::stats::{distinct, grouped};
use crate::analysis::{Data, Source};
use crate::record::{Run, Verdicts};
use crate::{text, units};

/// The sentences that fit on the first screen beside a plot.
const MOST_SENTENCES: usize = 4;
const MOST_ALERTS: usize = 3;
/// With more runs than this, the first screen compares them and their answers stand below it.
const MOST_ANSWERS: usize = 4;

/// A report, before it is given a format.
#[derive(Debug, Serialize)]
pub struct Document {
    pub title: String,
    pub byline: String,
    pub alerts: Vec<String>,
    pub answer: Vec<String>,
    pub plot: Option<Plot>,
    pub sections: Vec<Section>,
    pub provenance: Vec<Provenance>,
    /// The tables of the terminal and the summary, in order.
    #[serde(skip)]
    pub brief: Vec<Table>,
    /// Whether the summary is meant for a pull request, where files cannot be linked.
    #[serde(skip)]
    pub judges: bool,
    /// Whether the terminal shows the answer above the tables, if all fit one screen.
    #[serde(skip)]
    pub answer_leads: bool,
    /// Each plot, the first screen's first, and the name of its file.
    #[serde(skip)]
    pub files: Vec<(String, Plot)>,
}

impl Document {
    /// `comparison` holds verdicts on the sources, as opposed to those within one of them.
    pub fn new(sources: &[Source], comparison: Option<&Verdicts>) -> Self {
        use Role::{Asked, General, Leading, Measurements, Problems};

        let data = Data::new(sources, comparison);
        let mut sections = sections::all(&data);
        let playing = |roles: &[Role]| -> Vec<&Section> {
            let with = |&role: &Role| sections.iter().filter(move |section| section.role == role);
            roles.iter().flat_map(with).collect()
        };
        // A command with a question of its own shows the answer to that; `run` shows its rows.
        let (answering, doubting, briefed): (&[_], &[_], &[_]) = match sections[0].role {
            _ if data.only_verdicts() => (&[Asked], &[], &[Asked]),
            Asked => (&[Asked], &[Problems], &[Problems, Asked]),
            _ => (
                &[Leading, General],
                &[Problems],
                &[Measurements, Problems, Leading, General],
            ),
        };
        let answer = if has_own_answers(&data) {
            let across = (sections.iter()).filter(|it| it.id == "speedups" && it.role == Leading);
            let mut answer = answer(&Vec::from_iter(across));
            // Each run's own answer names its doubts.
            answer.extend(sources.iter().flat_map(own_answer));
            answer
        } else {
            let mut answer = answer(&playing(answering));
            let doubts = playing(doubting).into_iter().flat_map(|it| &it.findings);
            answer.extend(doubts.map(|doubt| text::shortened(doubt, 260)));
            answer
        };
        let brief = playing(briefed)
            .into_iter()
            .flat_map(|section| &section.brief);
        let brief = brief
            .filter(|table| !table.rows.is_empty())
            .cloned()
            .collect();

        let files = files(&sections);
        let lead = &mut sections[0];
        lead.findings.retain(|finding| !answer.contains(finding));
        let plot = (!lead.plots.is_empty()).then(|| lead.plots.remove(0));
        for section in &mut sections {
            section.main_tables.retain(|table| !table.rows.is_empty());
            section.tables.retain(|table| !table.rows.is_empty());
        }
        sections.retain(|section| !section.is_empty());
        Self {
            title: title(&data),
            byline: byline(&data),
            alerts: alerts(&data),
            answer,
            plot,
            sections,
            provenance: method::provenance(&data),
            brief,
            judges: data.only_verdicts(),
            answer_leads: data.only_logs(),
            files,
        }
    }
}

/// Whether a few runs stand side by side, and some asked a question that the others do not answer.
fn has_own_answers(data: &Data) -> bool {
    let asks = |Source { run, .. }: &Source| {
        run.settings.describes_machine || !["run", "bench"].contains(&&*run.settings.kind)
    };
    (2..=MOST_ANSWERS).contains(&data.sources.len())
        && !data.only_verdicts()
        && data.sources.iter().any(asks)
}

fn own_answer(source: &Source) -> Vec<String> {
    let alone = Document::new(std::slice::from_ref(source), None).answer;
    Vec::from_iter(
        alone
            .iter()
            .map(|sentence| format!("{}: {sentence}", source.name)),
    )
}

fn alerts(data: &Data) -> Vec<String> {
    // A comparison brings its own warnings about its two runs.
    let mut alerts = data
        .comparison
        .map_or_else(|| problems::alerts(data), |_| Vec::new());
    alerts.extend(
        data.verdicts
            .iter()
            .flat_map(|verdicts| verdicts.warnings.clone()),
    );
    if alerts.len() > MOST_ALERTS {
        let rest = alerts.split_off(MOST_ALERTS - 1);
        alerts.push(text::shortened(&rest.join(" "), 400));
    }
    alerts
}

/// The leading section's sentences, leaving room for the first of the next ones.
fn answer(sections: &[&Section]) -> Vec<String> {
    if let [first, ..] = sections
        && first.is_all_answer
    {
        return first.findings.clone();
    }
    let room = MOST_SENTENCES - usize::from(sections.len() > 1);
    let shares = sections
        .iter()
        .zip([room].into_iter().chain(std::iter::repeat(1)));
    let sentences = shares.flat_map(|(section, most)| section.findings.iter().take(most));
    sentences.take(MOST_SENTENCES).cloned().collect()
}

fn files(sections: &[Section]) -> Vec<(String, Plot)> {
    let mut files = Vec::new();
    for (id, alike) in grouped(sections, |section| section.id) {
        let plots = (1..).zip(alike.iter().flat_map(|section| &section.plots));
        files.extend(plots.map(|(number, plot)| (format!("{id}-{number}.svg"), plot.clone())));
    }
    files
}

fn title(data: &Data) -> String {
    let kinds = distinct(data.sources.iter().map(|source| &source.run.settings.kind));
    let subject = match data.sources {
        [only] => only.run.settings.label.clone().unwrap_or_default(),
        all => text::listed(all.iter().map(|source| source.name.clone())),
    };
    let parts = match kinds[..] {
        _ if data.comparison.is_some() => return "layoutbench compare".into(),
        [kind] => [format!("layoutbench {kind}"), subject],
        _ => ["layoutbench report".into(), subject],
    };
    text::shortened(&text::joined(parts, ": "), 90)
}

fn byline(data: &Data) -> String {
    if data.only_logs() {
        return "Logged times only; nothing was measured here".into();
    }
    let of_all = |fact: fn(&Run) -> &str| {
        let facts = data.sources.iter().map(|source| fact(&source.run));
        text::listed(distinct(facts.map(|fact| text::shortened(fact, 60))))
    };
    let cpus = of_all(|run| &run.host.cpu);
    let days = of_all(|run| run.started.split('T').next().unwrap_or_default());
    text::joined([cpus, days, units::count(data.rows().len(), "row")], " · ")
}
