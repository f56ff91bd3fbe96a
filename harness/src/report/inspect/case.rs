//! One case: its layouts, their sizes and waste, and the plan.

use layoutbench_layouts::{DType, Descriptor, format_dims};

use super::{exact_bytes, layouts, letter, picture, plan};
use crate::cases::{Case, Op};
use crate::engines::Setup;
use crate::units;

pub(crate) fn case(case: &Case, setup: &Setup) -> String {
    let counted = match case.op {
        Op::ZeroPad => "the padding alone",
        _ => "read plus written, with padding and without gaps",
    };
    let size = |dtype: DType| match dtype.bits() {
        bits @ ..8 => format!("{bits} bits"),
        _ => exact_bytes(dtype.size() as u64),
    };
    let mut elements = format!("{} of {}", case.src.element_count(), size(case.src.dtype()));
    if case.src.dtype() != case.dst.dtype() {
        elements += &format!(
            ", which become {} of {}",
            case.dst.dtype(),
            size(case.dst.dtype())
        );
    }
    let mut facts = vec![
        field("elements", elements),
        field("moves", format!("{}: {counted}", exact_bytes(case.bytes()))),
    ];
    let (conversion, rank) = (&case.conversion, case.src.rank());
    for (name, shape) in [
        ("scale", conversion.scale_dims(rank)),
        ("shift", conversion.shift_dims(rank)),
    ] {
        facts.extend(shape.filter(|_| !case.src.is_empty()).map(|shape| {
            let group = case.src.dims().iter().zip(&shape).map(|(dim, n)| dim / n);
            let values = units::count(shape.iter().product(), "value");
            field(
                name,
                format!(
                    "{values}, each for {} elements",
                    format_dims(&Vec::from_iter(group))
                ),
            )
        }));
    }
    if !conversion.flips().is_empty() {
        facts.push(field("backwards", format!("along {}", conversion.flips())));
    }
    facts.extend(case.skip_reason().map(|reason| field("skipped", reason)));
    let mut parts = vec![format!("{case}\n{}", facts.join("\n"))];
    for (role, layout) in layouts(case) {
        parts.push(format!(
            "{role} {}\n{}",
            layout.spelling(),
            describe(layout)
        ));
    }
    parts.push(format!("plan\n{}", indented(&plan(case, setup))));
    parts.join("\n\n")
}

fn describe(layout: &Descriptor) -> String {
    let size = layout.byte_size() as u64;
    let share = |bytes: u64| {
        let share = units::percent(bytes as f64 / size as f64);
        format!("{}, {share} of the size", exact_bytes(bytes))
    };
    let outer = layout.order().iter().map(|&dim| letter(dim).to_string());
    let inner = layout.blocks().iter();
    let inner = inner.map(|block| format!("{} of {}", block.size, letter(block.dim)));
    let nesting: Vec<_> = outer.chain(inner).collect();
    let mut lines = vec![
        field("order", format!("{} (outermost first)", nesting.join(", "))),
        field("padded dims", format_dims(layout.padded_dims())),
        field(
            "strides",
            format!("{} (elements)", format_dims(layout.strides())),
        ),
        field("size", exact_bytes(size)),
        field(
            "padding",
            match layout.padding_bytes() {
                0 => "none".to_owned(),
                wasted => format!("{} is waste", share(wasted as u64)),
            },
        ),
    ];
    if layout.has_overlap() {
        lines.push(field(
            "overlap",
            "elements share addresses, so it can only be read",
        ));
    } else if layout.has_gaps() {
        lines.push(field("gaps", share(size - layout.padded_bytes() as u64)));
    }
    if !layout.is_empty() {
        lines.push(format!("\n{}", indented(&picture::draw(layout))));
    }
    lines.join("\n")
}

fn field(name: &str, value: impl AsRef<str>) -> String {
    format!("  {name:13}{}", value.as_ref())
}

fn indented(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(|line| format!("  {line}")).collect();
    lines.join("\n")
}
