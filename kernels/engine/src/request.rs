//! A `layoutbench_case`, copied out of the caller's memory and checked.

use std::ffi::{CStr, c_char};
use std::io::Write;
use std::mem::offset_of;
use std::slice;
use std::sync::LazyLock;

use layoutbench_kernels::{Isa, Options, Plan, Wisdom};
use layoutbench_layouts::{
    Block, Conversion, DType, Descriptor, Flips, MAX_BLOCKS, MAX_RANK, Paging, ffi,
};

/// More threads than this are not used.
const MAX_THREADS: usize = 1024;

/// The options with the wisdom that `LAYOUTBENCH_WISDOM` names. engine.h has no way to report on
/// it, so what is amiss goes to stderr, once.
static DEFAULTS: LazyLock<Options> = LazyLock::new(|| {
    let Some(path) = std::env::var_os("LAYOUTBENCH_WISDOM").filter(|path| !path.is_empty()) else {
        return Options::default();
    };
    let (wisdom, remark) = match Wisdom::read(&path) {
        Ok(wisdom) => (wisdom.clone(), wisdom.note()),
        Err(error) => (
            Wisdom::default(),
            Some(format!("{error}; planning without it")),
        ),
    };
    if let Some(remark) = remark {
        let _ = writeln!(
            std::io::stderr(),
            "note: LAYOUTBENCH_WISDOM={}: {remark}",
            path.display()
        );
    }
    Options::default().with_wisdom(&wisdom)
});

pub(crate) struct Request {
    op: u32,
    src: Descriptor,
    pub dst: Descriptor,
    /// They leave measuring to the caller, who has the workers.
    options: Options,
    pub threads: usize,
    pub measures: bool,
    pub cpus: Option<Vec<u32>>,
    conversion: Conversion,
    /// The values of the scale and of the shift.
    terms: [Vec<f32>; 2],
}

impl Request {
    /// `None` if the case is incomplete or contradicts itself.
    ///
    /// # Safety
    /// `case` must be null or hold its `struct_bytes` bytes, and each pointer in it must be null or
    /// as engine.h describes it.
    pub(crate) unsafe fn read(case: *const ffi::Case) -> Option<Self> {
        // SAFETY: this function's own condition; every count is checked before it is used.
        unsafe {
            let case = known_fields(case)?;
            let dims = sizes(case.dims, case.rank, MAX_RANK)?;
            let dtype = element_type(text(case.dtype), case.element_bytes)?;
            let converts = ffi::is_conversion(case.op);
            let conversion = match converts {
                true => parsed(text(case.dtype)).and(conversion(&case, &dims))?,
                false => Conversion::default(),
            };
            let dst = case.dst.as_ref()?;
            let src = case
                .src
                .as_ref()
                .or((case.op == ffi::ZERO_PAD).then_some(dst))?;
            let src = descriptor(dtype, &conversion.source_dims(&dims), src)?;
            let dst = match case.op {
                ffi::MEAN => ffi::means_of(&src).filter(|m| m.byte_size() as u64 == dst.bytes)?,
                _ if converts => {
                    let dims = conversion.destination_dims(&dims);
                    descriptor(parsed(text(case.dst_dtype))?, &dims, dst)?
                }
                _ => descriptor(dtype, &dims, dst)?,
            };
            let threads = (case.threads as usize).clamp(1, MAX_THREADS);
            // Only then do the shapes tell how many values may be read.
            if converts {
                conversion.check(&src, &dst).ok()?;
            }
            let counts = match case.op {
                ffi::BIAS => [*dims.get(1)?; 2],
                _ => [conversion.scale_len(), conversion.shift_len()],
            };
            let term = |values, count| match count {
                0 => Some(Vec::new()),
                _ => array(values, count).map(Vec::from),
            };
            let cpus = array(case.cpus, threads.min(case.threads as usize));
            let pinned = cpus.unwrap_or_default().iter();
            Some(Self {
                op: case.op,
                src,
                dst,
                options: DEFAULTS
                    .clone()
                    .with_threads(threads)
                    .with_cpus(&Vec::from_iter(pinned.map(|&cpu| cpu as usize)))
                    .with_read_next(case.read_next != 0)
                    .with_isa(best_up_to(text(case.max_isa))?),
                threads,
                measures: case.effort == ffi::MEASURE,
                cpus: cpus.map(Vec::from),
                conversion,
                terms: [term(case.scale, counts[0])?, term(case.shift, counts[1])?],
            })
        }
    }

    /// Zero-pad has no source.
    pub(crate) fn src_bytes(&self) -> usize {
        if self.op == ffi::ZERO_PAD {
            0
        } else {
            self.src.byte_size()
        }
    }

    /// The lengths of the gather's table and the scatter's.
    pub(crate) fn table_lengths(&self) -> [usize; 2] {
        [self.conversion.gather(), self.conversion.scatter()].map(|it| it.map_or(0, |it| it.count))
    }

    pub(crate) fn plan(&self) -> Option<Plan> {
        let Self {
            src, dst, options, ..
        } = self;
        let [scale, shift] = &self.terms;
        let plan = match self.op {
            op if ffi::is_conversion(op) => {
                Plan::convert(src, dst, &self.conversion, scale, shift, options)
            }
            ffi::REORDER => Plan::reorder(src, dst, options),
            ffi::MEAN => Plan::mean(src, options),
            _ if src != dst => return None,
            ffi::COPY => Plan::copy(dst, options),
            ffi::ZERO_PAD => Plan::zero_pad(dst, options),
            ffi::BIAS => Plan::bias(dst, scale, shift, options),
            _ => return None,
        };
        plan.ok()
    }
}

/// The struct with the fields that an older caller does not know as zero.
///
/// # Safety
/// `case` must be null or hold its `struct_bytes` bytes.
unsafe fn known_fields(case: *const ffi::Case) -> Option<ffi::Case> {
    // SAFETY: `struct_bytes` comes first, no more than that is read, and all zeros is a valid value
    // of a struct of integers and pointers.
    unsafe {
        let given = (*case.cast::<u32>().as_ref()? as usize).min(size_of::<ffi::Case>());
        if given < offset_of!(ffi::Case, threads) {
            return None;
        }
        // A part of a field is no field.
        let pointers = offset_of!(ffi::Case, cpus)..offset_of!(ffi::Case, flipped_dims);
        let later_pointers = offset_of!(ffi::Case, group)..offset_of!(ffi::Case, gather_dim);
        let field_bytes = if pointers.contains(&given) || later_pointers.contains(&given) {
            size_of::<usize>()
        } else {
            size_of::<u32>()
        };
        let whole = given - given % field_bytes;
        let mut known: ffi::Case = std::mem::zeroed();
        std::ptr::copy_nonoverlapping(case.cast::<u8>(), (&raw mut known).cast(), whole);
        Some(known)
    }
}

/// The options of a conversion that its op allows. A term without values is absent.
///
/// # Safety
/// Each pointer in `case` must be null or as engine.h describes it.
unsafe fn conversion(case: &ffi::Case, dims: &[usize]) -> Option<Conversion> {
    // SAFETY: this function's own condition.
    let shape = |dims| unsafe { sizes(dims, case.rank, MAX_RANK) };
    let mut conversion = Conversion::default().with_flips(Flips::from_bits(case.flipped_dims));
    if !case.scale.is_null() {
        conversion = conversion.with_scale(&shape(case.scale_dims)?);
    }
    if !case.shift.is_null() {
        conversion = conversion.with_shift(&shape(case.shift_dims)?);
    }
    if case.op >= ffi::GROUPED && !case.group.is_null() {
        conversion = conversion.with_group(&shape(case.group)?);
    }
    if case.op >= ffi::PADDED && !(case.pad_before.is_null() && case.pad_after.is_null()) {
        conversion = conversion.with_pad(&shape(case.pad_before)?, &shape(case.pad_after)?);
    }
    let paging = |dim: u32, entries: u64| {
        Some(Paging {
            dim: dim as usize,
            entries: entries.try_into().ok()?,
            count: *dims.get(dim as usize)?,
        })
    };
    if case.op == ffi::PAGED && case.gather_entries > 0 {
        conversion = conversion.with_gather(paging(case.gather_dim, case.gather_entries)?);
    }
    if case.op == ffi::PAGED && case.scatter_entries > 0 {
        conversion = conversion.with_scatter(paging(case.scatter_dim, case.scatter_entries)?);
    }
    Some(conversion)
}

/// The layout that the tag names, or the view that the strides do, if all other fields agree.
///
/// # Safety
/// Each pointer in `layout` must be null or as engine.h describes it.
unsafe fn descriptor(dtype: DType, dims: &[usize], layout: &ffi::Layout) -> Option<Descriptor> {
    let rank = dims.len() as u32;
    // SAFETY: this function's own condition.
    let (tag, strides, padded_dims, block_sizes) = unsafe {
        (
            text(layout.tag),
            sizes(layout.strides, rank, MAX_RANK)?,
            sizes(layout.padded_dims, rank, MAX_RANK)?,
            sizes(layout.block_sizes, layout.block_count, MAX_BLOCKS)?,
        )
    };
    // SAFETY: as above, and the count has been found small.
    let block_dims = unsafe { array(layout.block_dims, block_sizes.len()) }.unwrap_or_default();
    let found = match layout.has_gaps {
        0 => Descriptor::new(dtype, dims, tag?.to_str().ok()?),
        _ => Descriptor::strided(dtype, dims, &strides),
    }
    .ok()?;

    let blocks = block_dims.iter().zip(block_sizes);
    let blocks = blocks.map(|(&dim, size)| Block {
        dim: dim as usize,
        size,
    });
    // The stride of a dim that has one block, or one element, leads nowhere.
    let stride_agrees = |dim: usize| {
        let of_dim = found.blocks().iter().filter(|block| block.dim == dim);
        let block: usize = of_dim.map(|block| block.size).product();
        dims[dim] <= block || strides[dim] == found.strides()[dim]
    };
    let agrees = found.byte_size() as u64 == layout.bytes
        && found.padded_dims() == padded_dims
        && blocks.eq(found.blocks().iter().copied())
        && (found.is_empty() || (0..dims.len()).all(stride_agrees));
    agrees.then_some(found)
}

fn parsed(name: Option<&CStr>) -> Option<DType> {
    name?.to_str().ok()?.parse().ok()
}

/// For a move, a type that we have no name for is as good as any of its size.
fn element_type(name: Option<&CStr>, bytes: u32) -> Option<DType> {
    let fits = |dtype: &DType| dtype.bits() / 8 == bytes as usize;
    match parsed(name) {
        Some(dtype) => Some(dtype).filter(fits),
        None => [DType::U8, DType::U16, DType::S32, DType::S64, DType::C128]
            .into_iter()
            .find(fits),
    }
}

/// The best instruction set of this machine that `limit` allows; `None` for an unknown name.
fn best_up_to(limit: Option<&CStr>) -> Option<Isa> {
    let Some(limit) = limit else {
        return Some(Isa::best());
    };
    let allowed: &[Isa] = match limit.to_str().ok()?.parse().ok()? {
        Isa::Avx512 => &[Isa::Avx512, Isa::Avx2],
        other => &[other],
    };
    let available = Isa::available();
    let best = allowed.iter().find(|isa| available.contains(isa));
    Some(best.copied().unwrap_or(Isa::Portable))
}

/// # Safety
/// `values` must be null or point to `count` values that outlive `'a`.
pub(crate) unsafe fn array<'a, T>(values: *const T, count: usize) -> Option<&'a [T]> {
    // SAFETY: this function's own condition.
    (!values.is_null() && values.is_aligned())
        .then(|| unsafe { slice::from_raw_parts(values, count) })
}

/// # Safety
/// As for [`array`], unless `count` is above `most`.
unsafe fn sizes(values: *const u64, count: u32, most: usize) -> Option<Vec<usize>> {
    let values = match count as usize {
        0 => &[],
        // SAFETY: this function's own condition.
        count if count <= most => unsafe { array(values, count) }?,
        _ => return None,
    };
    values.iter().map(|&value| value.try_into().ok()).collect()
}

/// # Safety
/// `text` must be null or a C string that outlives `'a`.
unsafe fn text<'a>(text: *const c_char) -> Option<&'a CStr> {
    // SAFETY: this function's own condition.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}
