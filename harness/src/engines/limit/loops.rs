//! The plain loops. Volatile accesses keep the compiler from turning them into calls of libc.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::hint::black_box;

use super::clear::{Rewriting, Words, Zeroing};
use super::job::{Job, LINE, share};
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
    /// Each line is loaded and stored back, as it must be if it holds elements beside its padding.
    Rewriting,
    RewritingStreamed,
    /// One word in each line, for padding that fills little of its lines.
    Word,
}

/// One way through a job.
pub(super) trait Loop {
    /// Does share `part` of `parts`. The buffers must be aligned to a line and as long as the job's
    /// extents, and nothing else may use that share of the destination meanwhile.
    unsafe fn run(job: &Job, part: usize, parts: usize, buffers: Pointers);
}

#[derive(Clone, Copy)]
pub(super) struct Method {
    pub stores: Stores,
    /// Chosen for this CPU.
    run: Entry,
}

/// A [`Loop::run`], compiled for the features that it needs.
type Entry = unsafe fn(&Job, usize, usize, Pointers);

#[derive(Clone, Copy)]
pub(super) struct Pointers {
    src: *const Line,
    pub dst: *mut Line,
}

// SAFETY: threads only read the source, and each writes its own share of the destination.
unsafe impl Sync for Pointers {}

pub(super) type Line = [u8; LINE];

/// Every method for `$job` on vectors of type `$V`, each entered through `$entry`.
macro_rules! methods {
    ($job:expr, $entry:ident, $V:ty) => {{
        let method = |stores, run: Entry| Method { stores, run };
        match $job {
            Job::Move { .. } => vec![
                method(Stores::Libc, $entry::<Moving<Libc<$V, false>>>),
                method(Stores::LibcInPieces, $entry::<Moving<Libc<$V, true>>>),
                method(Stores::Vector, $entry::<Moving<Vectors<$V, false>>>),
                method(Stores::Streaming, $entry::<Moving<Vectors<$V, true>>>),
            ],
            Job::Clear(_) => vec![
                method(Stores::Libc, $entry::<Zeroing<Libc<$V, false>, $V>>),
                method(Stores::Vector, $entry::<Zeroing<Vectors<$V, false>, $V>>),
                method(Stores::Streaming, $entry::<Zeroing<Vectors<$V, true>, $V>>),
                method(Stores::Rewriting, $entry::<Rewriting<Vectors<$V, false>>>),
                method(
                    Stores::RewritingStreamed,
                    $entry::<Rewriting<Vectors<$V, true>>>,
                ),
                method(Stores::Word, $entry::<Words>),
            ],
        }
    }};
}

/// As [`Loop::run`], on the features that every CPU of the target has.
unsafe fn baseline<L: Loop>(job: &Job, part: usize, parts: usize, buffers: Pointers) {
    // SAFETY: the same conditions as this function's.
    unsafe { L::run(job, part, parts, buffers) }
}

impl Stores {
    fn suits(self, job: &Job) -> bool {
        let streams = matches!(self, Self::Streaming | Self::RewritingStreamed);
        match (job, self) {
            _ if streams && !cfg!(target_arch = "x86_64") => false,
            (Job::Move { .. }, _) => !job.only_reads() || self == Self::Vector,
            (Job::Clear(padding), Self::Word) => padding.is_sparse,
            (Job::Clear(padding), Self::Rewriting | Self::RewritingStreamed) => {
                padding.partial.count > 0
            }
            (Job::Clear(padding), _) => padding.whole.count > 0 || padding.partial.count == 0,
        }
    }
}

impl Method {
    pub fn all_for(job: &Job) -> Vec<Self> {
        let mut methods = Self::on_this_cpu(job);
        methods.retain(|method| method.stores.suits(job));
        methods
    }

    #[cfg(target_arch = "x86_64")]
    fn on_this_cpu(job: &Job) -> Vec<Self> {
        #[target_feature(enable = "avx512f")]
        unsafe fn avx512<L: Loop>(job: &Job, part: usize, parts: usize, buffers: Pointers) {
            // SAFETY: the same conditions as this function's.
            unsafe { L::run(job, part, parts, buffers) }
        }
        #[target_feature(enable = "avx")]
        unsafe fn avx<L: Loop>(job: &Job, part: usize, parts: usize, buffers: Pointers) {
            // SAFETY: the same conditions as this function's.
            unsafe { L::run(job, part, parts, buffers) }
        }
        if is_x86_feature_detected!("avx512f") {
            methods!(job, avx512, __m512i)
        } else if is_x86_feature_detected!("avx") {
            methods!(job, avx, __m256i)
        } else {
            methods!(job, baseline, __m128i)
        }
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn on_this_cpu(job: &Job) -> Vec<Self> {
        methods!(job, baseline, Widest)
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

/// Does a [`Job::Move`] by the moves of `M`.
struct Moving<M>(M);

impl<M: Moves> Loop for Moving<M> {
    #[inline(always)]
    unsafe fn run(job: &Job, part: usize, parts: usize, buffers: Pointers) {
        let &Job::Move { reads, writes } = job else {
            unreachable!("the method was chosen for the job")
        };
        let (reads, writes) = (share(reads, part, parts), share(writes, part, parts));
        // SAFETY: every share lies within the job's extents, and the shares do not overlap.
        unsafe {
            let (src, dst) = (buffers.src.add(reads.start), buffers.dst.add(writes.start));
            move_lines::<M>(src, reads.len(), dst, writes.len());
        }
        M::fence();
    }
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
                // SAFETY: as the caller promises; `Method::on_this_cpu` checked the CPU.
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
    fn outcomes(job: &Job) -> Vec<(Stores, Vec<u8>)> {
        let buffer = |value| {
            let mut storage = Storage::allocate(LINES * LINE, PageSize::Any).unwrap();
            storage.fill(value);
            storage
        };
        let outcome = |method: Method, threads| {
            let (src, mut dst, mut team) = (buffer(1), buffer(2), Team::new(threads, 3));
            team.wake();
            method.repeat(job, &mut team, 2, &src, &mut dst);
            assert!(dst.chunks(LINE).all(|line| line == [line[0]; LINE]));
            (method.stores, dst.iter().copied().step_by(LINE).collect())
        };
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(3)
            .build()
            .unwrap();
        let on_teams = |method| [1, 2, 3].map(|threads| outcome(method, threads));
        pool.install(|| {
            Method::all_for(job)
                .into_iter()
                .flat_map(on_teams)
                .collect()
        })
    }

    #[test]
    fn a_move_writes_exactly_its_lines_and_copies_what_it_can() {
        for (reads, writes) in [(1, 1), (1200, 1200), (56, 301), (301, 56), (399, 2)] {
            for (_, lines) in outcomes(&Job::Move { reads, writes }) {
                assert!(!lines[..writes].contains(&2), "{reads} {writes}");
                assert_eq!(lines[writes..], vec![2; LINES - writes]);
                let copied = lines.iter().filter(|&&line| line == 1).count();
                assert_eq!(copied, reads.min(writes), "{reads} {writes}");
            }
        }
    }

    #[test]
    fn clearing_zeroes_whole_lines_of_padding_and_changes_no_element() {
        let bytes_of_padding: [fn(usize) -> usize; 6] = [
            |_| LINE,
            |n| if n % 7 < 3 { LINE } else { 0 },
            |n| if n % 50 > 40 { LINE } else { n % 3 * 8 },
            |n| if n == 9 { LINE } else { 0 },
            |n| [52, LINE][n % 2],
            |_| 16,
        ];
        for padding_in in bytes_of_padding {
            let byte = |at: usize| 2 * u8::from(at % LINE + padding_in(at / LINE) < LINE);
            let image = Vec::from_iter((0..LINES * LINE).map(byte));
            let outcomes = outcomes(&Job::clearing(&image, 2));
            assert!(!outcomes.is_empty());
            for (stores, lines) in outcomes {
                let zeroes = matches!(stores, Stores::Libc | Stores::Vector | Stores::Streaming);
                let expected = (0..LINES).map(|n| 2 * u8::from(!zeroes || padding_in(n) < LINE));
                assert_eq!(lines, Vec::from_iter(expected), "{stores:?}");
            }
        }
    }
}
