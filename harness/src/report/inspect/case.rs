//! One case: its layouts, their sizes and waste, and the plan.

use layoutbench_layouts::{DType, Descriptor, format_dims};

use super::{exact_bytes, layouts, letter, picture, plan};
use crate::cases::{Case, Op};
use crate::engines::Setup;
use crate::{text, units};

pub(crate) fn case(case: &Case, setup: &Setup) -> String {
    let counted = match case.op {
        Op::ZeroPad => "the padding alone",
        _ if case.is_paged() => "read plus written, of the entries that a table names",
        _ => "read plus written, with padding and without gaps",
    };
    let size = |dtype: DType| match dtype.bits() {
        bits @ ..8 => format!("{bits} bits"),
        _ => exact_bytes(dtype.size() as u64),
    };
    let dims = case.dims();
    let count: usize = dims.iter().product();
    let mut elements = format!("{count} of {}", size(case.src.dtype()));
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
        facts.extend(shape.filter(|_| count > 0).map(|shape| {
            let group = format_dims(&conversion.block_extents(&shape, &dims));
            let values = units::count(shape.iter().product(), "value");
            let rest = text::when(conversion.group().is_some(), ", or fewer at the end");
            field(name, format!("{values}, each for {group} elements{rest}"))
        }));
    }
    if !conversion.flips().is_empty() {
        facts.push(field("backwards", format!("along {}", conversion.flips())));
    }
    for (name, paging) in ["gather", "scatter"].into_iter().zip(case.pagings()) {
        facts.extend(paging.map(|it| {
            let (count, entries, dim) = (it.count, it.entries, letter(it.dim));
            field(
                name,
                format!("{count} of {entries} entries along {dim}, by a table"),
            )
        }));
    }
    let block = case.block_bytes().map(|bytes| exact_bytes(bytes as u64));
    facts.extend(block.map(|bytes| field("block", format!("{bytes} in a row for each index"))));
    if let Some([before, after]) = conversion.pad().map(|pad| pad.map(format_dims)) {
        facts.push(field(
            "border",
            format!("zeros, {before} before and {after} after"),
        ));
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
