//! A case as a oneDNN primitive, with every object made beforehand.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};
use std::ptr;
use std::sync::Arc;

use layoutbench_layouts::{Descriptor, Tables, ffi};

use super::api::{self, Argument, Dims, Handle, Object, Status};
use super::quantization::Input;
use super::{Runtime, exactness};
use crate::cases::{Case, Op};
use crate::engines::foreign::c_string;
use crate::engines::{Declined, Lengths, Planned, RunFailed, Terms};

/// Lost when added to a variance of 1. Zero would fill the padding with 0/0.
const EPSILON: f32 = 1e-20;

pub(super) struct Call {
    action: Action,
    implementation: String,
    is_fallback: bool,
    arguments: Vec<Argument>,
    src: Memory,
    dst: Memory,
    /// Scales and the like, and the values that they point to.
    _inputs: Vec<(Memory, Input)>,
    /// The weights and the scratch memory of a window.
    _window_inputs: Vec<(c_int, Object)>,
    stream: Object,
    lengths: Lengths,
    /// Last, as the objects above must not outlive its engine.
    runtime: Arc<Runtime>,
}

// SAFETY: the raw handles are those of objects that the call owns, and these are `Send`.
unsafe impl Send for Call {}

enum Action {
    Execute(Object),
    ZeroPad(unsafe extern "C" fn(Handle, Handle) -> Status),
}

/// A `dnnl_memory_t`, and the buffer it was last given.
struct Memory {
    object: Object,
    descriptor: Object,
    attached: *const u8,
}

impl Call {
    pub(super) fn new(runtime: &Arc<Runtime>, case: &Case) -> Result<Self, Declined> {
        let exact =
            |obstacle: Option<&str>| obstacle.map_or(Ok(()), |why| Err(Declined(why.into())));
        exact(exactness::obstacle(case))?;
        let src = runtime.memory(&case.src)?;
        let dst = match case.op {
            Op::Mean => runtime.memory(&ffi::means_of(&case.src).expect("it has channels"))?,
            _ => runtime.memory(&case.dst)?,
        };
        let mut arguments = vec![src.argument(api::ARG_SRC), dst.argument(api::ARG_DST)];
        let terms = Terms::of(case);
        let (attributes, mut inputs) = runtime.quantization(case, &terms)?;
        if case.op == Op::Bias {
            let channels = terms.scale.len();
            inputs.extend([
                Input::floats(api::ARG_MEAN, &vec![0.0; channels]),
                Input::floats(api::ARG_VARIANCE, &vec![1.0; channels]),
                Input::floats(api::ARG_SCALE, &terms.scale),
                Input::floats(api::ARG_SHIFT, &terms.shift),
            ]);
        }
        let mut attached = Vec::new();
        for input in inputs {
            let vector = Descriptor::new(input.dtype, &[input.bits.len()], "a");
            let mut memory = runtime.memory(&vector.expect("the values are in memory"))?;
            memory.attach(runtime, input.bits.as_ptr().cast());
            arguments.push(memory.argument(input.role));
            attached.push((memory, input));
        }
        let mut window_inputs = Vec::new();
        let (action, implementation) = match case.window {
            None => runtime.action(case.op, &src, &dst, &attributes)?,
            Some(window) => {
                let tensors = [&src.descriptor, &dst.descriptor];
                let description = runtime.describe_window(case, window, tensors)?;
                window_inputs = runtime.window_inputs(case, window, &description)?;
                runtime.execution(&description)?
            }
        };
        arguments.extend(
            window_inputs
                .iter()
                .map(|(role, memory)| Argument::of((*role, memory))),
        );
        exact(exactness::obstacle_in(case, &implementation))?;
        Ok(Self {
            action,
            is_fallback: crate::input::is_onednn_fallback(case, &implementation),
            _window_inputs: window_inputs,
            implementation,
            arguments,
            src,
            dst,
            _inputs: attached,
            stream: runtime.stream()?,
            lengths: Lengths::of(case),
            runtime: Arc::clone(runtime),
        })
    }
}

impl Planned for Call {
    fn run(&mut self, _: Tables, src: &[u8], dst: &mut [u8]) -> Result<(), RunFailed> {
        self.lengths.check(src, dst)?;
        self.src.attach(&self.runtime, src.as_ptr());
        self.dst.attach(&self.runtime, dst.as_mut_ptr());
        let stream = self.stream.handle();
        // SAFETY: all objects are live, the buffers hold the planned tensors, and with OpenMP or
        // no threads the work is done when the call returns.
        let status = unsafe {
            match &self.action {
                Action::ZeroPad(zero_pad) => zero_pad(self.dst.object.handle(), stream),
                Action::Execute(primitive) => (self.runtime.api.primitive_execute)(
                    primitive.handle(),
                    stream,
                    self.arguments.len() as c_int,
                    self.arguments.as_ptr(),
                ),
            }
        };
        match status {
            0 => Ok(()),
            _ => Err(RunFailed(format!("oneDNN returned status {status}"))),
        }
    }

    fn isa(&self) -> String {
        self.runtime.isa.to_owned()
    }

    fn implementation(&self) -> String {
        self.implementation.clone()
    }

    fn is_fallback(&self) -> bool {
        self.is_fallback
    }
}

impl Memory {
    /// A framework keeps its buffers attached, so oneDNN is not charged for that on each call.
    fn attach(&mut self, runtime: &Runtime, buffer: *const u8) {
        if buffer != self.attached {
            // SAFETY: the object is live; since oneDNN 2.1 attaching touches no memory.
            unsafe {
                (runtime.api.memory_set_data_handle)(self.object.handle(), buffer.cast_mut().cast())
            };
            self.attached = buffer;
        }
    }

    fn argument(&self, role: c_int) -> Argument {
        Argument {
            role,
            memory: self.object.handle(),
        }
    }
}

impl Runtime {
    pub(super) fn stream(&self) -> Result<Object, Declined> {
        // SAFETY: the engine is live, and the destructor is that of a stream.
        unsafe {
            Object::new("stream", self.api.stream_destroy, |stream| {
                (self.api.stream_create)(stream, self.engine.handle(), api::STREAM_IN_ORDER)
            })
        }
    }

    /// Memory with no buffer yet.
    fn memory(&self, tensor: &Descriptor) -> Result<Memory, Declined> {
        let descriptor = self.descriptor(tensor)?;
        // SAFETY: the descriptor is live, and null is `DNNL_MEMORY_NONE`.
        let object = unsafe { self.memory_at(descriptor.handle(), ptr::null_mut()) }?;
        Ok(Memory {
            object,
            descriptor,
            attached: ptr::null(),
        })
    }

    /// # Safety
    /// `layout` must be a live memory descriptor, and `buffer` must hold its tensor whenever the
    /// memory is used, or be one of oneDNN's special values.
    pub(super) unsafe fn memory_at(
        &self,
        layout: Handle,
        buffer: Handle,
    ) -> Result<Object, Declined> {
        // SAFETY: the engine is live, the caller vouches for the rest, and the destructor matches.
        unsafe {
            Object::new("tensor", self.api.memory_destroy, |memory| {
                (self.api.memory_create)(memory, layout, self.engine.handle(), buffer)
            })
        }
    }

    pub(super) fn descriptor(&self, tensor: &Descriptor) -> Result<Object, Declined> {
        let dtype = tensor.dtype();
        let dtype = api::data_type(dtype.name())
            .ok_or_else(|| Declined(format!("oneDNN has no type {dtype}")))?;
        let (rank, dims) = (tensor.rank() as c_int, to_dims(tensor.dims()));
        let destroy = self.api.memory_desc_destroy;
        if tensor.blocks().is_empty() {
            let (create, strides) = (self.api.memory_desc_create_with_strides, tensor.strides());
            // SAFETY: the arrays live through the call, and the destructor matches.
            return unsafe {
                Object::new("layout", destroy, |out| {
                    create(out, rank, &dims, dtype, &to_dims(strides))
                })
            };
        }
        if tensor.blocks().len() > dims.len() {
            return Err(Declined(format!(
                "oneDNN takes at most {} blocks",
                dims.len()
            )));
        }
        let create = (self.api.memory_desc_create_with_string_tag)
            .ok_or_else(|| Declined("this build of oneDNN does not read letter tags".into()))?;
        let tag = c_string(&tensor.tag());
        // SAFETY: the dims and the tag live through the call, and the destructor matches.
        unsafe {
            Object::new("layout", destroy, |out| {
                create(out, rank, &dims, dtype, tag.as_ptr())
            })
        }
    }

    /// What to call, and oneDNN's name for it.
    fn action(
        &self,
        op: Op,
        src: &Memory,
        dst: &Memory,
        attributes: &Object,
    ) -> Result<(Action, String), Declined> {
        let (api, engine, attributes) = (&self.api, self.engine.handle(), attributes.handle());
        let (src, dst) = (src.descriptor.handle(), dst.descriptor.handle());
        let destroy = api.primitive_desc_destroy;
        // SAFETY: the engine, descriptors and attributes are live, and each call
        // makes a primitive descriptor.
        let description = unsafe {
            match op {
                Op::Conv | Op::Depthwise | Op::Pool => unreachable!("it has a window"),
                Op::ZeroPad => {
                    let missing = || Declined("this build of oneDNN hides its zero-pad".into());
                    let zero_pad = api.impl_zero_pad.ok_or_else(missing)?;
                    return Ok((Action::ZeroPad(zero_pad), "zero_pad".into()));
                }
                Op::Copy | Op::Reorder | Op::Convert => Object::new("reorder", destroy, |out| {
                    (api.reorder_primitive_desc_create)(out, src, engine, dst, engine, attributes)
                }),
                // With mean 0 and variance 1, only the scale and the shift remain.
                Op::Bias => Object::new("batch normalization", destroy, |out| {
                    let (kind, flags) = (api::FORWARD_INFERENCE, api::GLOBAL_STATS_SCALE_AND_SHIFT);
                    let create = api.batch_normalization_forward_primitive_desc_create;
                    create(out, engine, kind, src, dst, EPSILON, flags, attributes)
                }),
                Op::Mean => Object::new("reduction", destroy, |out| {
                    let create = api.reduction_primitive_desc_create;
                    create(
                        out,
                        engine,
                        api::REDUCTION_MEAN,
                        src,
                        dst,
                        0.0,
                        0.0,
                        attributes,
                    )
                }),
            }
        }?;
        self.execution(&description)
    }

    fn execution(&self, description: &Object) -> Result<(Action, String), Declined> {
        let action = Action::Execute(self.primitive(description)?);
        Ok((action, self.implementation(description)))
    }

    pub(super) fn primitive(&self, description: &Object) -> Result<Object, Declined> {
        // SAFETY: the description is live, and the destructor is that of a primitive.
        unsafe {
            Object::new("primitive", self.api.primitive_destroy, |out| {
                (self.api.primitive_create)(out, description.handle())
            })
        }
    }

    fn implementation(&self, description: &Object) -> String {
        let (query, mut name) = (self.api.primitive_desc_query, ptr::null::<c_char>());
        // SAFETY: this query stores a pointer to a C string that lives as long as the description.
        unsafe {
            match query(
                description.handle(),
                api::QUERY_IMPLEMENTATION,
                0,
                (&raw mut name).cast(),
            ) {
                0 => CStr::from_ptr(name).to_string_lossy().into_owned(),
                _ => String::new(),
            }
        }
    }
}

pub(super) fn to_dims(values: &[usize]) -> Dims {
    std::array::from_fn(|dim| values.get(dim).map_or(0, |&value| value as i64))
}
