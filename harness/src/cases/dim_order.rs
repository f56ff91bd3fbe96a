//! Dims that were typed in memory order, and the case that was meant.

use layoutbench_layouts::{Descriptor, Flips, format_dims};

use super::line::fields;
use super::{Case, Op};

/// Says so if the dims look as if they were written in memory order, channels last.
pub(crate) fn dim_order_warning(case: &Case) -> Option<String> {
    let dims = &case.dims()[..];
    // One image has no batch dim.
    let channel_dim = usize::from(dims.len() != 3);
    let &[channels, ref between @ .., last] = dims.get(channel_dim..)? else {
        return None;
    };
    // Strides leave no doubt about what lies where.
    let is_channels_last = |layout: &Descriptor| {
        !layout.has_gaps() && layout.order().ends_with(&[dims.len() - 1, channel_dim])
    };
    let is_image = matches!(between.len(), 1 | 2) && channels >= 8 && last <= 4;
    // 3x3 and 1x1 weights and small feature maps have a short last dim too, but not only that one.
    let only_last_is_short = between.last().is_some_and(|&extent| extent >= 8);
    if !(is_image && only_last_is_short && [&case.src, &case.dst].into_iter().any(is_channels_last))
    {
        return None;
    }
    let order = ["C, H, W", "N, C, H, W"][channel_dim];
    // Nothing tells in which order a border's widths or a group's extents were meant.
    let hint = match case.conversion.changes_extents() || case.conversion.group().is_some() {
        true => String::new(),
        false => format!("; did you mean `{}`?", with_last_dim_at(channel_dim, case)?),
    };
    Some(format!(
        "{} has {channels} channels and a width of {last}: dims are in logical order \
         ({order}) whatever the layout{hint}",
        format_dims(dims)
    ))
}

/// The same move with its last dim as the channels. Names say where the channels lie already;
/// what counts the dims as they were typed is renumbered.
fn with_last_dim_at(channel_dim: usize, case: &Case) -> Option<Case> {
    let rank = case.src.rank();
    let old_dims = Vec::from_iter(
        (0..channel_dim)
            .chain([rank - 1])
            .chain(channel_dim..rank - 1),
    );
    let new_dim = |dim| old_dims.iter().position(|&old| old == dim).unwrap_or(dim);
    let renumbered = |values: &[usize]| Vec::from_iter(old_dims.iter().map(|&old| values[old]));
    let dims = renumbered(case.src.dims());

    let typed = fields(&case.name()).ok()?;
    let typed = &typed[3 + usize::from(case.op == Op::Convert)..];
    let mut meant = case.clone();
    let sides = [&mut meant.src, &mut meant.dst].into_iter().zip(typed);
    for (layout, typed) in sides.take(1 + usize::from(case.op.has_two_layouts())) {
        let (dtype, mut order) = (layout.dtype(), layout.order().to_vec());
        let is_usual = order.is_sorted() || order.ends_with(&[rank - 1, channel_dim]);
        if order == old_dims || !(is_usual || typed.starts_with(char::is_alphabetic)) {
            order = order.into_iter().map(new_dim).collect();
        }
        *layout = match layout.has_gaps() {
            true => Descriptor::strided(dtype, &dims, &renumbered(layout.strides())).ok()?,
            false => Descriptor::from_parts(dtype, &dims, &order, layout.blocks()).ok()?,
        };
    }

    // `scale=channel` and `flip=b` meant the channels, and so did anything on the last dim.
    let shape = |shape: Vec<usize>| match shape[rank - 1] {
        1 => Vec::from_iter((0..rank).map(|dim| if shape[dim] > 1 { dims[dim] } else { 1 })),
        _ => renumbered(&shape),
    };
    let (old, mut new) = (&case.conversion, case.conversion.clone());
    new = (old.scale_dims(rank).into_iter()).fold(new, |new, of| new.with_scale(&shape(of)));
    new = (old.shift_dims(rank).into_iter()).fold(new, |new, of| new.with_shift(&shape(of)));
    if old.flips().contains(rank - 1) {
        let flipped = (0..rank).filter(|&dim| old.flips().contains(dim));
        new = new.with_flips(Flips::from_bits(flipped.map(|dim| 1 << new_dim(dim)).sum()));
    }
    meant.conversion = new;
    Some(meant)
}
