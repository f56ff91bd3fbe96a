//! Cases, a machine and engines to rows: set-up, verification, timing and crash recovery.
//!
//! A [`Session`] stores what a [`Runner`] measures. The runner sets each case up as a [`Fixture`],
//! which verifies the engines and hands them to the one loop in `timing`.

mod condition;
mod fixture;
mod flags;
mod limit;
mod node_memory;
mod rounds;
mod runner;
mod session;
mod supervisor;
mod timing;
mod tune;

pub(crate) use condition::{ALL_THREADS, Condition};
pub(crate) use fixture::{Fixture, TimedPlan};
pub(crate) use node_memory::MemoryProbe;
pub(crate) use rounds::Trial;
pub(crate) use runner::Runner;
pub(crate) use session::Session;
pub(crate) use supervisor::{Ended, Relay, announce_exit, supervise};
pub(crate) use timing::{Budget, Clock, Failure, Limits, Monotonic, Need, Order, Pace};
pub(crate) use tune::{Tuned, Tuner};
