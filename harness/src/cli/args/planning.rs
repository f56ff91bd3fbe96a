//! The flags that say how plans are chosen.

use clap::builder::{PathBufValueParser, TypedValueParser};
use layoutbench_kernels::{Effort, Wisdom};

use crate::engines::Planning;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Planning")]
pub(crate) struct PlanningArgs {
    /// How engines choose their plans [default: estimate]
    #[arg(long, ignore_case = true)]
    effort: Option<EffortName>,
    /// Choices saved by `layoutbench tune`, for the engine `layoutbench`
    #[arg(long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(Wisdom::read))]
    wisdom: Option<Wisdom>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum EffortName {
    /// By a model of the machine, in microseconds
    Estimate,
    /// By timing the best candidates, for up to 50 ms or 60 calls
    Measure,
}

impl PlanningArgs {
    pub fn planning(&self) -> Planning {
        Planning {
            effort: match self.effort {
                Some(EffortName::Measure) => Effort::Measure,
                Some(EffortName::Estimate) | None => Effort::Estimate,
            },
            wisdom: self.wisdom.clone(),
        }
    }
}
