//! `conv`, `depthwise` and `pool` as oneDNN primitives, with the weights packed beforehand.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ptr;

use layoutbench_layouts::{DType, Descriptor};

use super::Runtime;
use super::api::{self, Argument, Handle, Object};
use super::plan::to_dims;
use crate::cases::{Case, Op, Window};
use crate::engines::{Declined, window_weight};

impl Runtime {
    /// The primitive descriptor for `case`, whose tensors `src` and `dst` describe.
    pub(super) fn describe_window(
        &self,
        case: &Case,
        window: Window,
        [src, dst]: [&Object; 2],
    ) -> Result<Object, Declined> {
        let (api, engine) = (&self.api, self.engine.handle());
        let (src, dst, destroy) = (src.handle(), dst.handle(), api.primitive_desc_destroy);
        let [kernel, stride, padding, dilation] =
            [window.kernel, window.stride, window.padding(), 0].map(|n| to_dims(&[n; 3]));
        let weights = weights(case, window);
        let (rank, dims) = (weights.rank() as c_int, to_dims(weights.dims()));
        let dtype = api::data_type(case.src.dtype().name()).expect("it is f32 or bf16");
        // SAFETY: every handle is that of a live object, every array lives through its call and
        // has a value for each spatial dim, and each destructor is that of the object made.
        unsafe {
            // The library's own scratch memory belongs to the thread that planned.
            let options = Object::new("option", api.primitive_attr_destroy, |out| {
                (api.primitive_attr_create)(out)
            })?;
            (api.primitive_attr_set_scratchpad_mode)(options.handle(), api::SCRATCHPAD_USER);
            let (kind, options) = (api::FORWARD_INFERENCE, options.handle());
            if case.op == Op::Pool {
                let (create, max) = (api.pooling_forward_primitive_desc_create, api::POOLING_MAX);
                return Object::new("pooling", destroy, |out| {
                    create(
                        out, engine, kind, max, src, dst, &stride, &kernel, &dilation, &padding,
                        &padding, options,
                    )
                });
            }
            let weights = Object::new("layout", api.memory_desc_destroy, |out| {
                (api.memory_desc_create_with_tag)(out, rank, &dims, dtype, api::FORMAT_TAG_ANY)
            })?;
            let (create, direct) = (
                api.convolution_forward_primitive_desc_create,
                api::CONVOLUTION_DIRECT,
            );
            let (weights, bias) = (weights.handle(), ptr::null_mut());
            Object::new("convolution", destroy, |out| {
                create(
                    out, engine, kind, direct, src, weights, bias, dst, &stride, &dilation,
                    &padding, &padding, options,
                )
            })
        }
    }

    /// The memory that the described primitive needs beside its two tensors, by role.
    pub(super) fn window_inputs(
        &self,
        case: &Case,
        window: Window,
        description: &Object,
    ) -> Result<Vec<(c_int, Object)>, Declined> {
        let query = |what| {
            let mut layout: Handle = ptr::null_mut();
            let (query, out) = (self.api.primitive_desc_query, (&raw mut layout).cast());
            // SAFETY: these queries store one handle, which the live description owns.
            unsafe { query(description.handle(), what, 0, out) };
            layout
        };
        // SAFETY: `layout` is from `query`, and oneDNN refuses it if null. It allocates the buffer.
        let allocate = |layout| unsafe { self.memory_at(layout, api::MEMORY_ALLOCATE) };
        let mut inputs = vec![(api::ARG_SCRATCHPAD, allocate(query(api::QUERY_SCRATCHPAD))?)];
        if case.op != Op::Pool {
            let layout = query(api::QUERY_WEIGHTS);
            let packed = allocate(layout)?;
            // SAFETY: `packed` was allocated for `layout`.
            unsafe { self.pack(&weights(case, window), layout, &packed) }?;
            inputs.push((api::ARG_WEIGHTS, packed));
        }
        Ok(inputs)
    }

    /// Fills `packed` with the weights that `plain` describes.
    ///
    /// # Safety
    /// `layout` must be the live memory descriptor of `packed`, which must have a buffer.
    unsafe fn pack(
        &self,
        plain: &Descriptor,
        layout: Handle,
        packed: &Object,
    ) -> Result<(), Declined> {
        let (api, engine) = (&self.api, self.engine.handle());
        let mut values = Vec::from_iter((0..plain.element_count()).map(window_weight));
        let (plain, stream) = (self.descriptor(plain)?, self.stream()?);
        // SAFETY: `values` holds the plain tensor and outlives the reorder, which is done when it
        // returns. All handles are live, and each destructor is that of the object made.
        let status = unsafe {
            let source = self.memory_at(plain.handle(), values.as_mut_ptr().cast())?;
            let description = Object::new("packing", api.primitive_desc_destroy, |out| {
                let create = api.reorder_primitive_desc_create;
                create(out, plain.handle(), engine, layout, engine, ptr::null_mut())
            })?;
            let reorder = self.primitive(&description)?;
            let arguments = [(api::ARG_SRC, &source), (api::ARG_DST, packed)].map(Argument::of);
            (api.primitive_execute)(reorder.handle(), stream.handle(), 2, arguments.as_ptr())
        };
        match status {
            0 => Ok(()),
            _ => Err(Declined(format!(
                "oneDNN fails to pack the weights, with status {status}"
            ))),
        }
    }
}

/// Row-major and `f32`: `oihw`, or `goihw` with a group for each channel. A pool has none to fill.
fn weights(case: &Case, window: Window) -> Descriptor {
    let channels = case.src.dims()[1];
    let mut dims = match (case.op, window.out) {
        (Op::Pool, _) => vec![0],
        (_, Some(out)) => vec![out, channels],
        (_, None) => vec![channels, 1, 1],
    };
    dims.extend(case.src.dims()[2..].iter().map(|_| window.kernel));
    let order = Vec::from_iter(0..dims.len());
    Descriptor::from_parts(DType::F32, &dims, &order, &[]).expect("the case limits their number")
}
