//! What this computer is: topology, caches, pinning, binding and counters.

pub(crate) mod evidence;
pub(crate) mod placement;
pub(crate) mod system;
