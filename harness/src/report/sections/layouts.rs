//! Which layout? What each costs to hold, to reach and to use.

use layoutbench_layouts::{Descriptor, format_dims};

use super::{Role, Section};
use crate::analysis::layouts::{Choice, LEAST_SAVING, Study, Worth, waste};
use crate::analysis::stats::{greatest, grouped};
use crate::analysis::{Data, Point};
use crate::cases::Op;
use crate::report::plot::{Heading, Heat, Tile};
use crate::report::table::{Cell, Table};
use crate::text;
use crate::units::{self, time};

pub fn section(data: &Data) -> Option<Section> {
    let studies = Study::all(data);
    let first = studies.first()?;
    let mut section = Section::new("layouts", "Which layout?", Role::Asked);
    if !first.choices.is_empty() {
        let choices = [
            choice_finding(data, first),
            elsewhere_finding(data, &studies),
        ];
        section.findings = vec![text::joined(choices, " "), payback_finding(first)];
        section.remarks.push(format!(
            "A conversion pays for itself once the layers have saved its time and that of converting their output back. Savings under {} count as none, and larger ones within the noise as unknown. conv, depthwise and pool run through oneDNN, with the input and the output in the same layout and the weights packed beforehand.",
            units::percent(LEAST_SAVING)
        ));
    }
    section.findings.extend(unknown_finding(first));
    let costs = [conversion_finding(first), padding_finding(first)];
    section
        .findings
        .push(text::joined(costs.iter().flatten(), " "));
    let remark = format!("The sentences are about {}.", subtitle(first));
    section
        .remarks
        .extend((studies.len() > 1).then_some(remark));

    let used = Vec::from_iter(studies.iter().filter(|study| !study.choices.is_empty()));
    section.plot_each(&used, |study| use_heat(study).draw());
    section.plot_each(&studies, |study| conversion_heat(study).draw());
    section.show(layout_table(first));
    for (index, study) in studies.iter().enumerate() {
        section.brief.push(conversion_heat(study).table());
        if index > 0 {
            section.detail(layout_table(study));
        }
        section.detail(payback_table(study));
    }
    used.into_iter()
        .for_each(|study| section.show(use_table(study)));
    Some(section)
}

/// As the user spelt it, if they did.
fn name(study: &Study, layout: &Descriptor) -> String {
    let (names, tag) = (&study.points[0].run.layout_names, layout.spelling());
    let known = names.get(&tag).cloned().or_else(|| layout.usual_name());
    known.unwrap_or(tag)
}

/// `nhwc or nChw8c`.
fn any_of(study: &Study, layouts: &[&Descriptor]) -> String {
    text::joined(layouts.iter().map(|layout| name(study, layout)), " or ")
}

/// The uses, each with its window only if that tells it from another.
fn use_names<'c>(study: &Study, choices: impl IntoIterator<Item = &'c Choice<'c>>) -> String {
    let name = |choice: &Choice| match study
        .choices
        .iter()
        .filter(|it| it.of.op == choice.of.op)
        .count()
    {
        1 => choice.of.op.to_string(),
        _ => choice.of.to_string(),
    };
    text::listed(choices.into_iter().map(name))
}

fn subtitle(study: &Study) -> String {
    let (tensor, point) = (study.layouts[0], study.points[0]);
    let (dims, conditions) = (format_dims(tensor.dims()), point.conditions.in_full());
    format!("{} {dims}; {}, {conditions}", tensor.dtype(), point.engine)
}

/// As [`subtitle`], with the engine of the windows too.
fn use_subtitle(study: &Study) -> String {
    let other = study
        .points
        .iter()
        .find(|it| it.engine != study.points[0].engine);
    let other = other.map(|it| format!("; layers by {}", it.engine));
    subtitle(study) + &other.unwrap_or_default()
}

/// `2 threads`, and whatever else tells the study from the others.
fn conditions(data: &Data, study: &Study) -> String {
    let conditions = study.points[0].conditions;
    let (threads, varied) = (
        units::count(conditions.threads, "thread"),
        data.variation.varied(conditions),
    );
    match varied.starts_with(&threads) {
        true => varied,
        false => text::joined([threads, varied], ", "),
    }
}

fn choice_finding(data: &Data, study: &Study) -> String {
    let answer = |choice: &&Choice| match (choice.best(), choice.ranked.len()) {
        (only, 1) => format!("only {} was timed", any_of(study, &only)),
        (best, timed) if best.len() == timed => "no layout is clearly faster".into(),
        (best, _) => format!("{} is fastest", any_of(study, &best)),
    };
    let groups = grouped(&study.choices, answer).into_iter();
    let clauses =
        groups.map(|(answer, choices)| format!("{answer} for {}", use_names(study, choices)));
    format!(
        "On {}, {}.",
        conditions(data, study),
        text::joined(clauses, "; ")
    )
}

/// Whether the same engine's choices hold in its other conditions.
fn elsewhere_finding(data: &Data, studies: &[Study]) -> String {
    let first = &studies[0];
    let is_alike = |study: &&Study| study.points[0].contender == first.points[0].contender;
    let sentence = |study: &Study| {
        let changed = study.choices.iter().filter(|choice| {
            let earlier = first.choices.iter().find(|it| it.of == choice.of);
            earlier.is_some_and(|it| !choice.best().contains(&it.best()[0]))
        });
        let clause = |it| {
            format!(
                "{} for {}",
                any_of(study, &Choice::best(it)),
                use_names(study, [it])
            )
        };
        match text::joined(changed.map(clause), ", and ") {
            none if none.is_empty() => format!("That holds on {} too.", conditions(data, study)),
            changed => format!("On {} it is {changed}.", conditions(data, study)),
        }
    };
    text::joined(
        studies[1..].iter().filter(is_alike).take(2).map(sentence),
        " ",
    )
}

fn when_it_pays(worth: &Worth) -> String {
    match worth {
        Worth::Pays(_, 1) => "within 1 layer".into(),
        Worth::Pays(_, layers) => format!("after {layers} layers"),
        Worth::Never => "never".into(),
        Worth::Unknown => "unknown".into(),
    }
}

fn payback_finding(study: &Study) -> String {
    let (mut paying, mut never, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
    for choice in &study.choices {
        match &study.best_worth(choice) {
            worth @ Worth::Pays(payback, _) => {
                let layout = name(study, &payback.conversion.case.dst);
                paying.push(((when_it_pays(worth), layout), choice));
            }
            Worth::Never => never.push(choice),
            Worth::Unknown => unknown.push(choice),
        }
    }
    let groups = grouped(paying, |(answer, _)| answer.clone()).into_iter();
    let paying = groups.map(|((when, layout), choices)| {
        let uses = use_names(study, choices.into_iter().map(|(_, choice)| choice));
        format!("{when} of {uses} (in {layout})")
    });
    let start = name(study, study.layouts[0]);
    let sentences = [
        (
            format!("Converting from {start} and back pays for itself"),
            text::joined(paying, "; "),
            "",
        ),
        (
            format!("No conversion from {start} pays for itself in"),
            use_names(study, never),
            "",
        ),
        (
            format!("Whether a conversion from {start} pays for itself in"),
            use_names(study, unknown),
            " is unknown",
        ),
    ];
    let said = sentences.iter().filter(|(_, uses, _)| !uses.is_empty());
    text::joined(
        said.map(|(opening, uses, end)| format!("{opening} {uses}{end}.")),
        " ",
    )
}

fn unknown_finding(study: &Study) -> Option<String> {
    let has_window = study
        .choices
        .iter()
        .any(|choice| choice.of.window.is_some());
    let finding = match (&study.choices[..], study.layouts[0].rank()) {
        ([], _) => "No use of the tensor was timed, so which layout suits its consumer is unknown.",
        (_, 3..=5) if !has_window => {
            "Only memory-bound uses were timed. A convolution may favour another layout by far more than they do: that is unknown here."
        }
        _ => return None,
    };
    Some(finding.into())
}

fn conversion_finding(study: &Study) -> Option<String> {
    let describe = |Point { case, ns, .. }: &&Point| {
        format!(
            "{} ({} to {})",
            time(ns.value),
            name(study, &case.src),
            name(study, &case.dst)
        )
    };
    let copy = study.on(Op::Copy, study.layouts[0]).map(|copy| {
        let layout = name(study, &copy.case.src);
        format!("; a plain copy takes {} in {layout}", time(copy.ns.value))
    });
    let ranked = study.conversions();
    Some(
        match (ranked.first().map(describe), ranked.last().map(describe)) {
            (Some(best), Some(worst)) => {
                let threads = units::count(ranked[0].conditions.threads, "thread");
                let copy = copy.unwrap_or_default();
                format!("Conversions on {threads} take from {best} to {worst}{copy}.")
            }
            _ => format!("There is no conversion to compare{}.", copy?),
        },
    )
}

fn padding_finding(study: &Study) -> Option<String> {
    let worst = greatest(&study.layouts, |layout| waste(layout))?;
    let (name, share) = (name(study, worst), units::percent(waste(worst)));
    let size = units::bytes(worst.padded_bytes() as u64);
    Some(match worst.has_padding() {
        true => format!("Padding wastes most in {name}: {share} of its {size}."),
        false => format!("No layout needs padding: each holds {size}."),
    })
}

fn layout_names(study: &Study) -> Vec<String> {
    study.layouts.iter().map(|it| name(study, it)).collect()
}

fn use_heat(study: &Study) -> Heat {
    let tile = |choice: &Choice, layout: &&Descriptor| {
        let ns = choice.on(layout)?.ns.value;
        Some(Tile {
            cost: ns / choice.ranked[0].ns.value,
            text: time(ns),
            detail: match study.worth(choice, layout) {
                worth @ Worth::Pays(..) => format!("pays {}", when_it_pays(&worth)),
                _ => String::new(),
            },
        })
    };
    let start = name(study, study.layouts[0]);
    let subtitle = format!("{}; from {start}", use_subtitle(study));
    Heat {
        heading: Heading::new(
            "Time for one layer, and when converting there and back pays",
            subtitle,
        ),
        rows: (
            "use",
            study.choices.iter().map(|it| it.of.to_string()).collect(),
        ),
        columns: ("layout", layout_names(study)),
        tiles: Heat::tiles(&study.choices, &study.layouts, tile),
        scale: ("time over the use's fastest", units::factor),
    }
}

fn conversion_heat(study: &Study) -> Heat {
    let layouts = &study.layouts;
    let share = |share| format!("{} of limit", units::percent(share));
    let tile = |point: &Point| Tile {
        cost: point.ns.value,
        text: time(point.ns.value),
        detail: point.share().map(share).unwrap_or_default(),
    };
    let subtitle = format!("{}; the diagonal is a copy", subtitle(study));
    Heat {
        heading: Heading::new("Time to convert", subtitle),
        rows: ("from", layout_names(study)),
        columns: ("to", layout_names(study)),
        tiles: Heat::tiles(layouts, layouts, |a, b| study.conversion(a, b).map(tile)),
        scale: ("time", time),
    }
}

fn layout_table(study: &Study) -> Table {
    let mut table = Table::of(format!("Each layout: {}", subtitle(study)), &study.layouts)
        .column("layout", |layout| name(study, layout))
        .column("tag", |layout| layout.spelling())
        .column("footprint", |layout| Cell::bytes(layout.byte_size() as u64))
        .percent("padding", |layout| waste(layout));
    for op in [Op::Copy, Op::ZeroPad] {
        table = table.time(op.name(), |layout| study.on(op, layout).map(|it| it.ns));
    }
    table.done()
}

fn use_table(study: &Study) -> Table {
    let mut table = Table::of(format!("Each use: {}", use_subtitle(study)), &study.choices)
        .column("use", |choice| choice.of.to_string());
    for layout in &study.layouts {
        table = table.time(&name(study, layout), |choice| {
            choice.on(layout).map(|it| it.ns)
        });
    }
    let pays = |choice| match &study.best_worth(choice) {
        worth @ Worth::Pays(payback, _) => {
            format!(
                "{} ({})",
                when_it_pays(worth),
                name(study, &payback.conversion.case.dst)
            )
        }
        worth => when_it_pays(worth),
    };
    table
        .column("fastest", |choice| match choice.best() {
            all if all.len() == study.layouts.len() => "any".into(),
            best => name(study, best[0]),
        })
        .column("there and back pays", pays)
        .done()
}

fn payback_table(study: &Study) -> Table {
    let title = format!("Conversions that pay for themselves: {}", subtitle(study));
    Table::of(title, &study.paybacks())
        .column("from", |it| name(study, &it.conversion.case.src))
        .column("to", |it| name(study, &it.conversion.case.dst))
        .column("use", |it| it.of.to_string())
        .time("conversion", |it| it.conversion.ns)
        .time("saved per layer", |it| it.saved_ns)
        .column("layers to pay back", |it| it.layers)
        .column("with the way back", |it| it.layers_with_return)
        .done()
}
