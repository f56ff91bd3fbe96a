//! The innermost loops of a conversion. Each takes rows of elements, most often contiguous in both
//! buffers.
//!
//! # Safety
//! Every `unsafe fn` here needs the instruction set that it was chosen for, and [`Rows`] that lie
//! inside their buffers, which lie apart. Nobody else may be writing the destination's bytes.

mod any;
mod bytes;
mod channels;
#[cfg(target_arch = "x86_64")]
mod lookup;
#[cfg(target_arch = "x86_64")]
mod pixels;
mod reverse;
mod value;
mod vectors;

use layoutbench_layouts::DType;

pub use channels::SHORTEST_ROW as SHORTEST_CHANNEL_ROW;
pub use reverse::Reversal;

use bytes::{byte_code, swap_code};
use channels::{Window, interleave_code, split_code};
use vectors::vector_code;

use super::region::{DST, Offsets, SCALE, SRC, stepped};
use crate::Isa;
use crate::families::runs::copy;
use crate::simd::{Vector, inlined, kernel, opaque, with_lanes, with_vector};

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
    /// Where the first row starts, and the pitch. The caller has only just stored them one by one,
    /// and a wider load would wait for those stores and all before them to reach the cache.
    #[inline(always)]
    fn start_and_pitch(&self) -> [Offsets; 2] {
        // SAFETY: a reference can be read.
        let read = inlined!(|offset: &isize| unsafe { std::ptr::read_volatile(offset) });
        let each = inlined!(|[a, b, c, d]: &Offsets| [read(a), read(b), read(c), read(d)]);
        [each(&self.start), each(&self.pitch)]
    }

    #[inline(always)]
    fn for_each(&self, mut visit: impl FnMut(Offsets)) {
        let [mut at, pitch] = self.start_and_pitch();
        for _ in 0..self.count {
            visit(at);
            at = stepped(at, pitch, 1);
        }
    }

    /// Visits each row's address in the source, the destination and the terms. Its elements have
    /// these many bits, and it starts on a byte.
    #[inline(always)]
    fn for_each_address(
        &self,
        from: usize,
        to: usize,
        mut visit: impl FnMut(*const u8, *mut u8, [*const f32; 2]),
    ) {
        let [at, pitch] = self.start_and_pitch();
        let ((mut src, mut dst), [mut scale, mut shift]) =
            (self.bytes_at(at, from, to), self.terms_at(at));
        for _ in 0..self.count {
            visit(src, dst, [scale, shift]);
            // Opaque, or the compiler would keep all four in a vector and take it apart for each row.
            src = opaque(src.wrapping_offset(byte_offset(pitch[SRC], from)));
            dst = opaque(dst.wrapping_offset(byte_offset(pitch[DST], to))).cast_mut();
            scale = scale.wrapping_offset(pitch[SCALE]);
            shift = shift.wrapping_offset(pitch[SCALE + 1]);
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

impl Arithmetic {
    #[inline(always)]
    fn varies(self) -> [bool; 2] {
        match self {
            Self::Varies(varies) => varies,
            Self::None => [false; 2],
        }
    }
}

/// How a row's elements lie.
#[derive(Clone, Debug)]
enum Access {
    Contiguous,
    /// This far apart in the source.
    Strided(isize, [Window; 2]),
    /// Rows this far apart are taken together. In the destination, a row's elements lie as far
    /// apart as the number says.
    Bundled(usize, Offsets),
    Reversed(Reversal),
}

/// What is done to each row, and the code that does it.
#[derive(Clone, Debug)]
pub struct RowKernel {
    pub from: DType,
    pub to: DType,
    arithmetic: Arithmetic,
    access: Access,
    /// It heeds [`Rows::stream`].
    pub can_stream: bool,
    code: Code,
}

type Code = unsafe fn(&RowKernel, &Rows);

impl RowKernel {
    /// Casts, scales and shifts; one type without arithmetic is copied.
    pub fn convert(from: DType, to: DType, arithmetic: Arithmetic, isa: Isa) -> Self {
        let is_plain = arithmetic == Arithmetic::None;
        let streaming = match isa {
            _ if is_plain && from == to && to.bits() >= 8 => Some(with_vector!(isa, copier())),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 | Isa::Avx512 if arithmetic.varies() == [false; 2] => {
                lookup::lookup_code(from, to)
            }
            _ => None,
        };
        let streaming =
            streaming.or(with_vector!(isa, vector_code(from, to, arithmetic), portable: None));
        let on_bytes = with_vector!(isa, byte_code(from, to)).filter(|_| is_plain);
        Self {
            from,
            to,
            arithmetic,
            access: Access::Contiguous,
            can_stream: streaming.is_some() && on_bytes.is_none(),
            code: on_bytes.or(streaming).unwrap_or_else(|| any::code(isa)),
        }
    }

    /// This conversion from elements that lie `stride` apart, if there is code for that. Rows must
    /// have [`SHORTEST_CHANNEL_ROW`] elements, and AVX-512 must have VBMI.
    pub fn splitting(self, stride: isize, isa: Isa) -> Option<Self> {
        let code = with_lanes!(isa, split_code(self.from, self.to, stride))??;
        #[cfg(target_arch = "x86_64")]
        let code = pixels::split_code(self.from, self.to, stride, isa).unwrap_or(code);
        (self.varies() == [false; 2] && !self.moves_bits()).then(|| Self {
            access: Access::Strided(stride, Window::both(self.from, stride)),
            can_stream: true,
            code,
            ..self
        })
    }

    /// This conversion of `count` rows at a time, which alternate in the destination, if there is
    /// code for that. Rows must have [`SHORTEST_CHANNEL_ROW`] elements.
    pub fn interleaving(self, count: usize, apart: Offsets, isa: Isa) -> Option<Self> {
        let code = with_lanes!(
            isa,
            interleave_code(self.from, self.to, count, self.arithmetic)
        )??;
        let terms_suit = self.varies() == [false; 2] || apart[SCALE..] == [0, 0];
        (terms_suit && !self.moves_bits()).then_some(Self {
            access: Access::Bundled(count, apart),
            can_stream: count.is_power_of_two(),
            code,
            ..self
        })
    }

    /// Copies elements that the source holds in another order.
    pub fn reverse(dtype: DType, reversal: Reversal, isa: Isa) -> Self {
        Self::other(dtype, Access::Reversed(reversal), reverse::code(isa))
    }

    /// Takes two rows of bytes at a time, and transposes each square of four nibbles.
    pub fn swap_nibbles(apart: Offsets, isa: Isa) -> Self {
        Self::other(
            DType::U8,
            Access::Bundled(1, apart),
            with_vector!(isa, swap_code()),
        )
    }

    /// Writes zeros.
    pub fn clear(dtype: DType) -> Self {
        Self::other(dtype, Access::Contiguous, clear)
    }

    fn other(dtype: DType, access: Access, code: Code) -> Self {
        Self {
            from: dtype,
            to: dtype,
            arithmetic: Arithmetic::None,
            access,
            can_stream: false,
            code,
        }
    }

    fn moves_bits(&self) -> bool {
        self.from == self.to && self.arithmetic == Arithmetic::None
    }

    /// From an element of a row to the next; `None` if they are not in order.
    #[inline(always)]
    pub fn step(&self) -> Option<Offsets> {
        let [scale, shift] = self.varies().map(isize::from);
        match self.access {
            Access::Contiguous => Some([1, 1, scale, shift]),
            Access::Strided(stride, _) => Some([stride, 1, scale, shift]),
            Access::Bundled(stride, _) => Some([1, stride as isize, scale, shift]),
            Access::Reversed(_) => None,
        }
    }

    /// The elements that each of a row's stands for.
    #[inline(always)]
    pub fn bundle(&self) -> usize {
        match self.access {
            Access::Bundled(count, _) => count.max(2),
            _ => 1,
        }
    }

    #[inline(always)]
    fn varies(&self) -> [bool; 2] {
        self.arithmetic.varies()
    }

    #[inline(always)]
    pub unsafe fn run(&self, rows: &Rows) {
        // SAFETY: the module's conditions.
        unsafe { (self.code)(self, rows) }
    }
}

/// # Safety
/// The module's conditions, and `term` must lead to a value.
#[inline(always)]
unsafe fn splat<V: Vector>(term: *const f32) -> V {
    // SAFETY: this function's own conditions.
    unsafe { V::splat((*term).to_bits()) }
}

fn copier<V: Vector>() -> Code {
    copy_rows::<V>
}

unsafe fn copy_rows<V: Vector>(kernel: &RowKernel, rows: &Rows) {
    // SAFETY: the module's conditions.
    unsafe {
        kernel!(V, {
            let (size, stream) = (kernel.to.size(), rows.stream);
            let bytes = rows.len * size;
            rows.for_each_address(
                8 * size,
                8 * size,
                inlined!(|src, dst, _| copy::<V>(src, dst, bytes, stream)),
            );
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
