//! The loop on a fake clock, which only the fake contenders and buffers advance.

use std::cell::{Cell, RefCell};

use super::*;

#[derive(Default)]
struct World {
    nanoseconds: Cell<u64>,
    /// The contender whose data is in the cache, and for how many calls it has been.
    cached: Cell<(char, u32)>,
    is_reset: Cell<bool>,
    /// The contender of each turn.
    turns: RefCell<String>,
    is_awake: Cell<bool>,
}

impl World {
    fn pass(&self, nanoseconds: u64) {
        self.nanoseconds.set(self.nanoseconds.get() + nanoseconds);
    }

    fn timer(&self, cache: Cache) -> Timer<'_, &Self> {
        Timer::new(self, self, cache, 0.0)
    }

    fn series(&self, name: char, nanoseconds: u64) -> Series<Fake<'_>> {
        Series::new(Fake {
            world: self,
            name,
            nanoseconds,
            calls_left: u64::MAX,
        })
    }
}

impl Clock for World {
    fn now(&self) -> Duration {
        self.pass(30);
        Duration::from_nanos(self.nanoseconds.get())
    }
}

impl Buffers for &World {
    fn slices(&mut self) -> (&[u8], &mut [u8]) {
        (&[], &mut [])
    }

    fn consume(&mut self, _: Option<usize>) {
        self.pass(50);
    }

    fn reset(&mut self, cache: Cache) {
        if matches!(cache, Cache::Cold | Cache::Fresh) {
            self.pass(5_000);
            self.is_reset.set(true);
        }
    }
}

/// Takes three times as long for two calls after another contender, and ten times after a reset.
struct Fake<'a> {
    world: &'a World,
    name: char,
    nanoseconds: u64,
    calls_left: u64,
}

impl Contender for Fake<'_> {
    fn wake(&mut self) {
        assert!(!self.world.is_awake.replace(true), "the last turn is over");
        self.world.turns.borrow_mut().push(self.name);
        self.world.pass(20_000);
    }

    fn repeat(&mut self, calls: u64, _: &[u8], _: &mut [u8]) -> Result<(), Failure> {
        for _ in 0..calls {
            let left = self.calls_left.checked_sub(1);
            self.calls_left = left.ok_or_else(|| Failure::wrong("gave up"))?;
            let (owner, streak) = self.world.cached.get();
            let streak = if owner == self.name { streak } else { 0 };
            self.world.cached.set((self.name, streak + 1));
            let slowdown = match (self.world.is_reset.take(), streak) {
                (true, _) => 10,
                (false, ..2) => 3,
                (false, _) => 1,
            };
            self.world.pass(self.nanoseconds * slowdown);
        }
        Ok(())
    }

    fn park(&mut self) {
        self.world.is_awake.set(false);
        self.world.pass(100_000);
    }
}

const MILLISECOND: Duration = Duration::from_millis(1);

fn sample_for<'a>(
    world: &'a World,
    cache: Cache,
    contenders: &mut [Series<Fake<'a>>],
    budget: Duration,
) {
    let mut timer = world.timer(cache);
    let mut contenders =
        Vec::from_iter(contenders.iter_mut().map(|series| series as &mut AnySeries));
    for series in &mut contenders {
        timer.calibrate(series, Budget(budget).turn());
    }
    world.turns.take();
    timer.sample_for(&mut contenders, Budget(budget), &AtomicBool::new(false));
}

#[test]
fn a_sample_holds_neither_the_last_turns_cache_nor_waking_nor_the_clock() {
    let world = World::default();
    let mut contenders = [world.series('a', 7), world.series('b', 400_000)];
    sample_for(&world, Cache::Warm, &mut contenders, 50 * MILLISECOND);
    for series in contenders {
        let truth = series.contender.nanoseconds as f64;
        assert!(series.samples.len() > 20 && series.samples.iter().all(|&ns| ns == truth));
        let batch = series.pace.calls as f64 * truth;
        assert!((0.7e6..1.3e6).contains(&batch), "{batch}");
    }
}

#[test]
fn every_cold_call_follows_a_reset_that_is_not_timed() {
    for cache in [Cache::Cold, Cache::Fresh] {
        let world = World::default();
        let mut contenders = [world.series('a', 7)];
        sample_for(&world, cache, &mut contenders, 20 * MILLISECOND);
        assert!(contenders[0].pace.calls > 100);
        assert_eq!(
            contenders[0].samples,
            vec![70.0; contenders[0].samples.len()]
        );
    }
}

#[test]
fn every_consumed_call_is_timed_with_one_read() {
    let world = World::default();
    let mut contenders = [world.series('a', 7), world.series('b', 900)];
    sample_for(&world, Cache::Consumed, &mut contenders, 20 * MILLISECOND);
    for (series, truth) in contenders.iter().zip([57.0, 950.0]) {
        assert!(series.samples.len() > 5 && series.samples.iter().all(|&ns| ns == truth));
    }
}

#[test]
fn each_cycle_has_everyone_once_in_changing_order_until_the_budget_is_spent() {
    let world = World::default();
    let mut contenders = [world.series('a', 100), world.series('b', 100)];
    sample_for(&world, Cache::Warm, &mut contenders, 50 * MILLISECOND);
    let turns = world.turns.take();
    let cycles = std::collections::BTreeSet::from_iter(turns.as_bytes().chunks(2));
    assert_eq!(Vec::from_iter(cycles), [b"ab", b"ba"]);
    assert!((100..110).contains(&(world.nanoseconds.get() / 1_000_000)));
}

#[test]
fn a_median_in_doubt_gets_at_most_twice_the_time() {
    let world = World::default();
    let mut contenders = [world.series('a', 100)];
    contenders[0].samples = [50.0, 150.0].repeat(1000);
    sample_for(&world, Cache::Warm, &mut contenders, 10 * MILLISECOND);
    assert!((20..26).contains(&(world.nanoseconds.get() / 1_000_000)));
}

#[test]
fn slow_calls_skip_the_warm_up_and_still_get_an_interval() {
    let world = World::default();
    let mut contenders = [world.series('a', 1_000_000_000)];
    sample_for(&world, Cache::Warm, &mut contenders, MILLISECOND);
    assert_eq!(
        (contenders[0].pace.warm_ups, contenders[0].pace.calls),
        (0, 1)
    );
    assert_eq!(contenders[0].samples.len(), LEAST_ROUNDS as usize);
}

#[test]
fn a_contender_that_fails_drops_out() {
    let world = World::default();
    let mut contenders = [world.series('a', 1000), world.series('b', 1000)];
    contenders[0].contender.calls_left = 5000;
    sample_for(&world, Cache::Warm, &mut contenders, 50 * MILLISECOND);
    assert_eq!(contenders[0].failure, Some(Failure::wrong("gave up")));
    assert!(contenders[0].samples.len() < 6 && contenders[1].samples.len() > 30);
}

#[test]
fn a_case_that_fills_much_of_the_cache_gets_more_untimed_calls() {
    let world = World::default();
    for (cache, cache_fill, warm_ups) in [
        (Cache::Warm, 0.1, 2),
        (Cache::Warm, 0.5, 5),
        (Cache::Consumed, 0.5, 5),
        (Cache::Cold, 0.5, 1),
        (Cache::Warm, 3.0, 1),
    ] {
        let mut series = world.series('a', 1_000);
        Timer::new(&world, &world, cache, cache_fill).calibrate(&mut series, MILLISECOND);
        assert_eq!(series.pace.warm_ups, warm_ups, "{cache:?} at {cache_fill}");
    }
}
