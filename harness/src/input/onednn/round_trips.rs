//! Round trips: a reorder, and its inverse before anything needed the result.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use crate::cases::{Case, Op};

#[derive(Default)]
pub(super) struct RoundTrips {
    /// Cases by a hash of their two layouts, which is far smaller than the layouts.
    ids: HashMap<u64, usize>,
    hasher: RandomState,
    cases: Vec<State>,
    /// Counts the layers so far.
    layers_run: u64,
}

#[derive(Default)]
struct State {
    inverse: Option<usize>,
    /// Calls not yet undone, and the number of layers that had run before them.
    pending: (u64, u64),
}

impl RoundTrips {
    /// Ids must come in rising order, as the tally gives them.
    pub(super) fn add_case(&mut self, id: usize, case: &Case) {
        if id < self.cases.len() {
            return;
        }
        self.cases.push(State::default());
        if case.op == Op::Reorder {
            let (from, to) = (&case.src, &case.dst);
            self.ids.insert(self.hasher.hash_one((from, to)), id);
            if let Some(&inverse) = self.ids.get(&self.hasher.hash_one((to, from))) {
                self.cases[id].inverse = Some(inverse);
                self.cases[inverse].inverse = Some(id);
            }
        }
    }

    /// Notes a call, and gives the case of the earlier call that it undoes, if there is one.
    pub(super) fn undoes(&mut self, id: usize) -> Option<usize> {
        if let Some(inverse) = self.cases[id].inverse
            && *self.pending(inverse) > 0
        {
            *self.pending(inverse) -= 1;
            return Some(inverse);
        }
        *self.pending(id) += 1;
        None
    }

    /// A layer ran, so the reorders before it may all have been needed.
    pub(super) fn layer_ran(&mut self) {
        self.layers_run += 1;
    }

    fn pending(&mut self, id: usize) -> &mut u64 {
        let (calls, layers_run) = &mut self.cases[id].pending;
        if *layers_run != self.layers_run {
            (*calls, *layers_run) = (0, self.layers_run);
        }
        calls
    }
}
