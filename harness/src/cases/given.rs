//! What a caller of Python's `bench` adds to a case. No case line can say it.

use std::hash::{Hash, Hasher};

use anyhow::{Result, ensure};

/// The caller's own scale and shift, and how far a result may be from the reference's.
#[derive(Debug)]
pub struct Given {
    /// Each is row-major over its shape, and empty if the case has no such term.
    pub(crate) scale_and_shift: [Vec<f64>; 2],
    rtol: f64,
    atol: f64,
}

impl Given {
    /// Fails unless both tolerances are finite and not negative.
    pub fn new(scale_and_shift: [Vec<f64>; 2], [rtol, atol]: [f64; 2]) -> Result<Self> {
        for (name, value) in [("rtol", rtol), ("atol", atol)] {
            let is_valid = (0.0..f64::INFINITY).contains(&value);
            ensure!(
                is_valid,
                "{name} is {value}; give a finite number of 0 or more"
            );
        }
        Ok(Self {
            scale_and_shift,
            rtol,
            atol,
        })
    }

    /// NumPy's rule. Without a tolerance nothing is close, so that bits decide.
    pub(crate) fn is_close(&self, expected: f64, found: f64) -> bool {
        self.rtol + self.atol > 0.0
            && expected.is_finite()
            && (found - expected).abs() <= self.atol + self.rtol * expected.abs()
    }
}

/// By identity: the copies of a case share one, and the values may be many.
impl PartialEq for Given {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Given {}

impl Hash for Given {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}
