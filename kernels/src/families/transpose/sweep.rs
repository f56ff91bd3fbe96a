//! The innermost loops of a transpose: one function for each instruction set and kind of tile.

use std::cell::Cell;
use std::hint::black_box;

use super::grid::{Nest, Slide};
use super::pixels::{Deinterleave, Interleave, Triples};
use super::shape::{Shape, Tiling};
use super::tiles::{
    EVEN, Gather, Lines, Place, RAGGED, Scalar, Scatter, TABLED, Tile, Vectors, Writer,
};
use crate::Isa;
use crate::families::prefetch::Prefetcher;
use crate::kernel::Buffers;
use crate::machine::Machine;
use crate::pieces::Offsets;
use crate::simd::{Shuffle, Vector, Words, inlined, portable::Portable, with_vector};

/// A block's first tile, and what all its tiles share.
#[derive(Clone, Copy)]
pub struct Start<'a> {
    pub place: Place,
    /// See [`Plane::origin`](super::blocks::Plane::origin).
    pub origin: &'a (Offsets, Buffers<'a>),
    /// The first index along x, y and z, and how many there are: at least each slide's tile.
    pub first: [usize; 3],
    pub lens: [usize; 3],
    /// Whole lines are aligned and should bypass the caches.
    pub stream: bool,
    pub ahead: Option<&'a Prefetcher<'a>>,
}

/// Runs the tiles of one block, which must be of the grid that it was chosen for.
pub type Sweep = unsafe fn(&Nest, &Start);

/// The sweep for a tiling, and for how its `rows` lie.
pub fn sweep_for(tiling: &Tiling, machine: &Machine, rows: u8) -> Sweep {
    let (shape, width) = (tiling.shape, tiling.width);
    if let Some(converting) = tiling.code(shape, machine) {
        return converting;
    }
    #[cfg(target_arch = "x86_64")]
    if const { crate::isa::BUILDS_AVX512 }
        && matches!(shape, Shape::Halves(_) | Shape::Masked | Shape::Packed)
    {
        return match rows {
            RAGGED => halves_sweep::<RAGGED>(shape, width),
            _ => halves_sweep::<TABLED>(shape, width),
        };
    }
    // Half a line wastes less of a short row than AVX-512 does.
    let isa = if shape == Shape::Vectors {
        Isa::Avx2
    } else {
        machine.isa
    };
    with_vector!(isa, any_sweep(shape, width, rows), portable: scalar_sweep::<Portable>(width))
}

#[cfg(target_arch = "x86_64")]
fn halves_sweep<const ROWS: u8>(shape: Shape, width: usize) -> Sweep {
    use super::halves::{Halves, Masked, Packed};
    match (width, shape) {
        (_, Shape::Packed) => sweep::<_, Packed<ROWS>>,
        (1, Shape::Masked) => sweep::<_, Masked<1, 16>>,
        (2, Shape::Masked) => sweep::<_, Masked<2, 8>>,
        (4, Shape::Masked) => sweep::<_, Masked<4, 4>>,
        (_, Shape::Masked) => sweep::<_, Masked<8, 2>>,
        (1, Shape::Halves(32)) => sweep::<_, Halves<1, 16, 1, ROWS>>,
        (2, Shape::Halves(16)) => sweep::<_, Halves<2, 8, 1, ROWS>>,
        (4, Shape::Halves(8)) => sweep::<_, Halves<4, 4, 1, ROWS>>,
        (8, Shape::Halves(4)) => sweep::<_, Halves<8, 2, 1, ROWS>>,
        (1, _) => sweep::<_, Halves<1, 16, 2, ROWS>>,
        (2, _) => sweep::<_, Halves<2, 8, 2, ROWS>>,
        (4, _) => sweep::<_, Halves<4, 4, 2, ROWS>>,
        _ => sweep::<_, Halves<8, 2, 2, ROWS>>,
    }
}

fn any_sweep<V: Words>(shape: Shape, width: usize, rows: u8) -> Sweep {
    match (shape, rows) {
        (Shape::Scalar(_), _) => scalar_sweep::<V>(width),
        (Shape::Triples, _) => match width {
            3 => sweep::<V, Triples<4, 4>>,
            6 => sweep::<V, Triples<8, 2>>,
            _ => sweep::<V, Triples<16, 1>>,
        },
        (Shape::Deinterleave(2), _) => sweep::<V, Deinterleave<8, 2>>,
        (Shape::Deinterleave(4), _) => sweep::<V, Deinterleave<4, 4>>,
        (Shape::Deinterleave(_), _) => sweep::<V, Deinterleave<2, 8>>,
        (Shape::Interleave(channels), _) => match (width, channels) {
            (1, 4) => sweep::<V, Interleave<1, 4>>,
            (1, 8) => sweep::<V, Interleave<1, 8>>,
            (1, _) => sweep::<V, Interleave<1, 16>>,
            (2, 4) => sweep::<V, Interleave<2, 4>>,
            (2, _) => sweep::<V, Interleave<2, 8>>,
            _ => sweep::<V, Interleave<4, 4>>,
        },
        (_, EVEN) => vector_sweep::<V, EVEN>(shape, width),
        (_, TABLED) => vector_sweep::<V, TABLED>(shape, width),
        _ => vector_sweep::<V, RAGGED>(shape, width),
    }
}

fn vector_sweep<V: Shuffle, const ROWS: u8>(shape: Shape, width: usize) -> Sweep {
    match (width, shape) {
        (1, Shape::Lines(4)) => sweep::<V, Lines<1, 4, 1, ROWS>>,
        (1, Shape::Lines(8)) => sweep::<V, Lines<1, 8, 1, ROWS>>,
        (1, Shape::Lines(16)) => sweep::<V, Lines<1, 16, 1, ROWS>>,
        (1, Shape::Lines(32)) => sweep::<V, Lines<1, 16, 2, ROWS>>,
        (2, Shape::Lines(4)) => sweep::<V, Lines<2, 4, 1, ROWS>>,
        (2, Shape::Lines(8)) => sweep::<V, Lines<2, 8, 1, ROWS>>,
        (2, Shape::Lines(16)) => sweep::<V, Lines<2, 8, 2, ROWS>>,
        (4, Shape::Lines(4)) => sweep::<V, Lines<4, 4, 1, ROWS>>,
        (4, Shape::Lines(8)) => sweep::<V, Lines<4, 4, 2, ROWS>>,
        (8, Shape::Lines(4)) => sweep::<V, Lines<8, 2, 2, ROWS>>,
        (1, _) => lane_sweep::<V, 1, 16, ROWS>(shape),
        (2, _) => lane_sweep::<V, 2, 8, ROWS>(shape),
        (4, _) => lane_sweep::<V, 4, 4, ROWS>(shape),
        (8, _) => lane_sweep::<V, 8, 2, ROWS>(shape),
        _ => lane_sweep::<V, 16, 1, ROWS>(shape),
    }
}

/// The shapes whose lanes hold `N` elements of `E` bytes.
fn lane_sweep<V: Shuffle, const E: usize, const N: usize, const ROWS: u8>(shape: Shape) -> Sweep {
    match shape {
        Shape::Gather => sweep::<V, Gather<E, N, ROWS>>,
        Shape::Vectors if const { V::LANES == 2 } => sweep::<V, Vectors<E, N, ROWS>>,
        Shape::Scatter => sweep::<V, Scatter<E, N, ROWS>>,
        _ => sweep::<V, Lines<E, N, 4, ROWS>>,
    }
}

fn scalar_sweep<V: Vector>(width: usize) -> Sweep {
    match width {
        1 => sweep::<V, Scalar<1, true>>,
        2 => sweep::<V, Scalar<2, true>>,
        3 => sweep::<V, Scalar<2, false>>,
        4 => sweep::<V, Scalar<4, true>>,
        5..8 => sweep::<V, Scalar<4, false>>,
        8 => sweep::<V, Scalar<8, true>>,
        9..16 => sweep::<V, Scalar<8, false>>,
        16 => sweep::<V, Scalar<16, true>>,
        17..32 => sweep::<V, Scalar<16, false>>,
        32 => sweep::<V, Scalar<32, true>>,
        33..64 => sweep::<V, Scalar<32, false>>,
        64 => sweep::<V, Scalar<64, true>>,
        _ => sweep::<V, Scalar<64, false>>,
    }
}

unsafe fn sweep<V: Vector, T: Tile<V>>(nest: &Nest, start: &Start) {
    // SAFETY: `build` chose this tile for the grid and the CPU, and `slide` keeps tiles within the block.
    unsafe {
        T::transpose(inlined!(move || {
            let [inner, middle, outer] = nest.order.map(|axis| axis.min(2));
            let (stream, ahead) = (start.stream, start.ahead);
            let repeated = &[const { Cell::new(0) }; 3];
            // Opaque, or the compiler would first copy them all to the stack, which takes as long
            // as a tile does.
            let (slides, lens) = (black_box(&nest.slides), black_box(&start.lens));
            let tile = inlined!(|place: Place| {
                if let Some(ahead) = ahead {
                    ahead.fetch::<V>(ahead.per_tile);
                }
                T::run(place, nest, Writer { stream, repeated });
            });
            let (fastest, len) = (nest.slides[inner], start.lens[inner]);
            let row = inlined!(|place| slide(place, &fastest, len, &repeated[inner], tile));
            let plane = inlined!(|place| {
                slide(place, &slides[middle], lens[middle], &repeated[middle], row);
            });
            let pitches = [nest.slides[1].by[0], nest.slides[0].by[1]];
            slide(
                Place {
                    pitches,
                    ..start.place
                },
                &slides[outer],
                lens[outer],
                &repeated[outer],
                plane,
            );
        }));
    }
}

/// Visits the tiles that cover `len` indices. The last is moved back to end with them, and told
/// how many of them are `repeated`.
#[inline(always)]
fn slide(
    mut place: Place,
    slide: &Slide,
    mut len: usize,
    repeated: &Cell<usize>,
    mut visit: impl FnMut(Place),
) {
    repeated.set(0);
    loop {
        visit(place);
        len -= slide.tile;
        if len == 0 {
            break;
        }
        place = place.moved(slide.by_tile, 1);
        if len < slide.tile {
            repeated.set(slide.tile - len);
            (place, len) = (
                place.moved(slide.by, len.wrapping_sub(slide.tile)),
                slide.tile,
            );
        }
    }
}
