//! A thread's floating-point mode: how it rounds, and whether it takes subnormals for zero.
//!
//! A thread inherits the mode of the one that starts it, and keeps it. So a pool's workers may be
//! in any mode, and without this a result would depend on which thread computed which element.

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FloatMode(register::Bits);

impl FloatMode {
    /// The calling thread's.
    #[inline]
    pub fn current() -> Self {
        Self(register::read() & register::MODE)
    }

    /// Calls `job` in this mode, and leaves the thread as it was, even after a panic.
    #[inline]
    pub fn apply_to(self, job: impl FnOnce()) {
        let _restore = (Self::current() != self).then(|| {
            let before = register::read();
            // SAFETY: the mode was read from a thread of this process, and `job` is code that the
            // same thread would run in it.
            unsafe { register::write(before & !register::MODE | self.0) };
            Restore(before)
        });
        call_out_of_line(job);
    }
}

/// The compiler knows nothing of modes, and could move inlined arithmetic across a change of mode.
#[inline(never)]
fn call_out_of_line(job: impl FnOnce()) {
    job();
}

struct Restore(register::Bits);

impl Drop for Restore {
    fn drop(&mut self) {
        // SAFETY: this is what the register held before.
        unsafe { register::write(self.0) }
    }
}

/// MXCSR.
#[cfg(all(
    any(target_arch = "x86", target_arch = "x86_64"),
    target_feature = "sse"
))]
mod register {
    use std::arch::asm;

    pub type Bits = u32;

    /// All but the six flags that record past exceptions.
    pub const MODE: Bits = !0x3f;

    #[inline]
    pub fn read() -> Bits {
        let mut bits = 0;
        // SAFETY: it writes only these four bytes.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags)) };
        bits
    }

    #[inline]
    pub unsafe fn write(bits: Bits) {
        // SAFETY: the caller vouches for the bits.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const bits, options(nostack)) };
    }
}

/// FPCR.
#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    pub type Bits = u64;

    pub const MODE: Bits = !0;

    #[inline]
    pub fn read() -> Bits {
        let bits;
        // SAFETY: any thread may read this register.
        unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nostack, preserves_flags)) };
        bits
    }

    #[inline]
    pub unsafe fn write(bits: Bits) {
        // SAFETY: the caller vouches for the bits.
        unsafe { asm!("msr fpcr, {}", in(reg) bits, options(nostack)) };
    }
}

/// On other CPUs each thread keeps its own mode.
#[cfg(not(any(
    all(
        any(target_arch = "x86", target_arch = "x86_64"),
        target_feature = "sse"
    ),
    target_arch = "aarch64"
)))]
mod register {
    pub type Bits = u8;

    pub const MODE: Bits = !0;

    pub fn read() -> Bits {
        0
    }

    pub unsafe fn write(_: Bits) {}
}
