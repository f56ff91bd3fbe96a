//! The kinds of layout change that the survey draws from, and its report sums up.

use layoutbench_layouts::Descriptor;

use super::{Case, Op};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Kind {
    Images,
    Activations,
    ChannelBlocks,
    Weights,
    Matrices,
    Permutations,
    Views,
    Conversions,
}

impl Kind {
    pub(crate) const ALL: [Self; 8] = [
        Self::Images,
        Self::Activations,
        Self::ChannelBlocks,
        Self::Weights,
        Self::Matrices,
        Self::Permutations,
        Self::Views,
        Self::Conversions,
    ];

    /// Told from the case alone, so that stored runs need no seed. `None` if it changes no layout,
    /// or has a table or a border.
    pub(crate) fn of(case: &Case) -> Option<Self> {
        let either = |is: fn(&Descriptor) -> bool| is(&case.src) || is(&case.dst);
        let is_nchw_or_nhwc =
            |layout: &Descriptor| matches!(layout.order(), [0, 1, 2, 3] | [0, 2, 3, 1]);
        let swaps_channels = is_nchw_or_nhwc(&case.src) && is_nchw_or_nhwc(&case.dst);
        Some(match *case.src.dims() {
            _ if case.conversion.changes_extents() => return None,
            _ if case.op == Op::Convert => Self::Conversions,
            _ if case.op != Op::Reorder => return None,
            _ if either(|layout| layout.has_gaps() || layout.has_overlap()) => Self::Views,
            _ if either(|layout| layout.blocks().iter().any(|block| block.dim == 0)) => {
                Self::Weights
            }
            _ if either(|layout| !layout.blocks().is_empty()) => Self::ChannelBlocks,
            [_, _] => Self::Matrices,
            [_, _, height, width] if height == width && width <= 5 => Self::Weights,
            [_, ..=4, _, _] if swaps_channels => Self::Images,
            _ if swaps_channels => Self::Activations,
            _ => Self::Permutations,
        })
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Images => "images",
            Self::Activations => "NCHW and NHWC",
            Self::ChannelBlocks => "channel blocks",
            Self::Weights => "weights",
            Self::Matrices => "matrices",
            Self::Permutations => "permutations",
            Self::Views => "crops and slices",
            Self::Conversions => "conversions",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_tells_its_kind() {
        for (line, kind) in [
            ("reorder u8 1x3x720x1280 nhwc nchw", Kind::Images),
            ("reorder f32 2x19x20x26 nchw nhwc", Kind::Activations),
            ("reorder f32 8x6x14x14 aBcd4b aBcd8b", Kind::ChannelBlocks),
            ("reorder s8 96x255x3x3 abcd AcdB64a4b", Kind::Weights),
            ("reorder f32 320x1024x3x3 abcd cdba", Kind::Weights),
            ("reorder s8 2304x4096 ab ba", Kind::Matrices),
            ("reorder f32 2x77x12x40 abcd acbd", Kind::Permutations),
            ("reorder f32 8x64x28x28 strides:0x1x0x0 abcd", Kind::Views),
            ("convert f32 bf16 64x64 ab ab", Kind::Conversions),
        ] {
            assert_eq!(Kind::of(&line.parse().unwrap()), Some(kind), "{line}");
        }
        assert_eq!(Kind::of(&"copy f32 8x8 ab".parse().unwrap()), None);
    }
}
