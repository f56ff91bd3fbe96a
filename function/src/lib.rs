//! Your own functions, tied to the cases that they are written for.
//!
//! The crate `layoutbench` has the same items, and its `main!` runs them under `cargo bench`. This
//! one's [`main!`] makes a `cdylib` of them, which is what `layoutbench gate` builds and loads.
//!
//! ```
//! # use layoutbench_function as layoutbench;
//! layoutbench::main!(layoutbench::function(
//!     "mine",
//!     "reorder f32 {256..4096*2}x1024 ab ba",
//!     |dims, src: &[f32], dst: &mut [f32]| {
//!         for (index, value) in src.iter().enumerate() {
//!             dst[index % dims[1] * dims[0] + index / dims[1]] = *value;
//!         }
//!     }
//! ));
//! # fn main() {}
//! ```

#[doc(hidden)]
pub mod ffi;

use std::ops::Deref;
use std::sync::Arc;

use self::ffi::Buffers;

/// A function with its name and its cases. Pass it to `main!`.
pub struct Function {
    name: String,
    cases: String,
    /// The names of the source's and the destination's element types.
    types: [&'static str; 2],
    is_threaded: bool,
    plan: Box<dyn Fn(Case) -> Run + Send + Sync>,
}

type Run = Box<dyn FnMut(Buffers) + Send>;

/// What a function is asked to do. It dereferences to the dims, in logical order.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Case {
    /// The extents in logical order, whatever the layouts.
    pub dims: Vec<usize>,
    /// The source's stride along each dim, in elements; for a blocked dim, from block to block.
    pub src_strides: Vec<usize>,
    /// The same for the destination.
    pub dst_strides: Vec<usize>,
    /// How many threads the function may use, the calling one among them.
    pub threads: usize,
    /// The scale of a `convert` or a `bias`, in row-major order; empty if there is none.
    pub scale: Vec<f32>,
    /// The same for the shift.
    pub shift: Vec<f32>,
    /// One for each thread, the caller's first; empty if the threads may run anywhere.
    pub cpus: Vec<usize>,
}

impl Deref for Case {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.dims
    }
}

impl Case {
    /// Moves the calling thread to the CPU of thread number `index`. Call it first in each thread
    /// that you start, since a new thread inherits the one CPU of the thread that started it.
    pub fn pin(&self, index: usize) {
        if let Some(&cpu) = self.cpus.get(index) {
            ffi::pin(cpu);
        }
    }
}

/// A type of which any bits are a value. A type that Rust lacks, such as `bf16`, `bool` or `u4`, is
/// passed as its bits in unsigned integers.
pub trait Element: sealed::Sealed + 'static {}

mod sealed {
    pub trait Sealed {
        const NAME: &str;
    }
}

macro_rules! elements {
    ($($name:ident)*) => {$(
        impl Element for $name {}
        impl sealed::Sealed for $name {
            const NAME: &str = stringify!($name);
        }
    )*};
}
elements!(f32 f64 i8 u8 i16 u16 i32 u32 i64 u64);

/// A function that needs no planning.
///
/// `cases` has a case or a sweep on each line, and the function is called on no other. With `*` for
/// its dims, a line allows any dims and adds no case. The slices hold the whole buffers, padding
/// included; a zero-pad's source is empty. Functions of one name count as one engine.
pub fn function<S: Element, D: Element>(
    name: &str,
    cases: &str,
    run: impl Fn(&Case, &[S], &mut [D]) + Send + Sync + 'static,
) -> Function {
    let run = Arc::new(run);
    planned(name, cases, move |case| {
        let run = run.clone();
        move |src: &[S], dst: &mut [D]| run(&case, src, dst)
    })
}

/// As [`function`], with a planning step that is timed apart: `plan` returns what does the work.
///
/// ```
/// # use layoutbench_function as layoutbench;
/// layoutbench::planned("mine", "reorder u8 64x64 ab ba", |dims| {
///     let places = Vec::from_iter((0..dims[0] * dims[1]).map(|at| at % dims[0] * dims[1] + at / dims[0]));
///     move |src: &[u8], dst: &mut [u8]| {
///         for (value, &place) in dst.iter_mut().zip(&places) {
///             *value = src[place];
///         }
///     }
/// });
/// ```
pub fn planned<S: Element, D: Element, R: FnMut(&[S], &mut [D]) + Send + 'static>(
    name: &str,
    cases: &str,
    plan: impl Fn(Case) -> R + Send + Sync + 'static,
) -> Function {
    Function {
        name: name.to_owned(),
        cases: cases.to_owned(),
        types: [S::NAME, D::NAME],
        is_threaded: false,
        plan: Box::new(move |case| {
            let mut run = plan(case);
            Box::new(move |buffers| {
                let (src, dst) = buffers.typed();
                run(src, dst)
            })
        }),
    }
}

impl Function {
    /// Has `cargo bench` time it on all CPUs too, and not only on one thread.
    pub fn threaded(mut self) -> Self {
        self.is_threaded = true;
        self
    }
}

/// So that `main!` takes a function and a list of them alike.
impl IntoIterator for Function {
    type Item = Self;
    type IntoIter = std::iter::Once<Self>;

    fn into_iter(self) -> Self::IntoIter {
        std::iter::once(self)
    }
}

/// The arguments of `main!` as one list.
#[doc(hidden)]
#[macro_export]
macro_rules! functions {
    ($($functions:expr),*) => {
        ::std::iter::Iterator::collect::<::std::vec::Vec<$crate::Function>>(
            ::std::iter::empty()$(.chain($functions))*
        )
    };
}

/// Exports these functions, or lists of them, as `engine.h` describes.
#[macro_export]
macro_rules! main {
    ($($functions:expr),* $(,)?) => {
        #[unsafe(no_mangle)]
        extern "C" fn layoutbench_functions() -> *const $crate::ffi::Definition {
            $crate::ffi::define(|| $crate::functions!($($functions),*))
        }
    };
}
