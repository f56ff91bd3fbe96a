//! The scale and the shift, laid out for the rows that are converted.
//!
//! Along a row, a term then has one value for each group of elements, and the values lie in order.
//! A group may be one element, or the whole row. The three channels of a pixel are no such groups,
//! so their values are repeated for as many elements as are converted at a time.

use super::casts::{Casts, Type, U4, U8};
use super::{MOST_WORDS, RowKernel};
use crate::machine::LINE;
use crate::pieces::{Cast, Loop, Offsets, PADDING, SCALE, Values, gcd, length, offsets, stepped};
use crate::simd::{Words, inlined, opaque, rarely, unrolled};

/// No scale or shift.
pub const PLAIN: u8 = 0;
/// One of each for a row.
pub const UNIFORM: u8 = 1;
/// One of each for every element.
pub const SPREAD: u8 = 2;
/// They change along a row in any other way.
pub const VARYING: u8 = 3;
/// Any of those, as the kernel says.
pub const EITHER: u8 = 4;

pub fn mode(cast: &Cast, [scale, shift]: &[Term; 2]) -> u8 {
    match [scale.group, shift.group] {
        _ if !cast.has_arithmetic => PLAIN,
        [0, 0] => UNIFORM,
        [1, 1] => SPREAD,
        _ => VARYING,
    }
}

/// The bits after the point in [`Term::rate`]. It is exact while an index times a group has no more.
pub const POINT: u32 = 40;

/// With groups this long, one vector of values serves four vectors of elements.
const SHORTEST_SHARED_GROUP: usize = 5;

/// A tile's vectors may reach this far past the end of a row.
const SPARE: usize = 5 * MOST_WORDS;

#[derive(Debug)]
pub struct Term {
    /// [`SPARE`] more can be loaded from any of those that are used.
    pub values: Values,
    /// The first of them that is used. It starts a line, so that loads of them seldom span two.
    first: usize,
    /// The elements that share a value; 0 for a whole row.
    pub group: usize,
    /// The elements after which a row's values repeat.
    period: usize,
    /// Values per element, as a fixed-point number, which spares a division.
    pub rate: u64,
    /// For each element of a group and of four vectors after it, the values that lie before its own.
    steps: Vec<u32>,
}

impl Term {
    /// Gathers the `values` of the scale (`which` is 0) or the shift that these loops reach, and
    /// points `start` and the strides of `across` at the copy. Up to `longest` elements of a row are
    /// taken at a time. Where a row has padding, the values are 0, so that zeros stay zeros.
    /// If they are `spread`, each element has a value of its own.
    pub fn new(
        values: &Values,
        which: usize,
        start: &mut Offsets,
        (along, longest, spread): (&[Loop], usize, bool),
        across: &mut [&mut Loop],
    ) -> Self {
        let is_absent = values.len() == 0;
        let stride = |each: &Loop| if is_absent { 0 } else { each.values[which] };
        let varies = |each: &Loop| stride(each) != 0 || each.is_padded() && !is_absent;
        let first = along
            .iter()
            .position(varies)
            .filter(|_| !spread)
            .unwrap_or(0);
        let end = along.iter().rposition(varies).map_or(0, |last| last + 1);
        let group = if end > 0 || spread {
            length(&along[..first])
        } else {
            0
        };

        let mut row = offsets(&along[first..end], |each| [stride(each)]).into_flattened();
        let (period, group_size) = (in_whole_vectors(row.len()), group.max(1));
        let groups_in = |elements: usize| elements.checked_div(group).unwrap_or(0);
        let used = (period + groups_in(longest) + 1).min(groups_in(length(along)));
        while row.len() < used {
            row.extend_from_within(..row.len().min(used - row.len()));
        }
        if group == 1 && row.len() > MOST_WORDS {
            row.resize(row.len().next_multiple_of(MOST_WORDS), PADDING);
        }
        let (mut moving, mut len) = (Vec::new(), row.len());
        for each in across {
            let old = Loop::new(each.valid, stride(each), 0);
            each.values[which] = if old.src == 0 { 0 } else { len as isize };
            if old.src != 0 {
                moving.push(old);
                len *= old.count;
            }
        }
        let origin = std::mem::take(&mut start[SCALE + which]);
        // Adding 0.0 would change -0.0.
        let neutral = [1.0, -0.0][which];
        let rows = if is_absent { [0] } else { [origin] };
        let (values, first) = match values {
            Values::F32(all) => gather(Values::F32, all, neutral as f32, rows, &row, &moving),
            Values::F64(all) => gather(Values::F64, all, neutral, rows, &row, &moving),
        };
        let counted = (0..).flat_map(|value| std::iter::repeat_n(value, group_size));
        Self {
            values,
            first,
            group,
            period: period * group,
            rate: (1_u64 << POINT).div_ceil(group_size as u64) * u64::from(group > 0),
            steps: Vec::from_iter(counted.take(if group > 0 { group + 4 * MOST_WORDS } else { 0 })),
        }
    }

    #[inline(always)]
    pub fn is_uniform(&self) -> bool {
        self.group == 0
    }

    /// For the element of a row with this index: its value's offset, and its place in its group.
    #[inline(always)]
    pub fn locate(&self, index: usize) -> (usize, usize) {
        if index == 0 || self.is_uniform() {
            return (self.first, 0);
        }
        let index = index % self.period;
        match self.group {
            1 => (self.first + index, 0),
            group => (self.first + index / group, index % group),
        }
    }

    /// The value of a row's element, and that element's place in its group. Vectors compute in `f32` only.
    #[inline(always)]
    pub fn start(&self, index: usize) -> (*const f32, usize) {
        let (offset, within) = self.locate(index);
        match &self.values {
            Values::F32(values) => (values.as_ptr().wrapping_add(offset), within),
            Values::F64(_) => (std::ptr::null(), 0),
        }
    }

    /// For vectors that start this many elements past the start of a group: the values that they
    /// have passed, and which of those that follow each of their elements takes.
    #[inline(always)]
    fn picks(&self, element: usize) -> (usize, *const u32) {
        let passed = self.passed(element);
        let picks = self
            .steps
            .as_ptr()
            .wrapping_add(element - passed * self.group);
        (passed, picks)
    }

    /// The values that are passed in this many elements from the start of a group.
    #[inline(always)]
    pub fn passed(&self, elements: usize) -> usize {
        ((elements as u64 * self.rate) >> POINT) as usize
    }
}

/// Takes an index back to the first period of the values, so that few of them pass through the cache.
#[derive(Clone, Copy, Debug)]
pub struct Wrap {
    period: usize,
    /// As [`Term::rate`].
    rate: u64,
}

impl Wrap {
    /// For indices up to `longest`.
    pub fn new(period: usize, longest: usize) -> Self {
        let period = in_whole_vectors(period);
        let rate = (1_u64 << POINT).div_ceil(period as u64) * u64::from(period < longest);
        Self { period, rate }
    }

    #[inline(always)]
    fn apply(self, index: usize) -> usize {
        index - ((index as u64 * self.rate) >> POINT) as usize * self.period
    }
}

/// A short period, repeated until vectors of it start where the first did.
fn in_whole_vectors(period: usize) -> usize {
    match period {
        2..MOST_WORDS => period * MOST_WORDS / gcd(period, MOST_WORDS),
        _ => period,
    }
}

/// The values at each offset of `row`, from each step of `across` on; and the index of the first.
fn gather<T: Copy + Default>(
    wrap: fn(Vec<T>) -> Values,
    values: &[T],
    neutral: T,
    start: [isize; 1],
    row: &[isize],
    across: &[Loop],
) -> (Values, usize) {
    let mut gathered = Vec::<T>::with_capacity(MOST_WORDS + row.len() * length(across) + SPARE);
    let unused = gathered.as_ptr().addr().wrapping_neg() % LINE / size_of::<T>();
    gathered.resize(unused, T::default());
    let values = if values.is_empty() {
        &[neutral]
    } else {
        values
    };
    for offset in offsets(across, |each| [each.src]) {
        let [first] = stepped(start, offset, 1);
        gathered.extend(row.iter().map(|&offset| match offset {
            PADDING => T::default(),
            _ => values[(first + offset) as usize],
        }));
    }
    gathered.resize(gathered.len() + SPARE, T::default());
    (wrap(gathered), unused)
}

/// Multiplies floats by term 0, and adds term 1.
#[inline(always)]
pub unsafe fn apply<V: Words, const N: usize, const FROM: Type, const TO: Type>(
    _: Casts<FROM, TO>,
    mut floats: [V; N],
    has_shift: bool,
    term: impl Fn(usize, usize) -> V,
) -> [V; N] {
    // SAFETY: the module's conditions.
    unsafe {
        unrolled!(N <= 4, |i| floats[i] = floats[i].mul(term(0, i)));
        // Unsigned types seldom come without a shift, and others seldom with one.
        if const { matches!(FROM, U8 | U4) || TO == U8 } {
        } else if has_shift {
            rarely();
        } else {
            return floats;
        }
        unrolled!(N <= 4, |i| floats[i] = floats[i].add(term(1, i)));
    }
    floats
}

/// Both terms, for vectors of the rows that start at one index.
#[derive(Clone, Copy)]
pub struct Cursor<'a, const MODE: u8> {
    terms: &'a [Term; 2],
    has_arithmetic: bool,
    has_shift: bool,
    wrap: Wrap,
    /// The value of the first element, and that element's place in its group.
    places: [(*const f32, usize); 2],
}

impl<'a, const MODE: u8> Cursor<'a, MODE> {
    #[inline(always)]
    pub fn new(kernel: &'a RowKernel, first: usize) -> Self {
        let terms = &kernel.terms;
        let place = inlined!(|term: &Term| term.start(if MODE >= SPREAD { first } else { 0 }));
        Self {
            terms,
            has_arithmetic: MODE != PLAIN && (MODE != EITHER || kernel.has_arithmetic),
            has_shift: kernel.has_shift,
            wrap: kernel.wrap,
            places: [place(&terms[0]), place(&terms[1])],
        }
    }

    /// Such rows are best taken from their start, where vectors tend to lie within a group.
    #[inline(always)]
    pub fn has_groups(&self) -> bool {
        MODE >= VARYING && self.terms.iter().any(|term| term.group > 1)
    }

    /// For the row at these offsets.
    #[inline(always)]
    pub unsafe fn row<V: Words>(&self, at: Offsets) -> RowTerms<'a, V, MODE> {
        let mut cursor = *self;
        // SAFETY: the module's conditions. Vectors compute in `f32` only.
        unsafe {
            let mut uniform = [V::splat(0); 2];
            unrolled!(2, |term| if self.has_arithmetic {
                let values = &mut cursor.places[term].0;
                *values = values.offset(at[SCALE + term]);
                uniform[term] = V::splat((**values).to_bits());
            });
            RowTerms { cursor, uniform }
        }
    }
}

#[derive(Clone, Copy)]
pub struct RowTerms<'a, V, const MODE: u8> {
    cursor: Cursor<'a, MODE>,
    /// The first values, repeated.
    uniform: [V; 2],
}

impl<V: Words, const MODE: u8> RowTerms<'_, V, MODE> {
    /// Scales and shifts `N` vectors, which start this many elements into the row.
    #[inline(always)]
    pub unsafe fn apply<const N: usize, const FROM: Type, const TO: Type>(
        &self,
        casts: Casts<FROM, TO>,
        mut vectors: [V; N],
        index: usize,
    ) -> [V; N] {
        // SAFETY: the module's conditions; the tables go on for a vector past their last value.
        unsafe {
            if !self.cursor.has_arithmetic {
                return casts.quiet(vectors);
            }
            let Cursor {
                terms,
                places,
                has_shift,
                wrap,
                ..
            } = self.cursor;
            if const { MODE <= SPREAD } {
                let term = inlined!(|which: usize, i: usize| match MODE {
                    SPREAD => V::load(places[which].0.add(wrap.apply(index) + i * V::WORDS).cast()),
                    _ => self.uniform[which],
                });
                return apply(casts, vectors, has_shift, term);
            }
            // Opaque, or the compiler would keep what each branch derives from it on the stack.
            let index = opaque(std::ptr::without_provenance(index)).addr();
            unrolled!(2, |which| if which == 0 || has_shift {
                let (term, (values, within)) = (&terms[which], places[which]);
                let element = inlined!(|i: usize| within + index + i * V::WORDS);
                let mut factors = [self.uniform[which]; N];
                if term.is_uniform() {
                } else if term.group == 1 {
                    unrolled!(N <= 4, |i| factors[i] =
                        V::load(values.add(element(i)).cast()));
                } else if term.group >= SHORTEST_SHARED_GROUP {
                    let (passed, picks) = term.picks(element(0));
                    let values = V::load(values.add(passed).cast());
                    unrolled!(N <= 4, |i| factors[i] =
                        values.permute_words(V::load(picks.add(i * V::WORDS).cast())));
                } else {
                    unrolled!(N <= 4, |i| {
                        let (passed, picks) = term.picks(element(i));
                        factors[i] =
                            V::load(values.add(passed).cast()).permute_words(V::load(picks.cast()));
                    });
                }
                unrolled!(N <= 4, |i| {
                    vectors[i] = match which {
                        0 => vectors[i].mul(factors[i]),
                        _ => vectors[i].add(factors[i]),
                    };
                });
            });
        }
        vectors
    }
}
