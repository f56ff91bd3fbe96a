//! Measures what tensor memory layouts cost.
//!
//! The command line and the files that it writes are the main interface. This library lets
//! `cargo bench` time your own functions: see [`main!`].
//!
//! Each module uses only those before it in `docs/architecture.md`.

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
#[doc(hidden)]
pub use layoutbench_function::functions;
pub use layoutbench_function::{Case, Element, Function, function, planned};

/// The `main` of a bench target with `harness = false`, from [`Function`]s or lists of them.
///
/// Each is verified, and timed under criterion in turns with layoutbench's kernels and the limit.
/// `layoutbench gate` and `layoutbench history` build the same file.
///
/// ```no_run
/// layoutbench::main!(layoutbench::function(
///     "mine",
///     "copy f32 {256..4096*2}x1024 ab",
///     |_, src: &[f32], dst: &mut [f32]| dst.copy_from_slice(src)
/// ));
/// ```
#[macro_export]
macro_rules! main {
    ($($functions:expr),* $(,)?) => {
        fn main() -> ::std::process::ExitCode {
            $crate::bench::main(env!("CARGO_MANIFEST_DIR"), $crate::functions!($($functions),*))
        }
    };
}
