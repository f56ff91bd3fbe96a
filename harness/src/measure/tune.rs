//! Plans a case by estimate and by measurement, and times the two plans like any engines.
//!
//! So a saved choice has been verified, and its gain comes from other samples than chose it.

use std::sync::{Arc, Mutex, PoisonError};

use layoutbench_kernels::{Effort, Isa, Plan, Wisdom};

use super::{Budget, Condition, Runner};
use crate::cases::Case;
use crate::engines::{self, Declined, Engine, Planned, Planning, Setup};
use crate::record::Row;

/// What tuning one case came to.
pub(crate) struct Tuned {
    /// The faster plan: the estimate's, unless the other's gain was seen again.
    pub plan: Plan,
    pub estimated_ns: f64,
    pub ns: f64,
}

pub(crate) struct Tuner {
    runner: Runner,
    /// By estimate, and by measurement.
    kernels: [Kernels; 2],
}

/// The project's kernels at one effort. It keeps its last plan, which is the one that is timed.
#[derive(Clone)]
struct Kernels {
    effort: Effort,
    last: Arc<Mutex<Option<Plan>>>,
}

impl Kernels {
    fn replace(&self, plan: Option<Plan>) -> Option<Plan> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut last, plan)
    }
}

impl Engine for Kernels {
    fn name(&self) -> &str {
        engines::BUILT_IN
    }

    fn plan(&self, case: &Case, setup: &Setup) -> Result<Box<dyn Planned>, Declined> {
        let mut setup = setup.clone();
        // Only a plan that was made with wisdom or by measuring can be saved.
        setup.planning = Planning {
            effort: self.effort,
            wisdom: Some(Wisdom::default()),
        };
        let plan =
            engines::kernel_plan(case, &setup).map_err(|error| Declined(error.to_string()))?;
        self.replace(Some(plan.clone()));
        Ok(Box::new(plan))
    }
}

impl Tuner {
    pub fn new(isa: Option<Isa>) -> Self {
        let kernels = [Effort::Estimate, Effort::Measure].map(|effort| Kernels {
            effort,
            last: Arc::default(),
        });
        let engines = kernels
            .clone()
            .map(|each| Box::new(each) as Box<dyn Engine>);
        Self {
            runner: Runner::new(engines.into(), isa),
            kernels,
        }
    }

    /// The error is a row that says why the case has no choice.
    pub fn tune(
        &mut self,
        case: &Case,
        condition: &Condition,
        budget: Budget,
    ) -> Result<Tuned, Box<Row>> {
        let rows = self.runner.measure(case, condition, budget);
        let timed = |index: usize| {
            let timed = self.kernels[index].replace(None).zip(rows[index].ns());
            timed.ok_or_else(|| Box::new(rows[index].clone()))
        };
        let ((estimated, before), (measured, after)) = (timed(0)?, timed(1)?);
        let gains = measured.recipe() != estimated.recipe() && before.over(after).is_slower(0.0);
        let (plan, ns) = if gains {
            (measured, after)
        } else {
            (estimated, before)
        };
        Ok(Tuned {
            plan,
            estimated_ns: before.value,
            ns: ns.value,
        })
    }
}
