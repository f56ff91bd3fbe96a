//! Keeps loads of whole vectors to bytes that exist and have been written.

use std::mem::MaybeUninit;

use crate::machine::LINE;

/// The most that the loads for one vector read.
const REACH: usize = 2 * LINE;

/// A copy of a source's last bytes, followed by zeros. Loads that start there read the copy.
pub struct SourceEnd {
    start: usize,
    bytes: [u8; 2 * REACH],
}

impl SourceEnd {
    /// For a source that goes on past all its rows, as a [`Scratch`] block does.
    pub const FAR: Self = Self {
        start: usize::MAX,
        bytes: [0; 2 * REACH],
    };

    /// # Safety
    /// `src` must lead to `len` bytes that nobody writes meanwhile.
    #[inline(always)]
    pub unsafe fn new(src: *const u8, len: usize) -> Self {
        let (mut end, copied) = (Self::FAR, len.min(REACH));
        let from = src.wrapping_add(len - copied);
        // SAFETY: these are the source's last bytes, and they fit the copy.
        unsafe { from.copy_to_nonoverlapping(end.bytes.as_mut_ptr(), copied) };
        end.start = from.addr();
        end
    }

    /// Where a vector that starts at this byte of the source can be loaded.
    #[inline(always)]
    pub fn inside(&self, at: *const u8) -> *const u8 {
        let copy = (self.bytes.as_ptr()).wrapping_add(at.addr().wrapping_sub(self.start));
        std::hint::select_unpredictable(at.addr() < self.start, at, copy)
    }
}

/// A block on the stack, through which rows pass between two loops.
#[repr(align(64))]
pub struct Scratch([MaybeUninit<u8>; Self::BYTES + REACH]);

impl Scratch {
    pub const BYTES: usize = 48 << 10;

    #[inline(always)]
    pub fn new() -> Self {
        Self([const { MaybeUninit::uninit() }; _])
    }

    /// Its first byte. Rows that are shorter than their loads read what lies between and after
    /// them, so for those, `cleared` must be all the bytes that they take.
    #[inline(always)]
    pub fn start(&mut self, cleared: usize) -> *mut u8 {
        if cleared > 0 {
            self.0[..cleared + REACH].fill(MaybeUninit::new(0));
        }
        self.0.as_mut_ptr().cast()
    }
}
