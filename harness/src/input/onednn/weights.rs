//! Which reorders pack weights: those whose destination is what some layer reads as its weights.

use std::collections::{HashMap, HashSet};

use layoutbench_layouts::{DType, Descriptor, parse_dims};

use super::line::Call;
use super::moves::Memory;
use crate::cases::{Case, Op};

/// Forms past this many are not matched; no model has so many.
const MAX_FORMS: usize = 20_000;

#[derive(Default)]
pub(super) struct Weights {
    forms: HashSet<Form>,
    /// In training the weights change with every step, so they must be packed again.
    is_training: bool,
}

/// Dims and letter tag. The type is left out, as early logs do.
type Form = (Vec<usize>, String);

impl Weights {
    pub(super) fn add_layer(&mut self, call: &Call) {
        self.is_training |= call.propagation.starts_with("backward");
        if self.forms.len() < MAX_FORMS {
            self.forms.extend(form(call));
        }
    }

    /// Whether `case` packs weights that stay the same from pass to pass.
    pub(super) fn are_packed_by(&self, case: &Case) -> bool {
        let packed = (case.dst.dims().to_vec(), case.dst.tag());
        !self.is_training && case.op != Op::ZeroPad && self.forms.contains(&packed)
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
