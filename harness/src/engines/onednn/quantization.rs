//! A conversion's scale and shift as oneDNN's scales and zero points.

#![allow(unsafe_code)]

use std::ffi::c_int;

use layoutbench_layouts::DType;

use super::Runtime;
use super::api::{self, Dims, Object};
use crate::cases::Case;
use crate::engines::terms::ZeroPoints;
use crate::engines::{Declined, Terms};

/// Values of 4 bytes that a primitive is given with every call.
pub(super) struct Input {
    pub role: c_int,
    pub dtype: DType,
    pub bits: Vec<u32>,
}

impl Input {
    pub fn floats(role: c_int, values: &[f32]) -> Self {
        let bits = values.iter().map(|value| value.to_bits()).collect();
        Self {
            role,
            dtype: DType::F32,
            bits,
        }
    }

    fn integers(role: c_int, values: &[i32]) -> Self {
        let bits = values.iter().map(|&value| value as u32).collect();
        Self {
            role,
            dtype: DType::S32,
            bits,
        }
    }
}

/// A shape in oneDNN's terms.
#[derive(Debug, PartialEq)]
struct Mask {
    /// A bit for each dim along which the values differ.
    bits: c_int,
    /// How many consecutive indices share a value, along each of the last two dims.
    groups: Option<[usize; 2]>,
}

impl Mask {
    fn new(shape: &[usize], dims: &[usize]) -> Result<Self, Declined> {
        let varies = (0..dims.len()).filter(|&dim| shape[dim] > 1);
        let bits = varies.clone().fold(0, |bits, dim| bits | 1 << dim);
        let Some(first) = varies.clone().find(|&dim| shape[dim] < dims[dim]) else {
            return Ok(Self { bits, groups: None });
        };
        match dims.len().checked_sub(2).filter(|&row| row <= first) {
            Some(row) => Ok(Self {
                bits: bits | 3 << row,
                groups: Some([row, row + 1].map(|dim| dims[dim] / shape[dim])),
            }),
            None => Err(Declined(
                "oneDNN has groups along the last two dims only".into(),
            )),
        }
    }
}

impl Runtime {
    /// The attributes of a reorder, and the inputs that they call for.
    pub(super) fn quantization(
        &self,
        case: &Case,
        terms: &Terms,
    ) -> Result<(Object, Vec<Input>), Declined> {
        let (api, dims) = (&self.api, case.dst.dims());
        // SAFETY: the destructor is that of attributes.
        let attributes = unsafe {
            Object::new("attribute", api.primitive_attr_destroy, |out| {
                (api.primitive_attr_create)(out)
            })
        }?;
        let mut inputs = Vec::new();
        let mut add = |input: Input, side, shape: Vec<usize>| {
            let (set_mask, set_groups) = match input.dtype {
                DType::F32 => (
                    api.primitive_attr_set_scales_mask,
                    api.primitive_attr_set_scales,
                ),
                _ => (
                    api.primitive_attr_set_zero_points_mask,
                    api.primitive_attr_set_zero_points,
                ),
            };
            let (Mask { bits, groups }, handle) = (Mask::new(&shape, dims)?, attributes.handle());
            // SAFETY: the attributes are live, and the groups live through the call.
            let status = unsafe {
                match (groups, set_groups.zip(api::data_type(input.dtype.name()))) {
                    (None, _) => set_mask(handle, side, bits),
                    (Some(groups), Some((set, dtype))) => {
                        let groups: Dims =
                            std::array::from_fn(|dim| *groups.get(dim).unwrap_or(&0) as i64);
                        set(handle, side, bits, 2, &groups, dtype)
                    }
                    (Some(_), None) => return Err(Declined("this oneDNN has no groups".into())),
                }
            };
            inputs.push(Input {
                role: input.role | side,
                ..input
            });
            match status {
                0 => Ok(()),
                _ => Err(Declined(
                    "oneDNN refuses the shape of the scale or shift".into(),
                )),
            }
        };
        if let Some(shape) = case.conversion.scale_dims(dims.len()) {
            add(
                Input::floats(api::ARG_SCALES, &terms.scale),
                api::ARG_SRC,
                shape,
            )?;
        }
        if let Some(shape) = case.conversion.shift_dims(dims.len()) {
            let (side, points) = match &terms.zero_points {
                Some(ZeroPoints::Source(points)) => (api::ARG_SRC, points),
                Some(ZeroPoints::Destination(points)) if points.len() == 1 => {
                    (api::ARG_DST, points)
                }
                _ => {
                    return Err(Declined(
                        "no zero point of oneDNN's gives this shift exactly".into(),
                    ));
                }
            };
            add(Input::integers(api::ARG_ZERO_POINTS, points), side, shape)?;
        }
        Ok((attributes, inputs))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shapes_become_masks_and_groups() {
        let mask = |shape: [usize; 3]| {
            Mask::new(&shape, &[4, 6, 64])
                .map(|mask| (mask.bits, mask.groups))
                .ok()
        };
        assert_eq!(mask([1, 1, 1]), Some((0, None)));
        assert_eq!(mask([4, 1, 64]), Some((0b101, None)));
        assert_eq!(mask([1, 6, 2]), Some((0b110, Some([1, 32]))));
        assert_eq!(mask([4, 1, 2]), Some((0b111, Some([6, 32]))));
        assert_eq!(mask([2, 1, 1]), None);
    }
}
