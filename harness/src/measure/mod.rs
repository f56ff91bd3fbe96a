//! Cases, a machine and engines to rows: set-up, verification, timing and crash recovery.

pub(crate) mod session;
pub(crate) mod stage;
pub(crate) mod supervisor;
pub(crate) mod timing;
