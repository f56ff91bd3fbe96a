//! Which layout? What each costs to hold, to reach and to use.

use layoutbench_layouts::{Descriptor, format_dims};

use super::{Role, Section};
use crate::analysis::layouts::{LEAST_SAVING, Payback, Study, is_cheaper, waste};
use crate::analysis::stats::greatest;
use crate::analysis::{Data, Point};
use crate::cases::Op;
use crate::report::plot::{Axis, Bar, Bars, Group, Heading, Heat, Plot, Series, Tile};
use crate::report::table::{Cell, Table};
use crate::text;
use crate::units::{self, time};

pub fn section(data: &Data) -> Option<Section> {
    let studies = Study::all(data);
    let first = studies.first()?;
    let mut section = Section::new("layouts", "Which layout?", Role::Asked);
    if first.uses().is_empty() {
        section.remarks.push("What a layout costs to use (bias and mean) is measured for f32 tensors of rank 2 or more, by engines that have those kernels.".into());
    } else {
        section.findings = vec![use_finding(first), payback_finding(first)];
        section.remarks.push(format!(
            "A use is one bias (per-channel scale and add) or one mean (per channel). A conversion pays for itself once the uses have saved its time; savings under {}, or within the intervals, count as none.",
            units::percent(LEAST_SAVING)
        ));
    }
    section.findings.extend(conversion_finding(first));
    section.findings.extend(padding_finding(first));
    let remark = format!("The sentences are about {}.", subtitle(first));
    section
        .remarks
        .extend((studies.len() > 1).then_some(remark));
    section.plot_each(&studies, |study| heat(study).draw());
    let used = Vec::from_iter(studies.iter().filter(|study| !study.uses().is_empty()));
    section.plot_each(&used, |study| use_plot(study));
    for study in &studies {
        section.brief.push(heat(study).table());
        section.show(layout_table(study));
        section.show(payback_table(study));
    }
    Some(section)
}

/// As the user spelt it, if they did.
fn name(study: &Study, layout: &Descriptor) -> String {
    let (names, tag) = (&study.points[0].run.layout_names, layout.spelling());
    names.get(&tag).cloned().unwrap_or(tag)
}

/// `nchw to nhwc`.
fn route(study: &Study, Point { case, .. }: &Point) -> String {
    format!("{} to {}", name(study, &case.src), name(study, &case.dst))
}

fn subtitle(study: &Study) -> String {
    let (tensor, point) = (study.layouts[0], study.points[0]);
    let (dims, conditions) = (format_dims(tensor.dims()), point.conditions.in_full());
    format!("{} {dims}; {}, {conditions}", tensor.dtype(), point.engine)
}

fn use_finding(study: &Study) -> String {
    let time_in = |it: &Point| format!("{} ({})", name(study, &it.case.src), time(it.ns.value));
    let clause = |op| match study.ranked(op)[..] {
        [best, .., worst] if is_cheaper(best, worst) => {
            let (best, worst) = (time_in(best), time_in(worst));
            format!("{op} is cheapest in {best} and dearest in {worst}")
        }
        ref all => format!("{op} takes about {} in every layout", time(all[0].ns.value)),
    };
    let clauses = study.uses().into_iter().map(clause);
    format!("In use, {}.", text::joined(clauses, "; "))
}

fn payback_finding(study: &Study) -> String {
    let (paybacks, start) = (study.paybacks(), study.layouts[0]);
    let describe = |it: &Payback| {
        let (route, uses) = (route(study, it.conversion), units::count(it.uses, "use"));
        format!("{route} pays for itself after {uses} of {}", it.op)
    };
    let from_start = paybacks.iter().find(|it| it.conversion.case.src == *start);
    match (from_start, paybacks.first()) {
        (Some(payback), _) => format!("Converting {}.", describe(payback)),
        (None, Some(payback)) => {
            let (start, other) = (name(study, start), describe(payback));
            format!("No conversion out of {start} pays for itself; {other}.")
        }
        _ => "No conversion pays for itself: none makes bias or mean clearly cheaper.".into(),
    }
}

fn conversion_finding(study: &Study) -> Option<String> {
    let describe = |it: &&Point| format!("{} ({})", time(it.ns.value), route(study, it));
    let copy = study.on(Op::Copy, study.layouts[0]).map(|copy| {
        let layout = name(study, &copy.case.src);
        format!("; a plain copy takes {} in {layout}", time(copy.ns.value))
    });
    let ranked = study.ranked(Op::Reorder);
    Some(
        match (ranked.first().map(describe), ranked.last().map(describe)) {
            (Some(best), Some(worst)) => {
                let copy = copy.unwrap_or_default();
                format!("Conversions take from {best} to {worst}{copy}.")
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

fn heat(study: &Study) -> Heat {
    let layouts = &study.layouts;
    let names = Vec::from_iter(layouts.iter().map(|layout| name(study, layout)));
    let share = |share| format!("{} of limit", units::percent(share));
    let tile = |point: &Point| Tile {
        cost: point.ns.value,
        text: time(point.ns.value),
        detail: point.share().map(share).unwrap_or_default(),
    };
    let subtitle = format!("{}; the diagonal is a copy", subtitle(study));
    Heat {
        heading: Heading::new("Time to convert", subtitle),
        rows: ("from", names.clone()),
        columns: ("to", names),
        tiles: Heat::tiles(layouts, layouts, |a, b| study.conversion(a, b).map(tile)),
        scale: ("time", time),
    }
}

fn use_plot(study: &Study) -> Plot {
    let uses = study.uses();
    let bar = |point: &&Point| {
        let series = uses.iter().position(|&op| op == point.case.op)?;
        Some(Bar {
            limit: point.row.limit_ns().map(|limit| limit.value),
            ..Bar::new(series, point.ns, time(point.ns.value))
        })
    };
    let groups = Group::all(&study.points, |point| name(study, &point.case.src), bar);
    let heading = Heading::new("Time to use each layout", subtitle(study));
    Bars::new(
        heading,
        Axis::time("time per call"),
        Series::all(&uses),
        groups,
    )
    .draw()
}

fn layout_table(study: &Study) -> Table {
    let mut table = Table::of(format!("Each layout: {}", subtitle(study)), &study.layouts)
        .column("layout", |layout| name(study, layout))
        .column("tag", |layout| layout.spelling())
        .column("footprint", |layout| Cell::bytes(layout.byte_size() as u64))
        .percent("padding", |layout| waste(layout));
    for op in [Op::Copy, Op::ZeroPad, Op::Bias, Op::Mean] {
        table = table.time(op.name(), |layout| study.on(op, layout).map(|it| it.ns));
    }
    table.done()
}

fn payback_table(study: &Study) -> Table {
    let title = format!("Conversions that pay for themselves: {}", subtitle(study));
    Table::of(title, &study.paybacks())
        .column("from", |it| name(study, &it.conversion.case.src))
        .column("to", |it| name(study, &it.conversion.case.dst))
        .column("use", |it| it.op.name())
        .time("conversion", |it| it.conversion.ns)
        .time("saved per use", |it| it.saved_ns)
        .column("uses to pay back", |it| it.uses)
        .column("with the way back", |it| it.uses_with_return)
        .done()
}
