//! An engine made slower by a known share, for `--calibrate` to catch.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use layoutbench_layouts::Tables;

use super::SIDES;
use crate::cases::Case;
use crate::engines::{Declined, Engine, Planned, RunFailed, Setup};

/// Reading the clock twice adds about 1% to a call this long. Shorter ones are repeated instead.
const WORTH_TIMING: Duration = Duration::from_micros(4);

/// How much longer the calls of new plans take: 0.06 is 6%.
#[derive(Clone, Default)]
pub(crate) struct Slowdown(Arc<AtomicU64>);

impl Slowdown {
    pub(crate) fn set(&self, share: f64) {
        self.0.store(share.to_bits(), Ordering::Relaxed);
    }

    /// Base is wrapped too, so that the two stay identical. Any further engines are left out.
    pub(crate) fn plant_in_head(&self, engines: Vec<Box<dyn Engine>>) -> Vec<Box<dyn Engine>> {
        let sides = SIDES.into_iter().zip([Self::default(), self.clone()]);
        let wrap = |(engine, (name, slowdown))| {
            Box::new(Slowed {
                name,
                engine,
                slowdown,
            }) as _
        };
        engines.into_iter().zip(sides).map(wrap).collect()
    }
}

struct Slowed {
    name: &'static str,
    engine: Box<dyn Engine>,
    slowdown: Slowdown,
}

impl Engine for Slowed {
    fn name(&self) -> &str {
        self.name
    }

    fn describe(&self) -> Option<String> {
        self.engine.describe()
    }

    fn prepare(&self, setup: &Setup) -> Result<(), Declined> {
        self.engine.prepare(setup)
    }

    fn plan(&self, case: &Case, setup: &Setup) -> Result<Box<dyn Planned>, Declined> {
        Ok(Box::new(SlowedPlan {
            plan: self.engine.plan(case, setup)?,
            share: f64::from_bits(self.slowdown.0.load(Ordering::Relaxed)),
            is_short: false,
            calls_owed: 0.0,
        }))
    }

    fn wake(&self) {
        self.engine.wake();
    }

    fn park(&self) {
        self.engine.park();
    }
}

struct SlowedPlan {
    plan: Box<dyn Planned>,
    share: f64,
    is_short: bool,
    calls_owed: f64,
}

impl Planned for SlowedPlan {
    fn run(&mut self, tables: Tables, src: &[u8], dst: &mut [u8]) -> Result<(), RunFailed> {
        if self.is_short {
            self.calls_owed += self.share;
            while self.calls_owed >= 1.0 {
                self.calls_owed -= 1.0;
                self.plan.run(tables, src, dst)?;
            }
            return self.plan.run(tables, src, dst);
        }
        let start = Instant::now();
        self.plan.run(tables, src, dst)?;
        let took = start.elapsed();
        self.is_short = took < WORTH_TIMING;
        let end = took.mul_f64(1.0 + self.share);
        while start.elapsed() < end {}
        Ok(())
    }

    fn isa(&self) -> String {
        self.plan.isa()
    }
}
