//! Measures what tensor memory layouts cost.
//!
//! Each module uses only those before it in `docs/architecture.md`. The command line and the files
//! it writes are the interface; this library only serves the binary, `cargo bench` and the Python
//! package.

mod analysis;
mod cases;
mod cli;
mod engines;
mod gate;
mod input;
mod machine;
mod measure;
mod record;
mod report;
mod text;
mod units;

pub use cli::main;
#[doc(hidden)]
pub use cli::{bench, embed};
