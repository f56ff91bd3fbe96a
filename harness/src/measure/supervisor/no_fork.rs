//! Without `fork` the command measures in its own process. A crash still leaves the rows so far.

use super::{Death, Noticeboard};

pub(super) fn noticeboard() -> Option<&'static Noticeboard> {
    None
}

pub(super) fn fork_and_wait() -> std::io::Result<Option<Death>> {
    Ok(None)
}
