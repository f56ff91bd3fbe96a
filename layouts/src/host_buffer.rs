//! A descriptor together with its memory.

use std::{fmt, mem};

use bytemuck::Pod;

use crate::{Allocation, Descriptor, Error, PageSize, Placement, Storage, reference};

/// A tensor in host memory: a descriptor that never changes, and storage that can be replaced.
///
/// Its copies go through the [`reference`](crate::reference); for speed, hand
/// [`data`](Self::data) to a plan from `layoutbench-kernels`.
///
/// ```
/// use layoutbench_layouts::{DType, HostBuffer, blocked};
///
/// let layout = blocked::nchw(DType::F32, [1, 3, 1, 2], 4)?;
/// let mut image = HostBuffer::new(layout)?;
/// image.copy_from_slice(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
///
/// assert_eq!(image.data()[4..8], 3.0f32.to_ne_bytes());
/// assert_eq!(image.to_vec::<f32>()?, [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
/// assert!(image.padding_is_zero());
/// assert_eq!(
///     image.to_string(),
///     "f32 1x3x1x2 aBcd4b: 32 bytes, 8 of them padding, owned, anywhere"
/// );
/// # Ok::<(), layoutbench_layouts::Error>(())
/// ```
#[derive(Debug)]
pub struct HostBuffer<'a> {
    descriptor: Descriptor,
    /// At least `descriptor.byte_size()` long.
    storage: Storage<'a>,
}

impl<'a> HostBuffer<'a> {
    /// A buffer of zeros that owns its memory, aligned to 64 bytes.
    pub fn new(descriptor: Descriptor) -> Result<Self, Error> {
        let storage = Storage::allocate(descriptor.byte_size(), PageSize::Any)?;
        Self::with_storage(descriptor, storage)
    }

    /// A buffer over the start of `storage`. Nothing is written, not even the padding.
    pub fn with_storage(descriptor: Descriptor, storage: Storage<'a>) -> Result<Self, Error> {
        Error::unless_holds(&storage, descriptor.byte_size())?;
        Ok(Self {
            descriptor,
            storage,
        })
    }

    /// What the memory means.
    pub fn descriptor(&self) -> &Descriptor {
        &self.descriptor
    }

    /// The data handle: the tensor's bytes from first to last.
    pub fn data(&self) -> &[u8] {
        &self.storage[..self.descriptor.byte_size()]
    }

    /// The data handle, for writing.
    pub fn data_mut(&mut self) -> &mut [u8] {
        &mut self.storage[..self.descriptor.byte_size()]
    }

    /// Exchanges the data handle for `storage`, which receives the old one. Neither is written.
    /// If `storage` is too short, nothing changes.
    pub fn swap_storage(&mut self, storage: &mut Storage<'a>) -> Result<(), Error> {
        Error::unless_holds(storage, self.descriptor.byte_size())?;
        mem::swap(&mut self.storage, storage);
        Ok(())
    }

    /// Gives the storage back, to use under another descriptor.
    pub fn into_storage(self) -> Storage<'a> {
        self.storage
    }

    /// Whether dropping the buffer frees the memory.
    pub fn has_ownership(&self) -> bool {
        self.storage.has_ownership()
    }

    /// Hands owned memory over without freeing it; `None` for borrowed memory.
    pub fn release(mut self) -> Option<Allocation> {
        self.storage.release()
    }

    /// Where the memory is recorded to live.
    pub fn placement(&self) -> Placement {
        self.storage.placement()
    }

    /// Stores `values`, given in logical order, and zeroes the padding. `T` is any plain type of
    /// the elements' size, such as `u16` for `bf16`. None fits a 4-bit type: use
    /// [`reference::convert`] from `s8` or `u8`.
    pub fn copy_from_slice<T: Pod>(&mut self, values: &[T]) -> Result<(), Error> {
        let logical = self.logical::<T>(values.len())?;
        let values = bytemuck::cast_slice(values);
        reference::reorder(&logical, values, &self.descriptor, &mut self.storage)
    }

    /// Fills `values` with the elements in logical order.
    pub fn copy_to_slice<T: Pod>(&self, values: &mut [T]) -> Result<(), Error> {
        let logical = self.logical::<T>(values.len())?;
        let values = bytemuck::cast_slice_mut(values);
        reference::reorder(&self.descriptor, &self.storage, &logical, values)
    }

    /// The elements in logical order.
    pub fn to_vec<T: Pod>(&self) -> Result<Vec<T>, Error> {
        let count = self.descriptor.element_count();
        let bytes = self.logical::<T>(count)?.byte_size();
        // A broadcast can have far more elements than memory.
        let mut values = Vec::new();
        let reserved = values.try_reserve_exact(count);
        reserved.map_err(|_| Error::Allocation(bytes))?;
        values.resize(count, T::zeroed());
        self.copy_to_slice(&mut values)?;
        Ok(values)
    }

    /// Zeroes the padding and leaves the elements alone.
    pub fn zero_pad(&mut self) {
        reference::zero_pad(&self.descriptor, &mut self.storage)
            .expect("the storage is long enough");
    }

    /// Whether every byte of padding is zero.
    pub fn padding_is_zero(&self) -> bool {
        reference::padding_is_zero(&self.descriptor, &self.storage) == Ok(true)
    }

    /// The layout of a slice of `len` values of `T`, if that holds this tensor exactly.
    fn logical<T>(&self, len: usize) -> Result<Descriptor, Error> {
        let (dtype, got) = (self.descriptor.dtype(), size_of::<T>());
        if got * 8 != dtype.bits() {
            return Err(Error::ElementSize { dtype, got });
        }
        Error::unless_length(len, self.descriptor.element_count())?;
        Ok(self.descriptor.row_major())
    }
}

impl fmt::Display for HostBuffer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layout = &self.descriptor;
        write!(f, "{layout}: {} bytes", layout.byte_size())?;
        if layout.has_padding() {
            write!(f, ", {} of them padding", layout.padding_bytes())?;
        }
        let memory = if self.has_ownership() {
            "owned"
        } else {
            "borrowed"
        };
        write!(f, ", {memory}, {}", self.placement())
    }
}
