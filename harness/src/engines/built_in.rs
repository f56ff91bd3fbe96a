//! The project's kernels, on the pinned rayon pool that the timing loop runs inside.

use layoutbench_kernels::{Options, Plan};
use layoutbench_layouts::Tables;

use super::{BUILT_IN, Declined, Engine, Planned, RunFailed, Setup, Terms};
use crate::cases::{Case, Op};

pub(super) struct BuiltIn;

impl Engine for BuiltIn {
    fn name(&self) -> &str {
        BUILT_IN
    }

    fn plan(&self, case: &Case, setup: &Setup) -> Result<Box<dyn Planned>, Declined> {
        match kernel_plan(case, setup) {
            Ok(plan) => Ok(Box::new(plan)),
            Err(error) => Err(Declined(error.to_string())),
        }
    }
}

fn options(setup: &Setup) -> Options {
    let mut options = Options::default()
        .with_threads(setup.threads)
        .with_cpus(setup.cpus.as_deref().unwrap_or_default())
        .with_effort(setup.planning.effort)
        .with_read_next(setup.read_next);
    if let Some(wisdom) = &setup.planning.wisdom {
        options = options.with_wisdom(wisdom);
    }
    if let Some(isa) = setup.isa {
        options = options.with_isa(isa);
    }
    options
}

/// The choices of [`kernel_plan`], without the time and memory that a conversion's values take.
pub(crate) fn plan_to_show(case: &Case, setup: &Setup) -> Result<Plan, layoutbench_kernels::Error> {
    match case.op {
        Op::Convert => {
            Plan::convert_without_values(&case.src, &case.dst, &case.conversion, &options(setup))
        }
        _ => kernel_plan(case, setup),
    }
}

/// How the project's kernels would do `case`.
pub(crate) fn kernel_plan(case: &Case, setup: &Setup) -> Result<Plan, layoutbench_kernels::Error> {
    let (src, dst, terms, options) = (&case.src, &case.dst, Terms::of(case), options(setup));
    let (scale, shift) = (&terms.scale, &terms.shift);
    match case.op {
        Op::Copy if case.conversion.is_plain() => Plan::copy(dst, &options),
        Op::Reorder if case.conversion.is_plain() => Plan::reorder(src, dst, &options),
        Op::ZeroPad => Plan::zero_pad(dst, &options),
        Op::Bias => Plan::bias(src, scale, shift, &options),
        Op::Conv | Op::Depthwise | Op::Pool => unreachable!("it has no windows"),
        Op::Mean => Plan::mean(src, &options),
        Op::Copy | Op::Reorder | Op::Convert => {
            match case.given.as_ref().map(|given| &given.scale_and_shift) {
                Some([scale, shift]) => {
                    Plan::convert_f64(src, dst, &case.conversion, scale, shift, &options)
                }
                None => Plan::convert(src, dst, &case.conversion, scale, shift, &options),
            }
        }
    }
}

impl Planned for Plan {
    fn run(&mut self, tables: Tables, src: &[u8], dst: &mut [u8]) -> Result<(), RunFailed> {
        (self.run_paged(tables, src, dst)).map_err(|error| RunFailed(error.to_string()))
    }

    fn isa(&self) -> String {
        Plan::isa(self).to_string()
    }

    fn implementation(&self) -> String {
        Plan::implementation(self)
    }
}
