//! The memory that cases run in: one allocation, kept from case to case while it is large enough.
//!
//! ```text
//! | guard  source  guard ...| guard  destination  guard ...|
//!   region 0                  region 1, bound on its own
//! ```

use std::ops::Range;

use layoutbench_layouts::{PageSize, Storage, reference};

use super::contents::{self, DIRT};
use super::evict::evict;
use crate::cases::{Case, Op};
use crate::engines::limit::{Job, LINE};
use crate::machine::placement::{Binding, check_memory};
use crate::machine::system::{self, HUGE_PAGE};
use crate::measure::timing::{Buffers, Failure};
use crate::record::{Cache, Pages};

const SRC: usize = 0;
const DST: usize = 1;

/// The bytes watched on either side of a buffer.
const GUARD: usize = 4096;
/// Unlike [`DIRT`], so that copying too much shows.
const SOURCE_GUARD: u8 = 0x9a;
/// How far a buffer may be moved within its region.
const SLACK: usize = 64 << 10;
/// The same for buffers that roam. Physical pages decide which cache sets a buffer crowds, and so
/// whose code and tables it evicts: on the same pages, one of two identical builds stays up to 5%
/// ahead.
const ROAMING_SLACK: usize = 16 << 20;
/// Half a page apart, since at the same offset in a page loads wait for unrelated stores.
const FIRST_SHIFTS: [usize; 2] = [0, 2048];

#[derive(Default)]
pub(crate) struct Workspace {
    arena: Option<Arena>,
    expected: Option<Expected>,
}

struct Arena {
    memory: Storage<'static>,
    /// Where the destination's region starts.
    split: usize,
    slack: usize,
    pages: PageSize,
    bindings: [Binding; 2],
    /// The case whose source is in place, and its checksum.
    filled: Option<(Case, u64)>,
    shifts: [usize; 2],
}

/// The reference's output.
struct Expected {
    memory: Storage<'static>,
    case: Option<Case>,
}

impl Workspace {
    /// Makes room for `case` in every workspace, with that workspace's bindings. No page is touched.
    /// Buffers that `roam` get room to be moved to other pages altogether.
    pub fn provide(
        workspaces: &mut [Self],
        bindings: &[[Binding; 2]],
        case: &Case,
        pages: Pages,
        roam: bool,
    ) -> Result<(), String> {
        let lens = lens(case);
        let slack = if roam { ROAMING_SLACK } else { SLACK };
        let sizes = lens.map(|len| region_size(len, slack));
        let page_size = |bindings: &[Binding; 2]| {
            let spreads = |side: usize| {
                lens[side] == 0 || lens[side] >= bindings[side].least_for_huge_pages()
            };
            match pages == Pages::Huge && spreads(SRC) && spreads(DST) {
                true => PageSize::Huge,
                false => PageSize::Small,
            }
        };
        let unbound = Binding::default();
        let check = |workspaces: &[Self]| {
            let mut new = Vec::new();
            for (workspace, bindings) in workspaces.iter().zip(bindings) {
                if workspace.arena.is_none() {
                    new.extend([SRC, DST].map(|side| (sizes[side] as u64, &bindings[side])));
                }
                if workspace.expected.is_none() {
                    new.push((lens[DST] as u64, &unbound));
                }
            }
            if new.is_empty() {
                Ok(())
            } else {
                check_memory(&new)
            }
        };

        for (workspace, bindings) in workspaces.iter_mut().zip(bindings) {
            workspace
                .expected
                .take_if(|expected| expected.memory.len() < lens[DST]);
            workspace.arena.take_if(|arena| {
                let fits =
                    sizes[SRC] <= arena.split && sizes[DST] <= arena.memory.len() - arena.split;
                !fits
                    || arena.slack != slack
                    || arena.pages != page_size(bindings)
                    || arena.bindings != *bindings
            });
        }
        if check(workspaces).is_err() {
            // What is kept from earlier cases may be what is in the way.
            workspaces.fill_with(Self::default);
            check(workspaces)?;
        }
        for (workspace, bindings) in workspaces.iter_mut().zip(bindings) {
            if workspace.arena.is_none() {
                workspace.arena = Some(Arena::new(sizes, slack, page_size(bindings), bindings)?);
            }
            if workspace.expected.is_none() {
                let memory = allocate(lens[DST], PageSize::Huge)?;
                workspace.expected = Some(Expected { memory, case: None });
            }
        }
        Ok(())
    }

    /// Fills the source and touches every page, from the calling thread. The workspace must have
    /// been provided for `case`. The flag tells that the source was in place from an earlier stage.
    pub(super) fn open<'a>(&'a mut self, case: &'a Case) -> (Tensors<'a>, bool) {
        let (arena, expected) = self
            .arena
            .as_mut()
            .zip(self.expected.as_mut())
            .expect("provided");
        let mut tensors = Tensors {
            case,
            lens: lens(case),
            arena,
            expected,
        };
        let is_reused = matches!(&tensors.arena.filled, Some((filled, _)) if filled == case);
        if !is_reused {
            tensors.arena.shifts = FIRST_SHIFTS;
            tensors.fill_source();
            tensors.touch_destination();
        }
        (tensors, is_reused)
    }
}

impl Arena {
    fn new(
        sizes: [usize; 2],
        slack: usize,
        pages: PageSize,
        bindings: &[Binding; 2],
    ) -> Result<Self, String> {
        let mut memory = allocate(sizes[SRC].saturating_add(sizes[DST]), pages)?;
        let (src, dst) = memory.split_at_mut(sizes[SRC]);
        bindings[SRC].apply(src)?;
        bindings[DST].apply(dst)?;
        Ok(Self {
            memory,
            split: sizes[SRC],
            slack,
            pages,
            bindings: bindings.clone(),
            filled: None,
            shifts: FIRST_SHIFTS,
        })
    }
}

fn allocate(len: usize, pages: PageSize) -> Result<Storage<'static>, String> {
    Storage::allocate(len, pages).map_err(|error| error.to_string())
}

fn lens(case: &Case) -> [usize; 2] {
    [case.src_len(), case.dst.byte_size()]
}

fn region_size(len: usize, slack: usize) -> usize {
    let size = len.saturating_add(GUARD + slack + GUARD);
    size.checked_next_multiple_of(HUGE_PAGE).unwrap_or(size)
}

/// A workspace with one case's buffers in it.
pub(super) struct Tensors<'a> {
    case: &'a Case,
    lens: [usize; 2],
    arena: &'a mut Arena,
    expected: &'a mut Expected,
}

impl Tensors<'_> {
    /// Dirties the destination, lets `call` work, and checks all that it could have written.
    pub fn verify(
        &mut self,
        call: impl FnOnce(&[u8], &mut [u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let [src, dst] = [SRC, DST].map(|side| self.buffer(side));
        let expected = ..dst.len();
        if self.expected.case.as_ref() != Some(self.case) {
            let output = &mut self.expected.memory[expected];
            contents::expect(self.case, &self.arena.memory[src], output)
                .expect("the case is valid");
            self.expected.case = Some(self.case.clone());
        }
        self.dirty();
        let (source, destination) = self.slices();
        let called = call(source, destination);
        if self.repair_source() {
            return Err(Failure::wrong("wrote to the source, or just outside it"));
        }
        called?;

        let memory = &self.arena.memory;
        let before = memory[dst.start - GUARD..dst.start].iter().rev();
        let after = memory[dst.end..dst.end + GUARD].iter();
        let size = self.case.dst.dtype().size();
        let outside = |index: String, side| {
            format!("wrote outside the destination, {side}, first at index {index} of the buffer")
        };
        let fault = contents::first_fault(
            self.case,
            &self.expected.memory[expected],
            &memory[dst.clone()],
        )
        .or_else(|| {
            let byte = after.copied().position(|byte| byte != DIRT)?;
            Some(outside(
                ((dst.len() + byte) / size).to_string(),
                "past its end",
            ))
        })
        .or_else(|| {
            let byte = before.copied().position(|byte| byte != DIRT)?;
            Some(outside(format!("-{}", byte / size + 1), "before its start"))
        });
        fault.map_or(Ok(()), |note| Err(Failure::wrong(note)))
    }

    /// Fills the source anew if it was written to, and tells whether it was.
    pub fn repair_source(&mut self) -> bool {
        let checksum = contents::checksum(&self.arena.memory[self.guarded(SRC)]);
        let is_changed = self
            .arena
            .filled
            .as_ref()
            .is_none_or(|filled| filled.1 != checksum);
        if is_changed {
            self.fill_source();
        }
        is_changed
    }

    /// Moves both buffers to random lines, with their contents as good as before.
    pub fn shift(&mut self, random: &mut fastrand::Rng) {
        let source = self.guarded(SRC);
        self.arena.shifts = [SRC, DST].map(|_| LINE * random.usize(..self.arena.slack / LINE));
        let start = self.guarded(SRC).start;
        self.arena.memory.copy_within(source, start);
        self.touch_destination();
    }

    pub fn touch_destination(&mut self) {
        let guarded = self.guarded(DST);
        let pages = self.arena.memory[guarded].chunks_mut(system::page_size().min(GUARD));
        pages.for_each(|page| page[0] = DIRT);
    }

    /// The traffic that the limit must match.
    pub fn job(&mut self) -> Job {
        let Case { op, src, dst } = self.case;
        if *op != Op::ZeroPad {
            // An overlapping view has fewer bytes than its elements add up to.
            return Job::moving(src.padded_bytes().min(src.byte_size()), dst.padded_bytes());
        }
        let buffer = self.buffer(DST);
        let image = &mut self.arena.memory[buffer];
        image.fill(DIRT);
        reference::zero_pad(dst, image).expect("the buffer is as long as the tensor");
        Job::clearing(image)
    }

    /// The fraction of the bound buffers' pages that are where they were asked for.
    pub fn placed(&self) -> Result<Option<f64>, String> {
        let (mut placed, mut bound) = (0.0, 0.0);
        for side in [SRC, DST] {
            let buffer = &self.arena.memory[self.buffer(side)];
            if let Some(share) = self.arena.bindings[side].placed(buffer)? {
                placed += share * buffer.len() as f64;
                bound += buffer.len() as f64;
            }
        }
        Ok((bound > 0.0).then(|| placed / bound))
    }

    /// The whole allocation, and whether huge pages were asked for it.
    pub fn allocation(&self) -> (&[u8], bool) {
        (&self.arena.memory, self.arena.pages == PageSize::Huge)
    }

    /// Gives the destination's pages back to the system.
    pub fn discard_destination(&mut self) -> std::io::Result<()> {
        let region =
            self.arena.split..self.arena.split + region_size(self.lens[DST], self.arena.slack);
        system::discard(&mut self.arena.memory[region])
    }

    fn fill_source(&mut self) {
        let (guarded, src) = (self.guarded(SRC), self.buffer(SRC));
        let memory = &mut self.arena.memory;
        memory[guarded.start..src.start].fill(SOURCE_GUARD);
        memory[src.end..guarded.end].fill(SOURCE_GUARD);
        contents::fill_source(self.case, &mut memory[src]).expect("the case is valid");
        self.arena.filled = Some((self.case.clone(), contents::checksum(&memory[guarded])));
    }

    fn dirty(&mut self) {
        let (guarded, dst) = (self.guarded(DST), self.buffer(DST));
        let memory = &mut self.arena.memory;
        memory[guarded.start..dst.start].fill(DIRT);
        memory[dst.end..guarded.end].fill(DIRT);
        contents::dirty(self.case, &mut memory[dst]);
    }

    fn buffer(&self, side: usize) -> Range<usize> {
        let start = side * self.arena.split + GUARD + self.arena.shifts[side];
        start..start + self.lens[side]
    }

    fn guarded(&self, side: usize) -> Range<usize> {
        let buffer = self.buffer(side);
        buffer.start - GUARD..buffer.end + GUARD
    }
}

impl Buffers for Tensors<'_> {
    /// Both reach to the end of their last line.
    fn slices(&mut self) -> (&[u8], &mut [u8]) {
        let [src, dst] = [SRC, DST].map(|side| self.buffer(side));
        let (before, rest) = self.arena.memory.split_at_mut(dst.start);
        (
            &before[src.start..src.end.next_multiple_of(LINE)],
            &mut rest[..dst.len().next_multiple_of(LINE)],
        )
    }

    fn reset(&mut self, cache: Cache) {
        match cache {
            Cache::Warm => {}
            Cache::Cold => {
                let (src, dst) = self.slices();
                evict(src);
                evict(dst);
            }
            Cache::Fresh => self
                .discard_destination()
                .expect("it worked when the stage was set"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn provide(workspace: &mut Workspace, line: &str) -> Result<Case, String> {
        let case = line.parse().unwrap();
        let workspaces = std::slice::from_mut(workspace);
        Workspace::provide(workspaces, &[Default::default()], &case, Pages::Small, true)
            .map(|()| case)
    }

    #[test]
    fn cases_share_one_allocation() {
        let mut workspace = Workspace::default();
        let starts = [
            "copy u8 3000000 a",
            "reorder f32 9x9 ab ba",
            "zero-pad u8 3 A4a",
        ]
        .map(|line| {
            let case = provide(&mut workspace, line).unwrap();
            let tensors = workspace.open(&case).0;
            (
                tensors.allocation().0.as_ptr(),
                tensors.allocation().0.len(),
            )
        });
        assert_eq!(starts, [starts[0]; 3]);
    }

    #[test]
    fn moved_buffers_keep_their_source_and_their_guards() {
        let mut workspace = Workspace::default();
        let case = provide(&mut workspace, "copy u8 100 a").unwrap();
        let mut tensors = workspace.open(&case).0;
        let mut random = fastrand::Rng::with_seed(1);
        let mut copy = |len: usize| {
            tensors.shift(&mut random);
            tensors.verify(|src, dst| {
                dst[..len].copy_from_slice(&src[..len]);
                Ok(())
            })
        };
        assert_eq!(copy(100), Ok(()));
        assert!(copy(99).unwrap_err().note.contains("index [99]"));
        assert!(
            copy(101)
                .unwrap_err()
                .note
                .contains("past its end, first at index 100")
        );
        assert_eq!(copy(100), Ok(()));
    }

    #[test]
    fn roaming_buffers_seldom_meet_their_earlier_pages() {
        let mut workspace = Workspace::default();
        let case = provide(&mut workspace, "copy u8 500000 a").unwrap();
        let mut tensors = workspace.open(&case).0;
        let mut random = fastrand::Rng::with_seed(1);
        let moves_clear = |_: &usize| {
            let before = tensors.arena.shifts;
            tensors.shift(&mut random);
            [SRC, DST].map(|side| before[side].abs_diff(tensors.arena.shifts[side]) > 500_000)
                == [true; 2]
        };
        assert!((0..40).filter(moves_clear).count() >= 30);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_case_beyond_all_memory_is_refused_with_the_sizes() {
        let refusal =
            provide(&mut Workspace::default(), "copy u8 1024x1099511627776 ab").unwrap_err();
        assert!(
            refusal.contains("needs 3 PiB") && refusal.contains("is available"),
            "{refusal}"
        );
    }
}
