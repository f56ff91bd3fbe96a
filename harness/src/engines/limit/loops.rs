//! The plain loops. Volatile accesses keep the compiler from turning them into calls of libc.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::hint::black_box;
use std::ops::Range;

use super::job::{Job, LINE, Pattern, share};
use super::team::Team;

/// Where one side is longer, its surplus is spread among pieces of this many lines, so that reads
/// and writes are in flight together.
const PIECE: usize = 64;

/// libc picks its method by length, and on some CPUs the one for this many lines is the fastest.
const LIBC_PIECE: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stores {
    Libc,
    LibcInPieces,
    Vector,
    Streaming,
    /// One word in each line, for padding that fills little of its lines.
    Word,
}

/// Does share `part` of `parts`. The buffers must be aligned to a line and as long as the job's
/// extents, and nothing else may use that share of the destination meanwhile.
type Loop = unsafe fn(job: &Job, part: usize, parts: usize, buffers: Pointers);

#[derive(Clone, Copy)]
pub(super) struct Method {
    pub stores: Stores,
    /// Chosen for this CPU.
    run: Loop,
}

#[derive(Clone, Copy)]
struct Pointers {
    src: *const Line,
    dst: *mut Line,
}

// SAFETY: threads only read the source, and each writes its own share of the destination.
unsafe impl Sync for Pointers {}

pub(super) type Line = [u8; LINE];

impl Method {
    pub fn all_for(job: &Job) -> Vec<Self> {
        let mut methods = Self::all();
        methods.retain(|method| !job.only_reads() || method.stores == Stores::Vector);
        if let Job::Clear {
            is_sparse: true, ..
        } = job
        {
            methods.push(Self::new(Stores::Word, run::<Words>));
        }
        methods
    }

    #[cfg(target_arch = "x86_64")]
    fn all() -> Vec<Self> {
        #[target_feature(enable = "avx512f")]
        unsafe fn avx512<M: Moves>(job: &Job, part: usize, parts: usize, buffers: Pointers) {
            // SAFETY: the same conditions as this function's.
            unsafe { run::<M>(job, part, parts, buffers) }
        }
        #[target_feature(enable = "avx")]
        unsafe fn avx<M: Moves>(job: &Job, part: usize, parts: usize, buffers: Pointers) {
            // SAFETY: the same conditions as this function's.
            unsafe { run::<M>(job, part, parts, buffers) }
        }
        macro_rules! methods {
            ($entry:ident, $vector:ty) => {
                vec![
                    Self::new(Stores::Libc, $entry::<Libc<$vector, false>>),
                    Self::new(Stores::LibcInPieces, $entry::<Libc<$vector, true>>),
                    Self::new(Stores::Vector, $entry::<Vectors<$vector, false>>),
                    Self::new(Stores::Streaming, $entry::<Vectors<$vector, true>>),
                ]
            };
        }
        if is_x86_feature_detected!("avx512f") {
            methods!(avx512, __m512i)
        } else if is_x86_feature_detected!("avx") {
            methods!(avx, __m256i)
        } else {
            methods!(run, __m128i)
        }
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn all() -> Vec<Self> {
        vec![
            Self::new(Stores::Libc, run::<Libc<Widest, false>>),
            Self::new(Stores::LibcInPieces, run::<Libc<Widest, true>>),
            Self::new(Stores::Vector, run::<Vectors<Widest, false>>),
        ]
    }

    fn new(stores: Stores, run: Loop) -> Self {
        Self { stores, run }
    }

    pub fn repeat(self, job: &Job, team: &mut Team, calls: u64, src: &[u8], dst: &mut [u8]) {
        let (reads, writes) = job.extents();
        assert!(src.len() >= reads * LINE && dst.len() >= writes * LINE);
        let buffers = Pointers {
            src: src.as_ptr().cast(),
            dst: dst.as_mut_ptr().cast(),
        };
        assert!((buffers.src.addr() | buffers.dst.addr()).is_multiple_of(LINE));
        let parts = team.threads();
        // SAFETY: the lengths and alignment were just checked, and the team runs each part once.
        let part = |part| unsafe { (self.run)(job, part, parts, *black_box(&buffers)) };
        for _ in 0..calls {
            team.run(&part);
        }
    }
}

/// As [`Loop`].
#[inline(always)]
unsafe fn run<M: Moves>(job: &Job, part: usize, parts: usize, buffers: Pointers) {
    // SAFETY: every share lies within the job's extents, and the shares do not overlap.
    unsafe {
        match job {
            Job::Move { reads, writes } => {
                let (reads, writes) = (share(*reads, part, parts), share(*writes, part, parts));
                let src = buffers.src.add(reads.start);
                move_lines::<M>(
                    src,
                    reads.len(),
                    buffers.dst.add(writes.start),
                    writes.len(),
                );
            }
            Job::Clear { lines, .. } => {
                clear::<M>(
                    buffers.dst,
                    &lines.patterns,
                    share(lines.count, part, parts),
                );
            }
        }
    }
    M::fence();
}

/// `src` must have `reads` lines and `dst` `writes`.
#[inline(always)]
unsafe fn move_lines<M: Moves>(
    mut src: *const Line,
    mut reads: usize,
    mut dst: *mut Line,
    mut writes: usize,
) {
    let (read_step, write_step) = match M::IN_PIECES && reads != writes {
        true => {
            let pieces = reads.max(writes).div_ceil(PIECE);
            (reads.div_ceil(pieces), writes.div_ceil(pieces))
        }
        false => (reads, writes),
    };
    while reads + writes > 0 {
        let (read, written) = (read_step.min(reads), write_step.min(writes));
        let copied = read.min(written);
        // SAFETY: no more lines are taken than are left.
        unsafe {
            M::copy(src, dst, copied);
            M::read(src.add(copied), read - copied);
            M::zero(dst.add(copied), written - copied);
            (src, dst) = (src.add(read), dst.add(written));
        }
        (reads, writes) = (reads - read, writes - written);
    }
}

/// Zeroes the `wanted` ones of the patterns' lines, all of which `dst` must have.
#[inline(always)]
unsafe fn clear<M: Moves>(dst: *mut Line, patterns: &[Pattern], wanted: Range<usize>) {
    let first = match wanted.start {
        0 => 0,
        start => patterns.partition_point(|pattern| pattern.before <= start) - 1,
    };
    for pattern in patterns[first..]
        .iter()
        .take_while(|pattern| pattern.before < wanted.end)
    {
        let Pattern {
            len,
            stride,
            count,
            before,
            ..
        } = *pattern;
        let (start, end) = (wanted.start.saturating_sub(before), wanted.end - before);
        // SAFETY: every call covers the pattern's own runs, or a part of one.
        unsafe {
            let dst = dst.add(pattern.first);
            if start == 0 && end >= count * len {
                clear_runs::<M>(dst, len, stride, count);
                continue;
            }
            let (mut line, end) = (start, end.min(count * len));
            while line < end {
                let (run, skipped) = (line / len, line % len);
                let (lines, runs) = match (end - line) / len {
                    whole @ 1.. if skipped == 0 => (len, whole),
                    _ => ((len - skipped).min(end - line), 1),
                };
                clear_runs::<M>(dst.add(run * stride + skipped), lines, stride, runs);
                line += lines * runs;
            }
        }
    }
}

/// Zeroes `count` runs of `len` lines, `stride` apart, all of which `dst` must have.
#[inline(always)]
unsafe fn clear_runs<M: Moves>(dst: *mut Line, len: usize, stride: usize, count: usize) {
    macro_rules! runs_of {
        ($len:expr) => {
            for run in 0..count {
                // SAFETY: these are the lines of one run.
                unsafe { M::zero(dst.add(run * stride), $len) }
            }
        };
    }
    // Around a short run, a loop of unknown length would cost more than the stores.
    match len {
        1 => runs_of!(1),
        2 => runs_of!(2),
        3 => runs_of!(3),
        4 => runs_of!(4),
        _ => runs_of!(len),
    }
}

/// Each function needs `lines` aligned lines at its pointers, and the CPU features of its vectors.
pub(super) trait Moves {
    const IN_PIECES: bool;
    unsafe fn copy(src: *const Line, dst: *mut Line, lines: usize);
    unsafe fn zero(dst: *mut Line, lines: usize);
    unsafe fn read(src: *const Line, lines: usize);
    fn fence() {}
}

/// libc has nothing that only reads, so that is left to vectors.
struct Libc<V, const CUT: bool>(V);

impl<V: Vector, const CUT: bool> Moves for Libc<V, CUT> {
    const IN_PIECES: bool = false;

    #[inline(always)]
    unsafe fn copy(src: *const Line, dst: *mut Line, lines: usize) {
        let mut done = 0;
        while CUT && lines - done > LIBC_PIECE {
            // SAFETY: the caller gives `lines` aligned lines at each pointer. The opaque length keeps the calls apart.
            unsafe {
                dst.add(done)
                    .copy_from_nonoverlapping(src.add(done), black_box(LIBC_PIECE))
            }
            done += LIBC_PIECE;
        }
        // SAFETY: the caller gives `lines` aligned lines at each pointer.
        unsafe {
            dst.add(done)
                .copy_from_nonoverlapping(src.add(done), lines - done)
        }
    }

    #[inline(always)]
    unsafe fn zero(dst: *mut Line, lines: usize) {
        if lines > 0 {
            // SAFETY: the caller gives `lines` aligned lines at each pointer.
            unsafe { dst.write_bytes(0, lines) }
        }
    }

    #[inline(always)]
    unsafe fn read(src: *const Line, lines: usize) {
        // SAFETY: the caller gives `lines` aligned lines at each pointer.
        unsafe { Vectors::<V, false>::read(src, lines) }
    }
}

/// Touches each line once, and leaves the rest of it alone.
struct Words;

impl Moves for Words {
    const IN_PIECES: bool = false;

    unsafe fn copy(_: *const Line, _: *mut Line, _: usize) {
        unreachable!("words only clear");
    }

    #[inline(always)]
    unsafe fn zero(dst: *mut Line, lines: usize) {
        for line in 0..lines {
            // SAFETY: the word starts one of the `lines` aligned lines at `dst`.
            unsafe { dst.add(line).cast::<u64>().write_volatile(0) }
        }
    }

    unsafe fn read(_: *const Line, _: usize) {
        unreachable!("words only clear");
    }
}

pub(super) struct Vectors<V, const STREAM: bool>(V);

impl<V: Vector, const STREAM: bool> Vectors<V, STREAM> {
    const PER_LINE: usize = LINE / size_of::<V>();

    #[inline(always)]
    unsafe fn store(dst: *mut Line, index: usize, value: V) {
        // SAFETY: the callers keep `index` within their lines.
        unsafe {
            match STREAM {
                true => value.stream(dst.cast::<V>().add(index)),
                false => dst.cast::<V>().add(index).write_volatile(value),
            }
        }
    }
}

impl<V: Vector, const STREAM: bool> Moves for Vectors<V, STREAM> {
    const IN_PIECES: bool = true;

    #[inline(always)]
    unsafe fn copy(src: *const Line, dst: *mut Line, lines: usize) {
        for index in 0..lines * Self::PER_LINE {
            // SAFETY: the caller gives `lines` aligned lines at each pointer.
            unsafe { Self::store(dst, index, src.cast::<V>().add(index).read_volatile()) }
        }
    }

    #[inline(always)]
    unsafe fn zero(dst: *mut Line, lines: usize) {
        for index in 0..lines * Self::PER_LINE {
            // SAFETY: the index is within the caller's `lines`; all zeros is a vector.
            unsafe { Self::store(dst, index, std::mem::zeroed()) }
        }
    }

    #[inline(always)]
    unsafe fn read(src: *const Line, lines: usize) {
        for index in 0..lines * Self::PER_LINE {
            // SAFETY: the caller gives `lines` aligned lines at each pointer.
            unsafe { src.cast::<V>().add(index).read_volatile() };
        }
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn fence() {
        if STREAM {
            // SAFETY: every x86-64 CPU has SSE.
            unsafe { _mm_sfence() }
        }
    }
}

/// A register of plain bits, whose size divides a line.
pub(super) trait Vector: Copy {
    /// Stores past the caches where the CPU can. `dst` must be aligned and valid.
    unsafe fn stream(self, dst: *mut Self) {
        // SAFETY: as the caller promises.
        unsafe { dst.write_volatile(self) }
    }
}

#[cfg(target_arch = "x86_64")]
macro_rules! streaming_vectors {
    ($($vector:ty: $stream:ident),*) => {$(
        impl Vector for $vector {
            #[inline(always)]
            unsafe fn stream(self, dst: *mut Self) {
                // SAFETY: as the caller promises; `Method::all` checked the CPU.
                unsafe { $stream(dst, self) }
            }
        }
    )*};
}
#[cfg(target_arch = "x86_64")]
streaming_vectors!(__m512i: _mm512_stream_si512, __m256i: _mm256_stream_si256, __m128i: _mm_stream_si128);

#[cfg(target_arch = "aarch64")]
pub(super) type Widest = std::arch::aarch64::uint8x16_t;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) type Widest = usize;
#[cfg(not(target_arch = "x86_64"))]
impl Vector for Widest {}

#[cfg(test)]
mod tests {
    use layoutbench_layouts::{PageSize, Storage};

    use super::*;

    const LINES: usize = 1200;

    /// What each line of the destination holds after every method on every team: 0, 1 from the
    /// source, or the 2 that it held before.
    fn outcomes(job: &Job) -> Vec<Vec<u8>> {
        let buffer = |value| {
            let mut storage = Storage::allocate(LINES * LINE, PageSize::Any).unwrap();
            storage.fill(value);
            storage
        };
        let outcome = |method: Method, threads| {
            let (src, mut dst, mut team) = (buffer(1), buffer(2), Team::new(threads));
            team.wake();
            method.repeat(job, &mut team, 2, &src, &mut dst);
            assert!(dst.chunks(LINE).all(|line| line == [line[0]; LINE]));
            Vec::from_iter(dst.iter().copied().step_by(LINE))
        };
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(3)
            .build()
            .unwrap();
        let on_teams = |method| [1, 3].map(|threads| outcome(method, threads));
        pool.install(|| Method::all().into_iter().flat_map(on_teams).collect())
    }

    #[test]
    fn a_move_writes_exactly_its_lines_and_copies_what_it_can() {
        for (reads, writes) in [(1, 1), (1200, 1200), (56, 301), (301, 56), (399, 2)] {
            for lines in outcomes(&Job::Move { reads, writes }) {
                assert!(!lines[..writes].contains(&2), "{reads} {writes}");
                assert_eq!(lines[writes..], vec![2; LINES - writes]);
                let copied = lines.iter().filter(|&&line| line == 1).count();
                assert_eq!(copied, reads.min(writes), "{reads} {writes}");
            }
        }
    }

    #[test]
    fn clearing_stores_to_exactly_the_marked_lines() {
        let marks: [fn(usize) -> bool; 4] = [
            |_| true,
            |n| n % 7 < 3,
            |n| n % 50 > 40 || n % 3 == 0,
            |n| n == 9,
        ];
        for is_marked in marks {
            let expected = Vec::from_iter((0..LINES).map(|n| if is_marked(n) { 0 } else { 2 }));
            let image = Vec::from_iter(expected.iter().flat_map(|&value| [value; LINE]));
            for lines in outcomes(&Job::clearing(&image, 2)) {
                assert_eq!(lines, expected);
            }
        }
    }
}
