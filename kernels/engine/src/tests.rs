//! The exported functions, called as C would call them: rightly, from an older header, and wrongly.

use std::mem::offset_of;

use super::*;

/// A 2x3 matrix of 4-byte elements.
const SOURCE: [u32; 6] = [1, 2, 3, 4, 5, 6];
const AS_BLOCKS: [u32; 8] = [1, 2, 3, 0, 4, 5, 6, 0];

fn plain() -> ffi::Layout {
    ffi::Layout {
        tag: c"ab".as_ptr(),
        bytes: 24,
        padded_dims: [2, 3].as_ptr(),
        strides: [3, 1].as_ptr(),
        has_gaps: 0,
        block_count: 0,
        block_dims: ptr::null(),
        block_sizes: ptr::null(),
    }
}

fn blocked() -> ffi::Layout {
    ffi::Layout {
        tag: c"aB2b".as_ptr(),
        bytes: 32,
        padded_dims: [2, 4].as_ptr(),
        strides: [4, 2].as_ptr(),
        has_gaps: 0,
        block_count: 1,
        block_dims: [1].as_ptr(),
        block_sizes: [2].as_ptr(),
    }
}

type Change = fn(&mut ffi::Case, &mut ffi::Layout);

/// Plans a reorder from [`plain`] to [`blocked`], after `change` to the case and its destination.
fn plan(change: impl FnOnce(&mut ffi::Case, &mut ffi::Layout)) -> *mut c_void {
    let (src, mut dst) = (plain(), blocked());
    let mut case = ffi::Case {
        struct_bytes: size_of::<ffi::Case>() as u32,
        op: ffi::REORDER,
        element_bytes: 4,
        rank: 2,
        dims: [2, 3].as_ptr(),
        dtype: c"f32".as_ptr(),
        src: &src,
        dst: ptr::null(),
        threads: 2,
        cpus: ptr::null(),
        max_isa: ptr::null(),
        scale: ptr::null(),
        shift: ptr::null(),
        dst_dtype: ptr::null(),
        scale_dims: ptr::null(),
        shift_dims: ptr::null(),
        flipped_dims: 0,
        effort: ffi::ESTIMATE,
        read_next: 0,
        group: ptr::null(),
        pad_before: ptr::null(),
        pad_after: ptr::null(),
        gather_entries: 0,
        scatter_entries: 0,
        gather_dim: 0,
        scatter_dim: 0,
    };
    change(&mut case, &mut dst);
    case.dst = &dst;
    // SAFETY: each pointer is null, or leads to a constant or to a local that is still alive.
    unsafe { layoutbench_plan(&case) }
}

#[test]
fn cases_from_older_newer_and_looser_callers_are_run() {
    let changes: [Change; 11] = [
        |_, _| {},
        |case, _| case.struct_bytes = offset_of!(ffi::Case, dst_dtype) as u32,
        |case, _| (case.effort, case.read_next) = (ffi::MEASURE, 1),
        |case, _| case.effort = 99,
        |case, _| case.struct_bytes += 64,
        |case, _| {
            case.struct_bytes = offset_of!(ffi::Case, max_isa) as u32 + 3;
            case.max_isa = ptr::dangling();
        },
        |case, _| case.dtype = c"tf32-like".as_ptr(),
        |case, _| case.threads = 0,
        |case, _| case.threads = u32::MAX,
        |case, _| case.max_isa = c"neon".as_ptr(),
        |case, _| case.max_isa = c"avx512".as_ptr(),
    ];
    for (index, change) in changes.into_iter().enumerate() {
        let (plan, mut dst) = (plan(change), [9_u32; 8]);
        // SAFETY: the plan is null or live, and the buffers are as long as their layouts.
        unsafe {
            assert_eq!(
                layoutbench_run(plan, SOURCE.as_ptr().cast(), dst.as_mut_ptr().cast()),
                0
            );
            layoutbench_park();
            layoutbench_free(plan);
        }
        assert_eq!(dst, AS_BLOCKS, "change {index}");
    }
}

/// Makes the case `reorder f32 2x3 ab aB2b gather=a:2 scatter=a:2`.
fn paged(case: &mut ffi::Case) {
    (case.op, case.dst_dtype) = (ffi::PAGED, c"f32".as_ptr());
    (case.gather_entries, case.scatter_entries) = (2, 2);
}

#[test]
fn each_call_brings_its_tables_and_a_bad_one_writes_nothing() {
    let good = plan(|case, _| paged(case));
    let run = |gather: *const usize, scatter: *const usize| {
        let mut dst = [9_u32; 8];
        let buffers = (SOURCE.as_ptr().cast(), dst.as_mut_ptr().cast());
        // SAFETY: the plan is null or live, and the tables are null or long enough, as the buffers are.
        let status = unsafe { layoutbench_run_paged(good, gather, scatter, buffers.0, buffers.1) };
        (status, dst)
    };
    let [same, swapped, repeated, outside] =
        [&[0, 1], &[1, 0], &[1, 1], &[0, 2]].map(|it| it.as_ptr());
    assert_eq!(run(swapped, swapped), (0, AS_BLOCKS));
    assert_eq!(run(same, swapped), (0, [4, 5, 6, 0, 1, 2, 3, 0]));
    assert_eq!(run(repeated, same), (0, [4, 5, 6, 0, 4, 5, 6, 0]));
    for (gather, scatter) in [(outside, same), (same, repeated), (ptr::null(), same)] {
        assert_eq!(run(gather, scatter), (BAD_TABLE, [9; 8]));
    }
    let mut words = [0_usize; 8];
    let (src, dst) = (SOURCE.as_ptr().cast(), words.as_mut_ptr());
    // SAFETY: as above.
    unsafe {
        assert_eq!(layoutbench_run(good, src, dst.cast()), BAD_TABLE);
        assert_eq!(
            layoutbench_run_paged(good, dst, same, src, dst.cast()),
            BAD_ARGUMENT
        );
        layoutbench_free(good);
    }

    let contradictions: [fn(&mut ffi::Case); 4] = [
        |case| case.gather_dim = 2,
        |case| case.gather_entries = 3,
        |case| case.pad_before = [0, 1].as_ptr(),
        |case| case.group = [0, 1].as_ptr(),
    ];
    for (index, contradict) in contradictions.into_iter().enumerate() {
        let plan = plan(|case, _| {
            paged(case);
            contradict(case);
        });
        assert!(plan.is_null(), "{index}");
    }
}

/// Makes the case `convert f32 s32 2x3 ab aB2b scale=2x1 flip=b`.
fn convert(case: &mut ffi::Case) {
    (case.op, case.dst_dtype, case.flipped_dims) = (ffi::CONVERT, c"s32".as_ptr(), 2);
    (case.scale, case.scale_dims) = ([2.0, -1.0].as_ptr(), [2, 1].as_ptr());
}

#[test]
fn a_conversion_is_run_unless_it_is_incomplete() {
    let (good, mut dst) = (plan(|case, _| convert(case)), [9_i32; 8]);
    let src = [1_f32, 2.0, 3.0, 4.0, 5.0, 6.0];
    // SAFETY: the plan is null or live, and the buffers are as long as their layouts.
    unsafe {
        assert_eq!(
            layoutbench_run(good, src.as_ptr().cast(), dst.as_mut_ptr().cast()),
            0
        );
        layoutbench_free(good);
    }
    assert_eq!(dst, [6, 4, 2, 0, -6, -5, -4, 0]);

    macro_rules! spoilt {
        ($($field:ident = $value:expr),*) => {
            [$(plan(|case, _| {
                convert(case);
                case.$field = $value;
            })),*]
        };
    }
    let declined = spoilt!(
        dst_dtype = ptr::null(),
        dtype = c"tf32-like".as_ptr(),
        scale_dims = ptr::null(),
        scale_dims = [2, 2].as_ptr(),
        flipped_dims = 4,
        struct_bytes = offset_of!(ffi::Case, dst_dtype) as u32
    );
    assert_eq!(declined, [ptr::null_mut(); 6]);
}

#[test]
fn cases_that_are_unknown_or_contradict_themselves_are_declined() {
    let changes: [Change; 16] = [
        |case, _| case.op = 99,
        |case, _| case.op = ffi::COPY,
        |case, _| case.op = ffi::BIAS,
        |case, _| case.op = ffi::MEAN,
        |case, _| case.struct_bytes = 8,
        |case, _| case.rank = 0,
        |case, _| case.rank = u32::MAX,
        |case, _| case.dims = ptr::null(),
        |case, _| case.dims = [u64::MAX, 3].as_ptr(),
        |case, _| case.src = ptr::null(),
        |case, _| case.element_bytes = 2,
        |case, _| case.max_isa = c"mmx".as_ptr(),
        |_, dst| dst.bytes = 24,
        |_, dst| dst.tag = c"aB4b".as_ptr(),
        |_, dst| dst.strides = [2, 4].as_ptr(),
        |_, dst| dst.block_count = u32::MAX,
    ];
    for (index, change) in changes.into_iter().enumerate() {
        assert!(plan(change).is_null(), "change {index}");
    }
    // SAFETY: null is allowed.
    assert!(unsafe { layoutbench_plan(ptr::null()) }.is_null());
}

#[test]
fn null_and_overlapping_arguments_fail_and_write_nothing() {
    let plan = plan(|case, _| case.max_isa = c"portable".as_ptr());
    let mut memory = [9_u32; 16];
    let buffer: *mut c_void = memory.as_mut_ptr().cast();
    // SAFETY: the plan is live, null is allowed, and both tensors fit the buffer at either place.
    unsafe {
        assert_eq!(std::ffi::CStr::from_ptr(layoutbench_isa(plan)), c"portable");
        let implementation = std::ffi::CStr::from_ptr(layoutbench_implementation(plan));
        assert!(implementation.to_bytes().starts_with(b"portable:"));
        assert_ne!(layoutbench_run(plan, ptr::null(), buffer), 0);
        assert_ne!(layoutbench_run(plan, buffer, ptr::null_mut()), 0);
        assert_ne!(layoutbench_run(plan, buffer, buffer.byte_add(20)), 0);
        assert_ne!(
            layoutbench_run(ptr::null_mut(), SOURCE.as_ptr().cast(), buffer),
            0
        );
        layoutbench_free(plan);
        layoutbench_free(ptr::null_mut());
    }
    assert_eq!(memory, [9; 16]);
}

#[test]
fn both_kinds_of_workers_run_a_large_plan_by_either_effort() {
    const LEN: u64 = 1 << 18;
    let layout = ffi::Layout {
        tag: c"a".as_ptr(),
        bytes: 4 * LEN,
        padded_dims: [LEN].as_ptr(),
        strides: [1].as_ptr(),
        ..plain()
    };
    let src = Vec::from_iter(0..LEN as u32);
    for plan_with in [layoutbench_plan, layoutbench_plan_rayon] {
        for effort in [ffi::ESTIMATE, ffi::MEASURE] {
            let mut dst = vec![0_u32; src.len()];
            // SAFETY: zeros are a valid case, its pointers outlive the plan, and the buffers are
            // as long as the layout.
            unsafe {
                let plan = plan_with(&ffi::Case {
                    struct_bytes: size_of::<ffi::Case>() as u32,
                    element_bytes: 4,
                    rank: 1,
                    dims: layout.padded_dims,
                    src: &layout,
                    dst: &layout,
                    threads: 2,
                    effort,
                    ..std::mem::zeroed()
                });
                assert_eq!(
                    layoutbench_run(plan, src.as_ptr().cast(), dst.as_mut_ptr().cast()),
                    0
                );
                layoutbench_free(plan);
            }
            assert!(dst == src);
        }
    }
}
