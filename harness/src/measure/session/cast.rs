//! What every stage of a session shares, and how each is told of it.

use std::sync::Arc;

use layoutbench_kernels::Isa;

use super::Condition;
use super::sites::Sites;
use crate::cases::Case;
use crate::engines::{Engine, Setup};
use crate::machine::evidence::HardwareCounters;
use crate::machine::placement::Pool;
use crate::measure::stage::{Failure, Setting};
use crate::record::Key;

pub(super) struct Cast {
    pub engines: Vec<Box<dyn Engine>>,
    pub isa: Option<Isa>,
    pub counters: Option<HardwareCounters>,
}

impl Cast {
    pub fn key(&self, key: Key, engine: usize) -> Key {
        let engine = self.engines[engine].name().into();
        Key { engine, ..key }
    }

    /// One for each part that `sites` has been prepared for.
    pub fn settings<'a>(
        &'a self,
        case: &'a Case,
        condition: &Condition,
        sites: &Sites,
        crashes: &'a [Option<Failure>],
    ) -> Vec<Setting<'a>> {
        let pools = sites.current();
        let pinned = |pool: &Arc<Pool>| pool.refusal.is_none().then(|| pool.cpus.clone());
        let setting = |(part, pool)| Setting {
            case,
            key: condition.key(case),
            setup: Setup {
                threads: condition.threads,
                cpus: pinned(pool),
                isa: self.isa,
            },
            engines: &self.engines,
            crashes,
            counters: self.counters.as_ref(),
            part,
            parts: pools.len(),
            bystanders: sites.pools.bystanders(pool),
            cpus: pools.iter().filter_map(pinned).flatten().collect(),
        };
        pools.iter().enumerate().map(setting).collect()
    }
}
