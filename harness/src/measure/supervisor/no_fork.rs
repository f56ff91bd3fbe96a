//! Without `fork` the command measures in its own process. A crash still leaves the rows so far.

use super::{Exit, SharedState};

pub(super) fn shared_state() -> Option<&'static SharedState> {
    None
}

pub(super) fn fork_and_wait(_: impl FnMut(&SharedState) -> bool) -> anyhow::Result<Option<Exit>> {
    Ok(None)
}

pub(in crate::measure) fn set_readable(_: &mut [u8], _: bool) {}
