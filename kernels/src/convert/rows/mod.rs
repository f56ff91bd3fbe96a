//! The innermost loops of a conversion. Each takes rows that are contiguous in both buffers.
//!
//! # Safety
//! Every `unsafe fn` here needs the instruction set that it was chosen for, and [`Rows`] that lie
//! inside their buffers, which lie apart. Nobody else may be writing the destination's bytes.

mod any;
mod bytes;
mod reverse;
mod value;
mod vectors;

use layoutbench_layouts::DType;

pub use reverse::Reversal;

use bytes::byte_code;
use vectors::vector_code;

use super::region::{DST, Offsets, SCALE, SRC, stepped};
use crate::Isa;
use crate::families::runs::copy;
use crate::simd::{Vector, inlined, kernel, with_vector};

/// `count` rows of `len` elements.
#[derive(Clone, Copy)]
pub struct Rows {
    pub src: *const u8,
    pub dst: *mut u8,
    /// The scale's values, and the shift's.
    pub terms: [*const f32; 2],
    /// In elements: where the first row starts, and how far the next is.
    pub start: Offsets,
    pub pitch: Offsets,
    pub count: usize,
    pub len: usize,
    /// Stores may bypass the caches.
    pub stream: bool,
}

impl Rows {
    #[inline(always)]
    fn for_each(&self, mut visit: impl FnMut(Offsets)) {
        let (mut at, pitch) = (self.start, self.pitch);
        for _ in 0..self.count {
            visit(at);
            at = stepped(at, pitch, 1);
        }
    }

    /// The bytes that hold a row's first elements, which have these many bits.
    #[inline(always)]
    fn bytes_at(&self, at: Offsets, from: usize, to: usize) -> (*const u8, *mut u8) {
        (
            self.src.wrapping_offset(byte_offset(at[SRC], from)),
            self.dst.wrapping_offset(byte_offset(at[DST], to)),
        )
    }

    #[inline(always)]
    fn terms_at(&self, at: Offsets) -> [*const f32; 2] {
        [0, 1].map(|term| self.terms[term].wrapping_offset(at[SCALE + term]))
    }
}

/// The byte that holds the element at `offset`.
#[inline(always)]
pub fn byte_offset(offset: isize, bits: usize) -> isize {
    match bits {
        4 => offset >> 1,
        _ => offset * (bits / 8) as isize,
    }
}

/// How the scale and the shift apply along a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    None,
    /// For each: whether every element has a value of its own, or the row has one.
    Varies([bool; 2]),
}

/// What is done to each row, and the code that does it.
#[derive(Clone, Debug)]
pub struct RowKernel {
    pub from: DType,
    pub to: DType,
    arithmetic: Arithmetic,
    reversal: Option<Reversal>,
    /// It heeds [`Rows::stream`].
    pub can_stream: bool,
    code: Code,
}

type Code = unsafe fn(&RowKernel, &Rows);

impl RowKernel {
    /// Casts, scales and shifts; one type without arithmetic is copied.
    pub fn convert(from: DType, to: DType, arithmetic: Arithmetic, isa: Isa) -> Self {
        let is_plain = arithmetic == Arithmetic::None;
        let streaming = if is_plain && from == to && to.bits() >= 8 {
            Some(with_vector!(isa, copier()))
        } else {
            with_vector!(isa, vector_code(from, to, arithmetic), portable: None)
        };
        let on_bytes = is_plain
            .then(|| with_vector!(isa, byte_code(from, to)))
            .flatten();
        Self {
            from,
            to,
            arithmetic,
            reversal: None,
            can_stream: streaming.is_some() && on_bytes.is_none(),
            code: on_bytes.or(streaming).unwrap_or_else(|| any::code(isa)),
        }
    }

    /// Copies elements that the source holds in another order.
    pub fn reverse(dtype: DType, reversal: Reversal, isa: Isa) -> Self {
        Self {
            reversal: Some(reversal),
            can_stream: false,
            code: reverse::code(isa),
            ..Self::convert(dtype, dtype, Arithmetic::None, isa)
        }
    }

    /// Writes zeros.
    pub fn clear(dtype: DType) -> Self {
        Self {
            can_stream: false,
            code: clear,
            ..Self::convert(dtype, dtype, Arithmetic::None, Isa::Portable)
        }
    }

    /// From an element of a row to the next; `None` if they are not in order.
    #[inline(always)]
    pub fn step(&self) -> Option<Offsets> {
        let [scale, shift] = self.varies().map(isize::from);
        self.reversal.is_none().then_some([1, 1, scale, shift])
    }

    #[inline(always)]
    fn varies(&self) -> [bool; 2] {
        match self.arithmetic {
            Arithmetic::Varies(varies) => varies,
            Arithmetic::None => [false; 2],
        }
    }

    #[inline(always)]
    pub unsafe fn run(&self, rows: &Rows) {
        // SAFETY: the module's conditions.
        unsafe { (self.code)(self, rows) }
    }
}

fn copier<V: Vector>() -> Code {
    copy_rows::<V>
}

unsafe fn copy_rows<V: Vector>(kernel: &RowKernel, &rows: &Rows) {
    let bits = kernel.to.bits();
    // SAFETY: the module's conditions.
    unsafe {
        kernel!(V, {
            rows.for_each(inlined!(|at| {
                let (src, dst) = rows.bytes_at(at, bits, bits);
                copy::<V>(src, dst, rows.len * (bits / 8), rows.stream);
            }));
        });
    }
}

unsafe fn clear(kernel: &RowKernel, rows: &Rows) {
    // SAFETY: the module's conditions.
    rows.for_each(|at| unsafe {
        let first = at[DST] as usize;
        if kernel.to.bits() == 4 {
            (first..first + rows.len).for_each(|offset| set_nibble(rows.dst, offset, 0));
        } else {
            let size = kernel.to.size();
            rows.dst.add(first * size).write_bytes(0, rows.len * size);
        }
    });
}

#[inline(always)]
unsafe fn nibble(bytes: *const u8, offset: usize) -> u8 {
    // SAFETY: the caller vouches for the byte.
    (unsafe { *bytes.add(offset / 2) }) >> (offset % 2 * 4) & 0xf
}

#[inline(always)]
unsafe fn set_nibble(bytes: *mut u8, offset: usize, value: u8) {
    // SAFETY: the caller vouches for the whole byte.
    let (byte, place) = (unsafe { &mut *bytes.add(offset / 2) }, offset % 2 * 4);
    *byte = *byte & !(0xf << place) | (value & 0xf) << place;
}
