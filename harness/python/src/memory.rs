//! Python's arrays as a view and its bytes, through the buffer protocol or DLPack.
//!
//! The exporter is trusted to own the memory that it describes. That memory is never lent as a
//! slice, which would claim a view's gaps while other threads may be writing them. As in NumPy,
//! nothing stops a thread from writing the elements during a copy, which spoils only the values.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::slice;

use layoutbench_kernels::Workers;
use layoutbench_layouts::{DType, Tables};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyCapsule;

use crate::dtypes::{self, ByteOrder};
use crate::plans::SizedPlan;
use crate::torch;
use crate::view::View;

/// The span of an array's elements, which stays in place while this lives.
pub(crate) struct Memory<'py> {
    start: *mut u8,
    len: usize,
    is_writable: bool,
    owner: Owner<'py>,
}

#[expect(dead_code, reason = "held until dropped")]
enum Owner<'py> {
    Buffer(Buffer<'py>),
    /// It is never marked as used, so its destructor gives the tensor back.
    Capsule(Bound<'py, PyCapsule>),
    /// One of PyTorch's, which keeps its memory just as a capsule of it would.
    Tensor(Bound<'py, PyAny>),
}

/// Boxed, because an exporter may point into the struct.
struct Buffer<'py>(Box<ffi::Py_buffer>, PhantomData<Python<'py>>);

impl<'py> Buffer<'py> {
    fn get(object: &Bound<'py, PyAny>) -> PyResult<Self> {
        let mut raw = Box::new(ffi::Py_buffer::new());
        // SAFETY: the object is alive, and the struct is ours to fill.
        match unsafe { ffi::PyObject_GetBuffer(object.as_ptr(), &mut *raw, ffi::PyBUF_RECORDS_RO) }
        {
            0 => Ok(Self(raw, PhantomData)),
            _ => Err(PyErr::fetch(object.py())),
        }
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        // SAFETY: `get` filled it, and `'py` says that this thread is attached.
        unsafe { ffi::PyBuffer_Release(&mut *self.0) }
    }
}

/// `DLTensor`
#[derive(Clone, Copy)]
#[repr(C)]
struct Tensor {
    data: *mut u8,
    device_type: i32,
    device_id: i32,
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    dims: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensorVersioned`; the older `DLManagedTensor` starts with its tensor.
#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    context_and_deleter: [usize; 2],
    flags: u64,
    tensor: Tensor,
}

/// The start of `DLPackExchangeAPI`.
#[repr(C)]
struct ExchangeTable {
    major: u32,
    minor: u32,
    older_table_and_other_functions: [usize; 4],
    /// `dltensor_from_py_object_no_sync`
    describe: Option<unsafe extern "C" fn(*mut ffi::PyObject, *mut Tensor) -> c_int>,
}

impl Tensor {
    /// Its dims and strides last until Python runs again. `None` leaves the object to
    /// `__dlpack__`, which knows more cases and says better what is wrong.
    fn through_table(object: &Bound<PyAny>) -> Option<Self> {
        let capsule = torch::exchange_table(object).ok()??;
        let table = capsule.pointer_checked(Some(c"dlpack_exchange_api")).ok()?;
        let mut tensor = MaybeUninit::<Self>::uninit();
        // SAFETY: every version of the table starts with its major version, and version 1 has this
        // layout. It belongs to the object's type, and a call that returns 0 has filled the tensor.
        let tensor = unsafe {
            let table = (table.cast::<u32>().read() == 1).then(|| table.cast::<ExchangeTable>())?;
            if (table.as_ref().describe?)(object.as_ptr(), tensor.as_mut_ptr()) != 0 {
                PyErr::take(object.py());
                return None;
            }
            tensor.assume_init()
        };
        // A complex tensor may be conjugated lazily, which the table does not say.
        (tensor.code != dtypes::COMPLEX).then_some(tensor)
    }
}

const READ_ONLY_OR_COPIED: u64 = 0b11;
/// `kDLCPU`, `kDLCUDAHost` and `kDLROCMHost`: pinned memory is the CPU's too.
const HOST_DEVICES: [i32; 3] = [1, 3, 11];

impl<'py> Memory<'py> {
    /// `name` is the argument's, for messages.
    pub fn of(object: &Bound<'py, PyAny>, name: &str) -> PyResult<(View, Self)> {
        static EXPORT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = object.py();
        // SAFETY: the object is alive.
        let has_buffer = unsafe { ffi::PyObject_CheckBuffer(object.as_ptr()) } != 0;
        if !has_buffer && let Some(tensor) = Tensor::through_table(object) {
            return Self::from_tensor(tensor, true, Owner::Tensor(object.clone()), name);
        }
        // Old DLPack has no flag for it, but JAX's and TensorFlow's arrays are immutable, and those
        // are the ones that offer a buffer for only some types.
        let (mut is_mutable, mut refusal) = (!has_buffer, None);
        if has_buffer && let Ok(buffer) = Buffer::get(object) {
            is_mutable = buffer.0.readonly == 0;
            match Self::from_buffer(buffer, name) {
                // DLPack may have a name for a type that the buffer protocol lacks.
                Err(error) if error.is_instance_of::<PyTypeError>(py) => refusal = Some(error),
                read => return read,
            }
        }
        let export = EXPORT.import(py, "layoutbench._arrays", "export")?;
        let exported = (export.call1((object, name))).map_err(|error| refusal.unwrap_or(error))?;
        if let Ok(capsule) = exported.cast::<PyCapsule>() {
            return Self::from_capsule(capsule.clone(), is_mutable, name);
        }
        let (bits, dtype): (Bound<PyAny>, String) = exported.extract()?;
        let (mut view, memory) = Self::from_buffer(Buffer::get(&bits)?, name)?;
        view.dtype = dtype.parse().map_err(crate::value_error)?;
        Ok((view, memory))
    }

    fn from_buffer(buffer: Buffer<'py>, name: &str) -> PyResult<(View, Self)> {
        let raw = &*buffer.0;
        // SAFETY: the format is a C string or null, and the shape and strides are arrays of `ndim`
        // or null, all valid until the buffer is released.
        let (format, dims, strides) = unsafe {
            let format = (!raw.format.is_null()).then(|| CStr::from_ptr(raw.format));
            let numbers = |pointer: *mut isize| optional_slice(pointer, raw.ndim);
            (format, numbers(raw.shape), numbers(raw.strides))
        };
        let format = format.unwrap_or(c"B").to_bytes();
        let (dtype, order) = dtypes::from_format(format, raw.itemsize as usize)
            .map_err(|cause| PyTypeError::new_err(format!("cannot use {name}: {cause}")))?;
        let dims = dims.unwrap_or_default().iter().map(|&n| n as usize);
        let view = view_of(dtype, order, dims.collect(), strides.map(<[_]>::to_vec));
        let (first, is_writable) = (raw.buf.cast(), raw.readonly == 0);
        Self::at(first, view, is_writable, Owner::Buffer(buffer), name)
    }

    fn from_capsule(
        capsule: Bound<'py, PyCapsule>,
        is_mutable: bool,
        name: &str,
    ) -> PyResult<(View, Self)> {
        let (tensor, is_writable) = if capsule.is_valid_checked(Some(c"dltensor")) {
            let pointer = capsule.pointer_checked(Some(c"dltensor"))?;
            // SAFETY: a capsule of this name holds a `DLManagedTensor` for as long as it lives.
            (unsafe { pointer.cast::<Tensor>().as_ref() }, is_mutable)
        } else {
            let pointer = capsule.pointer_checked(Some(c"dltensor_versioned"))?;
            // SAFETY: every version of the struct starts with its major version.
            if unsafe { pointer.cast::<u32>().read() } != 1 {
                return Err(PyTypeError::new_err(format!("{name} speaks no DLPack 1")));
            }
            // SAFETY: as for the older struct; version 1 has this layout.
            let versioned = unsafe { pointer.cast::<Versioned>().as_ref() };
            (
                &versioned.tensor,
                versioned.flags & READ_ONLY_OR_COPIED == 0,
            )
        };
        Self::from_tensor(*tensor, is_writable, Owner::Capsule(capsule), name)
    }

    /// `owner` keeps the data alive. The dims and strides are read at once.
    fn from_tensor(
        tensor: Tensor,
        is_writable: bool,
        owner: Owner<'py>,
        name: &str,
    ) -> PyResult<(View, Self)> {
        if !HOST_DEVICES.contains(&tensor.device_type) {
            return Err(PyValueError::new_err(format!(
                "{name} is on DLPack device type {}, not on the CPU: move it there first",
                tensor.device_type
            )));
        }
        let Tensor {
            code, bits, lanes, ..
        } = tensor;
        let Some(dtype) = dtypes::from_dlpack(code, bits.into()).filter(|_| lanes == 1) else {
            return Err(PyTypeError::new_err(format!(
                "{name} has an unsupported type: DLPack's code {code}, with {lanes} x {bits} bits"
            )));
        };
        // SAFETY: both are arrays of `rank` or null, and no Python has run since the export.
        let [dims, strides] = [tensor.dims, tensor.strides]
            .map(|pointer| unsafe { optional_slice(pointer, tensor.rank) });
        let in_bytes = |&stride: &i64| (stride as isize).saturating_mul(dtype.size() as isize);
        let dims = dims.unwrap_or_default().iter().map(|&n| n as usize);
        let strides = strides.map(|strides| strides.iter().map(in_bytes).collect());
        let view = view_of(dtype, ByteOrder::Native, dims.collect(), strides);
        let first = tensor.data.wrapping_add(tensor.byte_offset as usize);
        Self::at(first, view, is_writable, owner, name)
    }

    /// `first` is the element whose indices are all 0.
    fn at(
        first: *mut u8,
        view: View,
        is_writable: bool,
        owner: Owner<'py>,
        name: &str,
    ) -> PyResult<(View, Self)> {
        let len = view.span();
        let start = match len {
            0 => std::ptr::dangling_mut(),
            _ if first.addr() > view.first_offset() && isize::try_from(len).is_ok() => {
                first.wrapping_sub(view.first_offset())
            }
            _ => return Err(PyValueError::new_err(format!("{name} lies outside memory"))),
        };
        Ok((
            view,
            Self {
                start,
                len,
                is_writable,
                owner,
            },
        ))
    }

    /// The lowest that the view reaches.
    pub fn address(&self) -> usize {
        self.start.addr()
    }

    pub fn is_from_dlpack(&self) -> bool {
        !matches!(self.owner, Owner::Buffer(_))
    }

    pub fn source(&self) -> Source<'_> {
        Source(self.start, self.len, PhantomData)
    }

    pub fn destination(&mut self) -> PyResult<Destination<'_>> {
        match self.is_writable {
            true => Ok(Destination(self.start, self.len, PhantomData)),
            false => Err(PyValueError::new_err("dst is read-only")),
        }
    }
}

/// The start and the length of memory that can be read for `'a`.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a>(*const u8, usize, PhantomData<&'a [u8]>);

/// The same for memory that can be written.
pub(crate) struct Destination<'a>(*mut u8, usize, PhantomData<&'a mut [u8]>);

// SAFETY: an array's memory is tied to no thread.
unsafe impl Send for Source<'_> {}
// SAFETY: likewise.
unsafe impl Send for Destination<'_> {}

impl<'a> Source<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes.as_ptr(), bytes.len(), PhantomData)
    }

    pub fn skip(self, bytes: usize) -> Self {
        let len = self.1.saturating_sub(bytes);
        Self(self.0.wrapping_add(bytes), len, PhantomData)
    }
}

impl<'a> Destination<'a> {
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self(bytes.as_mut_ptr(), bytes.len(), PhantomData)
    }

    pub fn skip(&mut self, bytes: usize) -> Destination<'_> {
        let len = self.1.saturating_sub(bytes);
        Destination(self.0.wrapping_add(bytes), len, PhantomData)
    }

    pub fn overlaps(&self, src: Source) -> bool {
        let (dst_start, src_start) = (self.0.addr(), src.0.addr());
        dst_start < src_start.saturating_add(src.1) && src_start < dst_start.saturating_add(self.1)
    }

    pub fn fill(
        self,
        src: Source,
        plan: &SizedPlan,
        tables: Tables,
        workers: &dyn Workers,
    ) -> PyResult<()> {
        assert!(plan.src_len <= src.1 && plan.dst_len <= self.1 && !self.overlaps(src));
        // SAFETY: both are alive and long enough, and they lie apart.
        unsafe { plan.plan.run_raw_paged(workers, tables, src.0, self.0) }
            .map_err(crate::value_error)
    }
}

/// Both protocols leave out the strides of a row-major array.
fn view_of(dtype: DType, order: ByteOrder, dims: Vec<usize>, strides: Option<Vec<isize>>) -> View {
    View {
        dtype,
        order,
        strides: strides.unwrap_or_else(|| View::row_major(dtype, &dims).strides),
        dims,
    }
}

/// # Safety
/// `pointer` is null, or points to `len` values that outlive `'a`.
unsafe fn optional_slice<'a, T>(pointer: *const T, len: i32) -> Option<&'a [T]> {
    // SAFETY: the caller's promise.
    (!pointer.is_null() && len > 0).then(|| unsafe { slice::from_raw_parts(pointer, len as usize) })
}
