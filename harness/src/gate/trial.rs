//! What the rounds of one case show so far, and whether it needs more.
//!
//! Short rounds judge the median call. Four totals catch what that hides. A total asks for rounds of
//! its own only while head is over its allowance, so a sound head pays little for them.

use std::time::Duration;

use super::interval::Ratios;
use super::total::Total;
use crate::measure::{Clock, Limits, Need};
use crate::record::{Estimate, Judged, Verdict, allowed_startup_ns, median};
use crate::units;

/// Totals drift apart by a few percent, so they are held to no lower threshold than this.
pub(super) const LEAST_TOTAL_PERCENT: f64 = 5.0;

/// The share of a case's risk that goes to each total.
const TOTAL_RISK: f64 = 0.05;

/// The places of the totals: of the short rounds' medians, which shows a slowdown in some plans or
/// at some times; of the long rounds, which shows a stall in some calls; and of two costs of a plan.
const MEDIANS: usize = 0;
const LONG: usize = 1;
const NAMES: [&str; 4] = ["total time", "total time", "planning", "the first call"];

/// A plan's costs are timed once a round, and one interruption can be many times their allowance. So
/// their totals count every clear loss alike, as a median does.
const STEEPNESS: [f64; 4] = [1.0, 1.0, 64.0, 64.0];

/// Long rounds that raise no doubt suffice once there are this many, or they took this long.
const LONG_ROUNDS: usize = 3;
const LONG_TIME: Duration = Duration::from_millis(60);

/// Among this many long rounds, a single bad one counts as a pause of the machine.
const FORGIVING_ROUNDS: usize = 8;

/// A total in doubt gets this many rounds whatever the clock says, since a few say little either way.
const OWED_ROUNDS: usize = 64;

/// A case passes only after short rounds in this many spells of this length. A slowdown that lasts
/// through three spells in ten then escapes once in a hundred gates.
const SPELLS: usize = 13;
const SPELL: Duration = Duration::from_millis(30);

/// What a case's rounds are to find out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Goal {
    pub threshold_percent: f64,
    /// Go on after a verdict, until the interval reaches no further than this from the estimate.
    pub precision_percent: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Round {
    Short,
    Long,
}

/// The nanoseconds of one round, base's and head's.
#[derive(Default)]
pub(super) struct Measured {
    pub planning: [f64; 2],
    pub first_call: [f64; 2],
    /// Of a call, in each sample.
    pub samples: [Vec<f64>; 2],
    /// The calls that were checked after the round make long rounds needless.
    pub shows_no_stall: bool,
}

#[derive(Debug)]
pub(super) struct Trial {
    ratios: Ratios,
    totals: [Total; 4],
    long_time: Duration,
    /// The spells that have had a short round, counted from the clock's start.
    spells: Vec<u128>,
    goal: Goal,
    /// How long this visit may last.
    pub time: Duration,
    /// The gate's time is up, but for cases that look slower.
    pub is_in_overtime: bool,
    /// The case cannot be timed on both sides.
    pub is_abandoned: bool,
}

impl Trial {
    pub fn new(goal: Goal, risk: f64) -> Self {
        Self {
            ratios: Ratios::new(risk * (1.0 - TOTAL_RISK * NAMES.len() as f64)),
            totals: STEEPNESS.map(|steepness| Total::new(risk * TOTAL_RISK, steepness)),
            long_time: Duration::ZERO,
            spells: Vec::new(),
            goal,
            time: Duration::ZERO,
            is_in_overtime: false,
            is_abandoned: false,
        }
    }

    /// Adds a round, and more until the case is clear or the visit is over. `run` gives `None` to stop.
    pub fn add_rounds(
        &mut self,
        clock: &dyn Clock,
        mut run: impl FnMut(Round) -> Option<Measured>,
    ) {
        Limits::of(self.time).run_rounds(clock, |_| {
            let (start, wanted) = (clock.now(), self.next_round());
            let spell_now = || clock.now().as_nanos() / SPELL.as_nanos();
            let spell = spell_now();
            let is_new_spell = self.spells.len() < SPELLS && !self.spells.contains(&spell);
            let round = (wanted.filter(|_| !is_new_spell)).map_or(Round::Short, |next| next.0);
            let Some(measured) = run(round) else {
                return Need::Nothing;
            };
            self.spells.extend(is_new_spell.then_some(spell));
            if round == Round::Long {
                self.long_time += clock.now() - start;
            }
            if measured.shows_no_stall {
                self.long_time = LONG_TIME;
            }
            self.push(round, measured);
            // A later visit would have to set the case up again for this spell.
            if self.lacks_spells() && self.spells.last() != Some(&spell_now()) {
                return Need::Owed;
            }
            self.next_round().map_or(Need::Nothing, |next| next.1)
        });
    }

    fn push(&mut self, round: Round, measured: Measured) {
        let [medians, long, planning, first_call] = &mut self.totals;
        planning.push(measured.planning, allowed_startup_ns);
        first_call.push(measured.first_call, allowed_startup_ns);
        let [base, head] = &measured.samples;
        let times = [base, head].map(|samples| median(samples).expect("a round has samples"));
        let limit = 1.0 + self.goal.threshold_percent.max(LEAST_TOTAL_PERCENT) / 100.0;
        if round == Round::Long {
            long.push(times, |base| limit * base);
            if long.len() >= FORGIVING_ROUNDS {
                long.forgive_one_round();
            }
            return;
        }
        medians.push(times, |base| limit * base);
        let ratios = head.iter().zip(base).map(|(head, base)| head / base);
        self.ratios.push(ratios.collect());
    }

    pub fn is_open(&self) -> bool {
        self.next_round().is_some()
    }

    /// Whether the case would pass, but has been seen for too short a while.
    pub fn lacks_spells(&self) -> bool {
        !self.is_abandoned && self.spells.len() < SPELLS && self.verdict() != Verdict::Slower
    }

    /// A slow case must not stay undecided merely because few of its rounds fit the time, so some
    /// are owed whatever the clock says.
    fn next_round(&self) -> Option<(Round, Need)> {
        let (ratios, long) = (&self.ratios, &self.totals[LONG]);
        let lacks_long = long.len() < LONG_ROUNDS && self.long_time < LONG_TIME;
        let of_median = self.is_median_in_doubt().then_some(match ratios.len() {
            rounds if rounds < 2 * ratios.fewest() => (Round::Short, Need::Owed),
            _ => (Round::Short, Need::Time),
        });
        let of_total = |index: usize| {
            let round = if index == LONG {
                Round::Long
            } else {
                Round::Short
            };
            let is_owed = self.totals[index].len() < OWED_ROUNDS;
            (round, if is_owed { Need::Owed } else { Need::Time })
        };
        if self.is_abandoned {
            None
        } else if ratios.estimate().is_none() {
            Some((Round::Short, Need::Owed))
        } else if self.verdict() == Verdict::Slower {
            of_median.filter(|_| self.median_verdict() == Verdict::Slower)
        } else if lacks_long {
            Some((Round::Long, Need::Owed))
        } else {
            // One interruption of base can hide a stall of head in the total, but not in the count.
            let keeps_losing = 3 * long.losses() >= 2 * long.len().max(1);
            let doubted = self.total(Verdict::Undecided);
            let of_total = doubted.or(keeps_losing.then_some(LONG)).map(of_total);
            // Of equal needs, the last is met first.
            (of_median.into_iter().chain(of_total)).max_by_key(|next| next.1)
        }
    }

    fn is_median_in_doubt(&self) -> bool {
        let Some(ratio) = self.ratios.estimate() else {
            return false;
        };
        let threshold = self.goal.threshold_percent / 100.0;
        let reach = 100.0 * ((ratio.high / ratio.low).sqrt() - 1.0);
        match self.median_verdict() {
            Verdict::Undecided => !self.is_in_overtime || ratio.value > 1.0 + threshold / 2.0,
            _ if self.is_in_overtime => false,
            // No slowdown, but perhaps a gain that a few more rounds would show.
            Verdict::Unchanged if ratio.value < 1.0 - threshold => true,
            _ => (self.goal.precision_percent).is_some_and(|precision| reach > precision),
        }
    }

    fn median_verdict(&self) -> Verdict {
        let judge = |ratio| Verdict::of_ratio(ratio, self.goal.threshold_percent);
        self.median().map_or(Verdict::Undecided, judge)
    }

    pub fn median(&self) -> Option<Estimate> {
        self.ratios.estimate()
    }

    /// The place of the first total with this verdict, unless the median call says enough.
    fn total(&self, verdict: Verdict) -> Option<usize> {
        let place = (self.totals.iter()).position(|total| total.verdict == verdict);
        place.filter(|_| self.median_verdict() != Verdict::Slower)
    }

    /// The place of the total that the verdict rests on, if it does on one.
    fn deciding_total(&self) -> Option<usize> {
        (self.total(Verdict::Slower)).or(self.total(Verdict::Undecided))
    }

    pub fn verdict(&self) -> Verdict {
        let of_total = self.deciding_total().map(|at| self.totals[at].verdict);
        of_total.unwrap_or(self.median_verdict())
    }

    /// Gives a case that both sides ran its verdict, and what that rests on.
    pub fn judge(&self, case: &mut Judged) {
        (case.verdict, case.ratio) = (self.verdict(), self.median());
        case.note = units::count(self.ratios.len(), "round");
        if let Some((at, median)) = self.deciding_total().zip(self.median()) {
            let total = &self.totals[at];
            (case.ratio, case.base_ns) = (Some(total.ratio()), Some(total.base_ns()));
            case.by_total_time = [MEDIANS, LONG].contains(&at);
            case.by_startup = !case.by_total_time;
            case.note = format!("{}; median call {}", NAMES[at], units::change(median.value));
        }
        // The medians of the two rows may come from different moments; the pairs do not.
        case.head_ns = case.judged_head_ns();
    }
}
