//! Where plain code enters code that is compiled for an instruction set.

/// Runs `$body` in a function of its own that is compiled for the instruction set of `$vector`,
/// which the CPU must have. With `picks`, it also needs what [`pick`](super::Shuffle::pick) does.
///
/// That function is defined where the macro is used. So a profile names it after its kernel, as in
/// `copy_or_fill::avx2`, and an incremental build compiles only the modules that changed.
macro_rules! kernel {
    ($vector:ty, picks, $body:expr) => {
        $crate::simd::kernel!(@ $vector, "avx512f,avx512bw,avx512vl,avx512vbmi", $body)
    };
    ($vector:ty, $body:expr) => {
        $crate::simd::kernel!(@ $vector, "avx512f,avx512bw,avx512vl", $body)
    };
    (@ $vector:ty, $avx512:literal, $body:expr) => {{
        $crate::simd::kernel!(@entry avx512, target_feature(enable = $avx512));
        $crate::simd::kernel!(@entry avx2, target_feature(enable = "avx2,f16c"));
        $crate::simd::kernel!(@entry baseline,);
        let work = $crate::simd::inlined!(move || $body);
        if const { <$vector as $crate::simd::Vector>::BYTES == 64 } {
            avx512(work)
        } else if const { <$vector as $crate::simd::Vector>::BYTES == 32 } {
            avx2(work)
        } else {
            baseline(work)
        }
    }};
    (@entry $name:ident, $($features:meta)?) => {
        $(#[cfg_attr(target_arch = "x86_64", $features)])?
        #[inline(never)]
        unsafe fn $name(work: impl FnOnce()) {
            $crate::simd::align_stack();
            work();
        }
    };
}
pub(crate) use kernel;

/// Without an aligned local, the compiler spills vectors to slots that straddle cache lines.
#[inline(always)]
pub fn align_stack() {
    #[repr(align(64))]
    struct Aligned(#[expect(dead_code)] u8);
    if cfg!(target_arch = "x86_64") {
        std::hint::black_box(&mut std::mem::MaybeUninit::<Aligned>::uninit());
    }
}
