//! The latency and the bandwidth of a node's memory.
//!
//! Both go round and round a buffer of several times the caches, so that a line has long been
//! evicted when its turn comes again. A call covers only a stretch of the buffer, which keeps turns
//! short however large the caches are.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use layoutbench_layouts::{PageSize, Storage};

use super::limit::fastest_few;
use super::timing::{AnySeries, Budget, Buffers, Contender, Failure, Monotonic, Series, Timer};
use crate::engines::limit::{Job, LINE, PlainLoop, thread_counts};
use crate::machine::system::{self, HUGE_PAGE};
use crate::machine::{Binding, LEAST_PLACED, Placement, Pool, Pools, Topology, check_memory};
use crate::record::{Bandwidth, Cache, Latency, Traffic};
use crate::units;

/// A buffer holds at least this many times what its threads' caches do.
const TIMES_THE_CACHES: usize = 4;

/// What each thread reads in one call: long enough to dwarf starting and joining the team.
const BYTES_PER_THREAD: usize = 4 << 20;

/// A link of the chain has two lines to itself, since CPUs fetch lines in pairs.
const LINK_BYTES: usize = 2 * LINE;

pub(crate) struct MemoryProbe {
    /// For each figure.
    pub budget: Budget,
}

impl MemoryProbe {
    /// From the first CPU of one node to the memory of another. An error says why there is none.
    pub fn latency(&self, cpu_node: u32, memory_node: u32) -> Result<Latency, String> {
        let (pool, binding) = place(cpu_node, memory_node, 1)?;
        let len = beyond_caches(&pool).next_power_of_two();
        pool.run(|| {
            let mut memory = Memory::new(len, 0, &binding, Chase::link)?;
            let huge_share = system::huge_share(&memory.storage);
            let mut series = Series::new(Chase::default());
            let mut timer = memory.timer();
            timer.calibrate(&mut series, self.budget.turn());
            timer.sample_for(&mut [&mut series], self.budget, &AtomicBool::new(false));
            memory.check_placement(&binding)?;
            Ok(Latency {
                cpu_node,
                memory_node,
                huge_share,
                timing: series.timing().expect("it had its turns"),
            })
        })
    }

    /// Each kind of traffic, on one thread and on more and more up to `most_threads`.
    pub fn bandwidths(
        &self,
        cpu_node: u32,
        memory_node: u32,
        most_threads: usize,
    ) -> Result<Vec<Bandwidth>, String> {
        let (pool, binding) = place(cpu_node, memory_node, most_threads)?;
        let cores = Topology::get().cores_among(&pool.cpus);
        let len = beyond_caches(&pool);
        pool.run(|| {
            // Untouched pages would all be one page of zeros.
            let mut memory = Memory::new(len, len, &binding, |bytes| bytes.fill(1))?;
            let (mut timer, position) = (memory.timer(), Cell::new(0));
            let mut points = Vec::new();
            for traffic in Traffic::ALL {
                for threads in thread_counts(most_threads, cores) {
                    let stretch = len.min(threads * BYTES_PER_THREAD);
                    let loops = Sweep::all(traffic, stretch, (threads, cores), &position);
                    let fastest = fastest_few(loops, &mut timer, self.budget.turn()).remove(0);
                    points.push(fastest);
                }
            }
            // All counts take turns, so that a slow spell cannot pass for saturation.
            let mut all = Vec::from_iter(points.iter_mut().map(|one| one as &mut AnySeries));
            timer.sample_for(&mut all, self.budget, &AtomicBool::new(false));
            memory.check_placement(&binding)?;
            let bandwidth = |series: &Series<Sweep>| Bandwidth {
                cpu_node,
                memory_node,
                traffic: series.contender.traffic,
                threads: series.contender.plain.team.threads(),
                method: series.contender.plain.name(),
                bytes: series.contender.bytes_per_call(),
                timing: series.timing().expect("it had its turns"),
            };
            Ok(points.iter().map(bandwidth).collect())
        })
    }
}

/// Threads that are pinned to one node, and a binding to another.
fn place(cpu_node: u32, memory_node: u32, threads: usize) -> Result<(Arc<Pool>, Binding), String> {
    let topology = Topology::get();
    let placement = Placement::ids(cpu_node, memory_node, memory_node);
    let pool = Pools::default().on(placement.cpus(threads, topology)?)?;
    let [binding, _] = placement.bindings(topology)?;
    pool.refusal.clone().map_or(Ok((pool, binding)), Err)
}

fn beyond_caches(pool: &Pool) -> usize {
    let cached = Topology::get().cache_bytes(&pool.cpus) as usize;
    (TIMES_THE_CACHES * cached).next_multiple_of(HUGE_PAGE)
}

/// A source and then a destination, on one node.
struct Memory {
    storage: Storage<'static>,
    src_len: usize,
}

impl Memory {
    /// `fill` must touch every page.
    fn new(
        src_len: usize,
        dst_len: usize,
        binding: &Binding,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Self, String> {
        let len = src_len + dst_len;
        check_memory(&[(len as u64, binding)])?;
        let mut storage = Storage::allocate(len, PageSize::Huge).map_err(|e| e.to_string())?;
        binding.apply(&mut storage)?;
        fill(&mut storage);
        Ok(Self { storage, src_len })
    }

    fn timer(&mut self) -> Timer<'static, &mut Self> {
        Timer::new(self, &Monotonic, Cache::Warm, TIMES_THE_CACHES as f64)
    }

    fn check_placement(&self, binding: &Binding) -> Result<(), String> {
        match binding.placed(&self.storage)? {
            Some(share) if share < LEAST_PLACED => Err(format!(
                "only {} of the pages were on their node",
                units::percent(share)
            )),
            _ => Ok(()),
        }
    }
}

impl Buffers for &mut Memory {
    fn slices(&mut self) -> (&[u8], &mut [u8]) {
        let (src, dst) = self.storage.split_at_mut(self.src_len);
        (src, dst)
    }
}

/// Follows a chain in which each link holds the index of the next, so no load can start early.
#[derive(Default)]
struct Chase {
    at: usize,
}

impl Chase {
    /// Makes one cycle through all links of `memory`, whose length is a power of two, in an order
    /// that no prefetcher can guess. They are written in that order too, so the chase starts on the
    /// line that was evicted longest ago.
    fn link(memory: &mut [u8]) {
        let links = memory.as_chunks_mut::<LINK_BYTES>().0;
        let (last, half) = (links.len() as u64 - 1, links.len().ilog2().div_ceil(2));
        // Each step can be undone, so every link comes up exactly once, and link 0 first.
        let scramble = |index: u64| {
            let mixed = index.wrapping_mul(0x9e37_79b9_7f4a_7c15) & last;
            mixed ^ mixed >> half
        };
        let mut at = 0;
        for visit in 1..=last + 1 {
            let next = scramble(scramble(visit));
            links[at][..8].copy_from_slice(&next.to_ne_bytes());
            at = next as usize;
        }
    }
}

impl Contender for Chase {
    fn repeat(&mut self, calls: u64, src: &[u8], _: &mut [u8]) -> Result<(), Failure> {
        let (links, mut at) = (src.as_chunks::<LINK_BYTES>().0, self.at);
        for _ in 0..calls {
            at = u64::from_ne_bytes(*links[at].first_chunk().expect("a link is longer")) as usize;
        }
        self.at = at;
        Ok(())
    }
}

/// One of the limit's loops, which moves on to the next stretch of the buffers with every call.
struct Sweep<'a> {
    plain: PlainLoop,
    traffic: Traffic,
    /// The bytes that a call reads.
    stretch: usize,
    /// Where the last call of any loop ended.
    position: &'a Cell<usize>,
}

impl<'a> Sweep<'a> {
    fn all(
        traffic: Traffic,
        stretch: usize,
        (threads, cores): (usize, usize),
        position: &'a Cell<usize>,
    ) -> Vec<Self> {
        let reads = stretch / LINE;
        let writes = if traffic == Traffic::Copy { reads } else { 0 };
        let loops = PlainLoop::all_on(&Arc::new(Job::Move { reads, writes }), threads, cores);
        let sweep = |plain| Self {
            plain,
            traffic,
            stretch,
            position,
        };
        loops.into_iter().map(sweep).collect()
    }

    fn bytes_per_call(&self) -> u64 {
        match self.traffic {
            Traffic::Read => self.stretch as u64,
            Traffic::Copy => 2 * self.stretch as u64,
        }
    }
}

impl Contender for Sweep<'_> {
    fn wake(&mut self) {
        self.plain.wake();
    }

    fn repeat(&mut self, calls: u64, src: &[u8], dst: &mut [u8]) -> Result<(), Failure> {
        for _ in 0..calls {
            let fits = self.position.get() + self.stretch <= src.len();
            let start = if fits { self.position.get() } else { 0 };
            self.position.set(start + self.stretch);
            self.plain.run(1, &src[start..], &mut dst[start..]);
        }
        Ok(())
    }

    fn park(&mut self) {
        self.plain.park();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn the_chain_is_one_cycle_through_every_link_with_no_stride_to_guess() {
        for links in [1 << 11, 1 << 12] {
            let mut memory = vec![0; links * LINK_BYTES];
            Chase::link(&mut memory);
            let (mut chase, mut visited, mut strides) =
                (Chase::default(), HashSet::new(), HashSet::new());
            for _ in 0..links {
                let from = chase.at;
                chase.repeat(1, &memory, &mut []).unwrap();
                visited.insert(chase.at);
                strides.insert(chase.at.wrapping_sub(from));
            }
            assert_eq!((visited.len(), chase.at), (links, 0));
            assert!(strides.len() > links / 4, "{}", strides.len());
        }
    }

    #[test]
    fn a_sweep_moves_on_with_every_call_and_starts_again_at_the_end() {
        let stretch = 4 * LINE;
        let fill = |bytes: &mut [u8]| bytes[..10 * LINE].fill(1);
        let memory = Memory::new(10 * LINE, 10 * LINE, &Binding::default(), fill);
        let (mut memory, position) = (&mut memory.unwrap(), Cell::new(0));
        let mut sweep = Sweep::all(Traffic::Copy, stretch, (1, 1), &position).remove(0);
        let (src, dst) = memory.slices();
        sweep.repeat(3, src, dst).unwrap();
        assert_eq!(dst.iter().position(|&byte| byte != 1), Some(2 * stretch));
        assert_eq!(position.get(), stretch);
    }
}
