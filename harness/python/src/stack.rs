//! A stack for native work. The kernels keep their scratch on the stack, and that of a Python
//! thread can be as small as 32 KiB.

use std::cell::Cell;

use corosensei::stack::DefaultStack;
use pyo3::PyResult;

const BYTES: usize = 2 << 20;

/// `work` must not call Python, which expects the thread's own stack.
pub(crate) fn on_large_stack<T>(work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    thread_local!(static KEPT: Cell<Option<DefaultStack>> = const { Cell::new(None) });
    let mut stack = KEPT.take().map_or_else(|| DefaultStack::new(BYTES), Ok)?;
    let result = corosensei::on_stack(&mut stack, work);
    KEPT.set(Some(stack));
    result
}
