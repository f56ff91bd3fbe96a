//! Converts rows of elements in registers: load and widen, scale and shift, narrow and store.
//!
//! A [`RowKernel`] takes rows that need no transpose. The tiles that do transpose use the same
//! [`casts`] and [`terms`].
//!
//! # Safety
//! Every `unsafe fn` here needs the instruction set that it was chosen for, and [`Rows`] that lie
//! inside their buffers and the kernel's tables. Nobody else may be writing their destination.

#![allow(unsafe_code)]

pub mod casts;
mod groups;
mod interleave;
mod pixels;
mod scalar;
mod steps;
pub mod terms;
mod value;
mod vectors;
mod writer;

use std::fmt;
use std::mem::MaybeUninit;
use std::ops::Range;

use layoutbench_layouts::DType;

pub use scalar::set_nibble;
pub use steps::SHORT_ROW_BYTES;
pub(crate) use vectors::own_loops;

use crate::Isa;
use crate::kernel::Buffers;
use crate::machine::{LINE, Machine};
use crate::pieces::{Cast, DST, Loop, Offsets, SRC, byte_offset, length, stepped};
use crate::simd::{Words, inlined, with_vector};
use casts::ANY;
use terms::{EITHER, Term, UNIFORM, Wrap};

/// The words of the widest vector. Only in a shorter row do loads reach past its end.
pub const MOST_WORDS: usize = LINE / 4;

/// For each step of `repeat`, a row at each offset of `table`.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub buffers: Buffers<'a>,
    /// In elements, as are all offsets here.
    pub start: Offsets,
    pub table: &'a [Offsets],
    pub repeat: Loop,
    /// The index of each row's first element, which says where its scales and shifts start.
    pub first: usize,
    pub len: usize,
    /// From one element of a row to the next, in the source.
    pub stride: isize,
    /// Whether rows go on before their first element, and after their last. A kernel that streams
    /// moves such cuts on to where a line starts: see [`span`](Self::span).
    pub is_cut: [bool; 2],
    /// Whether whole lines bypass the caches.
    pub stream: bool,
    /// Unless it is 0, each load prefetches what lies this many bytes further.
    pub ahead: isize,
}

impl Rows<'_> {
    /// Some elements of the row at these offsets.
    #[inline(always)]
    fn part(&self, at: Offsets, elements: Range<usize>) -> Self {
        Self {
            first: self.first + elements.start,
            len: elements.len(),
            start: stepped(at, [self.stride, 1, 0, 0], elements.start),
            is_cut: [false; 2],
            table: &[[0; 4]],
            repeat: Loop::ONCE,
            ..*self
        }
    }

    /// The elements of a row that has so many before its first whole line.
    #[inline(always)]
    fn span(&self, head: usize) -> Range<usize> {
        let [start, end] = self.is_cut.map(|is_cut| if is_cut { head } else { 0 });
        start..self.len + end
    }

    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(Offsets)) {
        // The caller has only just stored these one by one. A wider load would wait for those stores
        // and all before them, streamed ones too, to reach the cache.
        // SAFETY: a reference can be read.
        let read = inlined!(|offset: &isize| unsafe { std::ptr::read_volatile(offset) });
        let (
            Loop {
                src, dst, values, ..
            },
            [a, b, c, d],
        ) = (&self.repeat, &self.start);
        let by = [read(src), read(dst), read(&values[0]), read(&values[1])];
        let mut start = [read(a), read(b), read(c), read(d)];
        let (mut rows, mut left) = (self.table.iter(), self.repeat.count);
        // One loop, so that the compiler keeps less on the stack.
        loop {
            match rows.next() {
                Some(&row) => visit(stepped(start, row, 1)),
                None if left > 1 => {
                    (rows, left, start) = (self.table.iter(), left - 1, stepped(start, by, 1))
                }
                None => return,
            }
        }
    }

    /// Where the `N` bytes at this address can be loaded: there, or from a copy if they leave the source.
    #[inline(always)]
    unsafe fn inside<const N: usize>(
        &self,
        from: *const u8,
        aside: &mut MaybeUninit<[u8; N]>,
    ) -> *const u8 {
        let offset = from.addr().wrapping_sub(self.buffers.src.addr());
        if offset < self.buffers.src_bytes.saturating_sub(N - 1) {
            return from;
        }
        // SAFETY: the module's conditions.
        unsafe { self.buffers.read_inside(from, aside.write([0; _])) };
        aside.as_ptr().cast()
    }

    /// A vector of the nibbles that follow the first at this address, by way of `shifted`.
    #[inline(always)]
    unsafe fn after_first_nibble<V: Words>(
        &self,
        from: *const u8,
        shifted: &mut MaybeUninit<V>,
    ) -> *const u8 {
        let aside = &mut MaybeUninit::<[u8; LINE + 1]>::uninit();
        // SAFETY: the module's conditions, and both loads lie in the source or in the copy.
        unsafe {
            let from = self.inside(from, aside);
            let (lower, upper) = (
                V::load(from).shift_right(4),
                V::load(from.add(1)).shift_left(4),
            );
            shifted.write(V::splat(0x0f0f_0f0f).select(lower, upper));
        }
        shifted.as_ptr().cast()
    }

    /// The bytes that hold a row's first elements, which have these many bits.
    #[inline(always)]
    fn bytes_at(&self, at: Offsets, [from, to]: [usize; 2]) -> (*const u8, *mut u8) {
        (
            self.buffers.src.wrapping_offset(byte_offset(at[SRC], from)),
            self.buffers.dst.wrapping_offset(byte_offset(at[DST], to)),
        )
    }
}

/// How the elements of a row lie.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// Side by side in both buffers, and in whole bytes in the destination.
    Contiguous,
    /// Side by side in the source. The steps of this loop are further rows, whose elements
    /// alternate in the destination.
    Interleaved(Loop),
    /// This far apart in the source, which is a word at most, and side by side in the destination.
    /// The steps of this loop are further rows, whose elements lie in the same pixels.
    Pixels(isize, Loop),
    /// These strides apart in the source and the destination, and taken one at a time.
    Scalar([isize; 2]),
    /// They are 4-bit padding, this far apart.
    Zeros(isize),
}

/// What is done to each row, and the code that does it.
#[derive(Debug)]
pub struct RowKernel {
    pub from: DType,
    pub to: DType,
    has_arithmetic: bool,
    has_shift: bool,
    /// The scale and the shift.
    terms: [Term; 2],
    wrap: Wrap,
    access: Access,
    /// For [`Access::Pixels`].
    picks: [u8; LINE],
    code: Code,
    /// Takes the rows that `code` leaves, if there are any such.
    general_code: Code,
}

type Code = unsafe fn(&RowKernel, &Rows);

/// A conversion's loops as a kernel sees them.
pub struct RowLoops<'a> {
    /// Where they start.
    pub start: &'a mut Offsets,
    /// Those that make a row, of which up to `longest` elements are taken at a time.
    pub along: &'a [Loop],
    pub longest: usize,
    /// All others.
    pub across: Vec<&'a mut Loop>,
}

impl RowKernel {
    /// `None` if there is no code for `access`. The kernel lays the scale and the shift out for
    /// its rows, so their offsets and strides in `loops` change.
    pub fn new(cast: &Cast, mut access: Access, isa: Isa, mut loops: RowLoops) -> Option<Self> {
        let mut across = Vec::from_iter(loops.across.iter_mut().map(|each| &mut **each));
        if let Access::Interleaved(bundle) | Access::Pixels(_, bundle) = &mut access {
            across.push(bundle);
        }
        // Values for each element repeat with the last loop that changes them.
        let changes = loops
            .along
            .iter()
            .rposition(|each| each.changes_values() || each.is_padded());
        let period = length(&loops.along[..changes.map_or(0, |last| last + 1)]);
        let terms = [0, 1].map(|term| {
            let is_spread = loops.along[0].values[1 - term] != 0 && cast.values[term].len() <= 1;
            let along = (loops.along, loops.longest, is_spread);
            Term::new(&cast.values[term], term, loops.start, along, &mut across)
        });
        let mode = terms::mode(cast, &terms);
        let span = Some(terms[0].group).filter(|&span| [0, span].contains(&terms[1].group));
        let len = length(loops.along);
        let [code, general_code] = match access {
            Access::Scalar(_) => [scalar::code(isa); 2],
            Access::Zeros(_) => [scalar::clear_nibbles as Code; 2],
            _ if !has_vector_code(cast, access, isa) => return None,
            Access::Pixels(..) => [pixel_code(cast, isa).filter(|_| mode <= UNIFORM)?; 2],
            Access::Interleaved(bundle) => {
                use interleave::code;
                [with_vector!(isa, code(cast, bundle.count, mode), portable: return None); 2]
            }
            Access::Contiguous => {
                with_vector!(isa, contiguous_codes(cast, mode, span, len), portable: return None)
            }
        };
        Some(Self {
            from: cast.from,
            to: cast.to,
            has_arithmetic: cast.has_arithmetic,
            has_shift: cast.has_shift(),
            terms,
            wrap: Wrap::new(period, loops.longest),
            picks: match access {
                Access::Pixels(stride, _) => pixels::picks(
                    isa.words(),
                    stride * cast.from.size() as isize,
                    cast.from.size(),
                ),
                _ => [0; LINE],
            },
            access,
            code,
            general_code,
        })
    }

    /// For rows that are contiguous on both sides: by vectors, if the types have such code.
    pub fn contiguous(cast: &Cast, machine: &Machine, loops: RowLoops) -> Option<Self> {
        let (access, isa) = contiguous_access(cast, machine, loops.longest);
        Self::new(cast, access, isa, loops)
    }

    #[inline(always)]
    pub unsafe fn run(&self, rows: &Rows) {
        // SAFETY: the module's conditions.
        unsafe { (self.code)(self, rows) }
    }
}

impl fmt::Display for RowKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "convert {} to {}", self.from, self.to)
    }
}

/// [`RowKernel::code`] and its general one, for rows of `len` elements that may be in groups of `span`.
fn contiguous_codes<V: Words>(cast: &Cast, mode: u8, span: Option<usize>, len: usize) -> [Code; 2] {
    let grouped = span.and_then(|span| groups::code::<V>(cast, span));
    let own = vectors::own_code::<V>(cast, mode);
    let general = (grouped.or(own)).unwrap_or(vectors::convert::<V, ANY, ANY, EITHER>);
    let is_mostly_general = match grouped {
        Some(_) => groups::leaves_much_of(cast, len),
        None => own.is_none(),
    };
    let cached = vectors::cached_code::<V>(cast).filter(|_| is_mostly_general);
    [cached.unwrap_or(general), general]
}

fn pixel_code(cast: &Cast, isa: Isa) -> Option<Code> {
    use pixels::code;
    with_vector!(isa, code(cast), portable: None)
}

pub fn has_vector_code(cast: &Cast, access: Access, isa: Isa) -> bool {
    use DType::{F32, F64, S64, U32, U64};
    let Cast { from, to, .. } = *cast;
    let has_types = match (from, to) {
        // Any more would have to be computed in `f64`.
        (F64, F32) => !cast.has_arithmetic && access == Access::Contiguous,
        (F64 | S64 | U64 | U32, _) | (_, F64 | S64 | U64 | U32) => false,
        _ => from.is_convertible() && (!cast.moves_bits() || from.bits() == 4),
    };
    let lies_well = match access {
        Access::Contiguous => true,
        Access::Interleaved(bundle) => {
            from.bits() > 4 && matches!((to.bits(), bundle.count), (16, 2) | (8, 3 | 4))
        }
        Access::Pixels(stride, _) => {
            (1..=32 / from.bits()).contains(&stride.unsigned_abs())
                && pixel_code(cast, isa).is_some()
        }
        Access::Scalar(_) | Access::Zeros(_) => false,
    };
    has_types && lies_well && isa != Isa::Portable
}

fn contiguous_access(cast: &Cast, machine: &Machine, len: usize) -> (Access, Isa) {
    let isa = isa_for_rows_of(len, machine.isa);
    match has_vector_code(cast, Access::Contiguous, isa) {
        true => (Access::Contiguous, isa),
        false => (Access::Scalar([1, 1]), isa),
    }
}

/// Whether stretches of this length that each have a scale are better as one row. Looking scales up
/// costs more than starting a longer row does.
pub fn suits_groups(len: usize) -> bool {
    len < 100
}

/// Half a line suits a row that is shorter than a vector of AVX-512.
pub fn isa_for_rows_of(len: usize, isa: Isa) -> Isa {
    match isa {
        Isa::Avx512 if len < MOST_WORDS => Isa::Avx2,
        _ => isa,
    }
}

/// Rough cycles for each line written, by rows of `len` elements.
pub fn estimate(cast: &Cast, access: Access, isa: Isa, len: usize) -> f32 {
    let words = isa.words();
    let (groups, singles) = (len / (4 * words), (len % (4 * words)).div_ceil(words));
    // Those go to code for any types and lengths.
    let single = if cast.from.bits() == 4 || len < words {
        10.0
    } else {
        2.0
    };
    let (per_row, elements) = match access {
        Access::Scalar([1, 1]) => (30.0 + 0.5 * len as f32, len),
        Access::Scalar(_) => (30.0 + 2.0 * len as f32, len),
        Access::Pixels(..) if len < 2 * words => (6.0 + 12.0 * singles as f32, len),
        Access::Pixels(_, Loop { count, .. }) => (
            (4.0 + 12.0 / count as f32) + 2.5 * len.div_ceil(2 * words) as f32,
            len,
        ),
        Access::Interleaved(Loop { count, .. }) => {
            (8.0 + (len.div_ceil(words) * count) as f32, len * count)
        }
        _ => (6.0 + 4.0 * groups as f32 + single * singles as f32, len),
    };
    per_row * (8 * LINE) as f32 / (elements * cast.to.bits()) as f32
}

/// [`estimate`] for a [contiguous](RowKernel::contiguous) kernel.
pub fn estimate_contiguous(cast: &Cast, machine: &Machine, len: usize) -> f32 {
    let (access, isa) = contiguous_access(cast, machine, len);
    estimate(cast, access, isa, len)
}
