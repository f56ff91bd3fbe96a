//! Which reorders pack weights: those whose destination is what some layer reads as its weights.

use std::collections::HashMap;

use layoutbench_layouts::{DType, Descriptor, parse_dims};

use super::line::Call;
use super::moves::Memory;
use crate::cases::Op;
use crate::input::Entry;

/// Layers past this many distinct ones are not matched; no model has so many.
const MAX_LAYERS: usize = 20_000;

#[derive(Default)]
pub(super) struct Weights {
    ids: HashMap<(Form, String), usize>,
    calls: Vec<u64>,
    /// In training the weights change with every step, so they must be packed again.
    is_training: bool,
}

/// Dims and letter tag. The type is left out, as early logs do.
type Form = (Vec<usize>, String);

impl Weights {
    /// The number of the layer that makes this call, if the form of its weights can be told.
    pub(super) fn layer(&mut self, call: &Call) -> Option<usize> {
        self.is_training |= call.propagation.starts_with("backward");
        let key = (form(call)?, format!("{:.200}", call.problem));
        if self.calls.len() == MAX_LAYERS {
            return self.ids.get(&key).copied();
        }
        Some(*self.ids.entry(key).or_insert_with(|| {
            self.calls.push(0);
            self.calls.len() - 1
        }))
    }

    pub(super) fn count_call(&mut self, layer: Option<usize>) {
        if let Some(layer) = layer {
            self.calls[layer] += 1;
        }
    }

    /// Marks the entries that pack weights, and returns the number of passes.
    pub(super) fn mark(&self, entries: &mut [Entry]) -> Option<u64> {
        let passes = self
            .calls
            .iter()
            .copied()
            .min()
            .filter(|&calls| calls > 0)?;
        let mut tensors: HashMap<&Form, u64> = HashMap::new();
        for ((form, _), &layer) in self.ids.iter().filter(|_| !self.is_training) {
            *tensors.entry(form).or_default() += self.calls[layer].div_ceil(passes);
        }
        for entry in entries.iter_mut().filter(|e| e.case.op == Op::Reorder) {
            let packed = (entry.case.dst.dims().to_vec(), entry.case.dst.tag());
            entry.weight_tensors = tensors.get(&packed).copied();
        }
        Some(passes)
    }
}

fn form(call: &Call) -> Option<Form> {
    let mut memories = call.memories.split_whitespace().filter_map(Memory::parse);
    let tag = memories.find(|m| matches!(m.role, "wei" | "fwei"))?.tag;
    let dims = match call.primitive {
        // A batch of matrices is as likely to be activations.
        "matmul" => parse_dims(call.problem.split(':').nth(1)?)
            .ok()
            .filter(|d| d.len() == 2)?,
        _ => weight_dims(
            call,
            tag.chars().take_while(char::is_ascii_alphabetic).count(),
        )?,
    };
    let tag = Descriptor::new(DType::U8, &dims, tag).ok()?.tag();
    Some((dims, tag))
}

/// From a problem such as `mb4_g2ic64oc128_ih56oh56kh3sh1dh0ph1_iw56ow56kw3sw1dw0pw1`.
fn weight_dims(call: &Call, rank: usize) -> Option<Vec<usize>> {
    let names = call.problem.split(|c: char| !c.is_ascii_alphabetic());
    let values = call.problem.split(|c: char| !c.is_ascii_digit());
    let values = values.filter_map(|value| value.parse::<usize>().ok());
    let sizes: HashMap<_, _> = names.filter(|name| !name.is_empty()).zip(values).collect();
    let (&outputs, &inputs) = (sizes.get("oc")?, sizes.get("ic")?);
    let mut dims = match sizes.get("g") {
        Some(&g) => vec![g, outputs.checked_div(g)?, inputs.checked_div(g)?],
        None => vec![outputs, inputs],
    };
    let spatial = match call.primitive {
        "inner_product" => ["id", "ih", "iw"],
        _ => ["kd", "kh", "kw"],
    };
    let mut extents: Vec<_> = spatial.iter().filter_map(|name| sizes.get(name)).collect();
    // Early versions log a height of 1 for a convolution that has none.
    dims.extend(
        extents.drain(
            (dims.len() + extents.len())
                .checked_sub(rank)?
                .min(extents.len())..,
        ),
    );
    Some(dims)
}
