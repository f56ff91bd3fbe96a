//! What do more threads buy?

use super::{Role, Section, series_of};
use crate::analysis::ratios::{self, Summary};
use crate::analysis::stats::grouped;
use crate::analysis::{Data, Variation};
use crate::record::Estimate;
use crate::report::plot::{Axis, Bar, Bars, Group, Heading, Lines, Plot, Scale, palette};
use crate::report::table::Table;
use crate::{text, units};

pub fn section(data: &Data) -> Option<Section> {
    let steps = ratios::scaling(data);
    let first = steps.first()?.lowest.base;
    let from = |step: &Summary| step.lowest.base.conditions.unplaced();
    let variation = Variation::among(steps.iter().map(from));
    let name = |step: &Summary| variation.label(&class(step), from(step));
    let by_contender = grouped(&steps, |step| step.lowest.point.contender);
    let own = || {
        by_contender[0]
            .1
            .iter()
            .filter(|s| from(s) == from(&steps[0]))
    };
    let most = own().map(|step| threads(step)).max()?;
    let gains = own().filter(|step| threads(step) == most);
    let gains = gains.map(|step| format!("{} on {}", units::speed(step.mean), class(step)));

    let mut section = Section::new("threads", "Thread scaling", Role::General);
    let (fewest, engine, gains) = (first.conditions.threads, &first.engine, text::listed(gains));
    section.findings = vec![format!(
        "On {most} threads against {fewest}, {engine} is {gains}."
    )];
    section.remarks.push("In cache means that the working set fits the last level. Where the limit does not scale either, the memory system is the bound and not the kernel.".into());
    let subtitle = text::joined(
        ["Geometric mean of the cases", &variation.shared()],
        "; baseline ",
    );
    if steps.iter().all(|step| threads(step) == most) {
        let heading = Heading::new(format!("Speed-up on {most} threads"), subtitle);
        let groups = Group::all(&steps, |step| name(step), bar);
        let bars = Bars::new(heading, axis(), series_of(data), groups);
        section
            .plots
            .push(bars.reference(steps[0].lowest.ideal(), "ideal").draw());
    } else {
        section.plot_each(&by_contender, |(contender, steps)| {
            lines(
                steps,
                format!("{}. {subtitle}", data.name(*contender)),
                name,
            )
        });
    }
    let table = Table::of("Speed-up from more threads", &steps)
        .column("operation", name)
        .if_varied("engine", |step| step.lowest.point.engine.as_str())
        .if_varied("from threads", |step| from(step).threads)
        .column("threads", threads)
        .column("cases", |step| step.ratios.len())
        .factor("speed-up", |step| step.mean)
        .percent("of ideal", |step| step.mean / step.lowest.ideal())
        .factor("the limit's", Summary::limit_mean);
    section.detail(table);
    Some(section)
}

fn threads(step: &Summary) -> usize {
    step.conditions().threads
}

fn class(step: &Summary) -> String {
    let level = step.lowest.base.cache_level();
    format!("{} {} cache", step.op(), level.map_or("out of", |_| "in"))
}

fn axis() -> Axis {
    Axis::new("speed-up (x)", Scale::Linear, Axis::speedup().format)
}

fn bar(step: &Summary) -> Option<Bar> {
    let contender = step.lowest.point.contender;
    let mut bar = Bar::new(
        contender,
        Estimate::exact(step.mean),
        units::gain(step.mean),
    );
    bar.limit = step.limit_mean();
    (contender < palette::SERIES.len()).then_some(bar)
}

fn lines(steps: &[&Summary], subtitle: String, name: impl Fn(&Summary) -> String) -> Plot {
    let start = |step: &Summary| step.lowest.base.conditions.threads as f64;
    let classes = grouped(steps, |step| name(step)).into_iter();
    let lines = classes.map(|(name, steps)| {
        let mut points = vec![(start(steps[0]), Estimate::exact(1.0))];
        points.extend(
            steps
                .iter()
                .map(|s| (threads(s) as f64, Estimate::exact(s.mean))),
        );
        (name, points)
    });
    // The ideal ends a little above the best line, or it would flatten them all.
    let reach = steps.iter().map(|s| s.lowest.ideal().min(1.3 * s.mean));
    let (from, reach) = (start(steps[0]), reach.fold(1.0, f64::max));
    let heading = Heading::new("Speed-up against thread count", subtitle);
    let mut plot = Lines::new(
        heading,
        [Axis::plain("threads", Scale::Count), axis()],
        lines,
    );
    plot.reference = (vec![(from, 1.0), (from * reach, reach)], "ideal".into());
    plot.draw()
}
