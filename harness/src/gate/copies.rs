//! Loading each side several times, so that the luck of one set of addresses cannot decide.
//!
//! New plans and buffer offsets leave a library's code and heap where they are. That alone can keep
//! one of two identical builds 1 to 2% ahead for as long as the process lives. Copies differ in their
//! virtual addresses, and each keeps moving its code to other physical pages.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use anyhow::Result;

use super::{Build, SIDES};
use crate::cases::Case;
use crate::engines::{self, Declined, Engine, Planned, Setup};

/// Two sides of this many use up a process's link-map namespaces.
const COPIES: usize = 4;

/// From this threshold up, that luck is too small to matter, and each side is loaded once.
const COARSE_PERCENT: f64 = 3.0;

/// A copy's code stays for this many times what it took to move, so all moves take a tenth of the time.
const STAY: u32 = 10 * (COPIES * SIDES.len()) as u32;

/// The engines of base and head, in pairs.
pub(crate) fn load(builds: [&Build; 2], threshold_percent: f64) -> Result<Vec<Box<dyn Engine>>> {
    let load = || engines::load_pair([0, 1].map(|side| (SIDES[side], &*builds[side].library)));
    let first = load()?;
    if threshold_percent >= COARSE_PERCENT {
        return Ok(first);
    }
    let mut all = Vec::from_iter(first.into_iter().map(|engine| vec![engine]));
    // The loader may run out of thread-local storage sooner; fewer copies will do then.
    for more in (1..COPIES).map_while(|_| load().ok()) {
        for (copies, copy) in all.iter_mut().zip(more) {
            copies.push(copy);
        }
    }
    let rotate = |copies| {
        Box::new(Rotation {
            copies,
            plans: AtomicUsize::new(0),
            next_moves: Mutex::new([Instant::now(); COPIES]),
        }) as _
    };
    Ok(all.into_iter().map(rotate).collect())
}

/// Gives each plan to the next copy. The gate runs only an engine's newest plan.
struct Rotation {
    copies: Vec<Box<dyn Engine>>,
    plans: AtomicUsize,
    /// When each copy's code is due to move.
    next_moves: Mutex<[Instant; COPIES]>,
}

impl Rotation {
    fn index(&self) -> usize {
        self.plans.load(Relaxed) % self.copies.len()
    }

    fn current(&self) -> &dyn Engine {
        &*self.copies[self.index()]
    }

    fn move_code_if_due(&self) {
        let mut next_moves = self.next_moves.lock().expect("moving code does not panic");
        let (due, start) = (&mut next_moves[self.index()], Instant::now());
        if start >= *due {
            self.current().relocate_code();
            *due = start + STAY * start.elapsed();
        }
    }
}

impl Engine for Rotation {
    fn name(&self) -> &str {
        self.current().name()
    }

    fn takes(&self, case: &Case) -> bool {
        self.current().takes(case)
    }

    fn prepare(&self, setup: &Setup) -> Result<(), Declined> {
        self.plans.fetch_add(1, Relaxed);
        self.move_code_if_due();
        self.current().prepare(setup)
    }

    fn plan(&self, case: &Case, setup: &Setup) -> Result<Box<dyn Planned>, Declined> {
        self.current().plan(case, setup)
    }

    fn wake(&self) {
        self.current().wake();
    }

    fn park(&self) {
        self.current().park();
    }

    fn release_workers(&self) {
        self.copies.iter().for_each(|copy| copy.release_workers());
    }
}
