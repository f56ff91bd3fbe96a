//! Modules from before layout assignment, whose inner layouts mean nothing: XLA gives a transpose
//! the layout that makes it free, and chooses the real ones later.

use layoutbench_layouts::logical::Shape;

use super::parse::{Computation, Instruction, Module};

pub(super) fn is_uncompiled(module: &Module) -> bool {
    let instructions = || {
        let computations = module.computations.iter();
        computations.flat_map(|computation| {
            computation
                .instructions
                .iter()
                .map(move |i| (computation, i))
        })
    };
    let is_from_compiler = |opcode| matches!(opcode, "copy" | "copy-start" | "bitcast" | "fusion");
    !module.is_scheduled
        && !instructions().any(|(_, instruction)| is_from_compiler(instruction.opcode))
        && (module.signature.is_some() || instructions().any(|(c, i)| is_free_transpose(c, i)))
}

/// A compiler would have made a bitcast of it.
fn is_free_transpose(computation: &Computation, transpose: &Instruction) -> bool {
    let orders = || {
        let operand = &computation.instructions[*transpose.operands.first()?];
        let result = transpose.shape.as_array()?.minor_to_major().iter();
        let moved: Option<Vec<_>> = result
            .map(|&dim| transpose.dimensions.get(dim).copied())
            .collect();
        Some(moved? == operand.shape.as_array()?.minor_to_major())
    };
    transpose.opcode == "transpose" && orders() == Some(true)
}

/// Makes every array row-major, but for the parameters and results that the header lays out.
pub(super) fn reset_layouts(module: &mut Module) {
    let given = given_layouts(module);
    for (id, computation) in module.computations.iter_mut().enumerate() {
        let is_given =
            |instruction: &Instruction| id == module.entry && instruction.opcode == "parameter";
        for instruction in computation.instructions.iter_mut().filter(|i| !is_given(i)) {
            let Some(array) = instruction.shape.as_array() else {
                continue;
            };
            let text = array.to_string();
            // Packed elements stay packed.
            if let Some((bare, _)) = text.split_once('{').filter(|_| !text.contains("E("))
                && let Ok((shape, _)) = Shape::parse_prefix(bare)
            {
                instruction.shape = shape;
            }
        }
    }
    for (id, shape) in given {
        module.computations[module.entry].instructions[id].shape = shape;
    }
}

/// The entry's instructions to which the header gives another layout than their own. Where the
/// two agree, the header may only repeat a layout that means nothing, as JAX's does.
fn given_layouts(module: &Module) -> Vec<(usize, Shape)> {
    let Some([parameters, result]) = &module.signature else {
        return Vec::new();
    };
    let entry = &module.computations[module.entry];
    let root = &entry.instructions[entry.root];
    let mut given: Vec<_> = match root.opcode {
        "tuple" => root
            .operands
            .iter()
            .copied()
            .zip(result.elements())
            .collect(),
        _ => vec![(entry.root, result)],
    };
    let all = entry.instructions.iter().enumerate();
    let all = all.filter(|(_, instruction)| instruction.opcode == "parameter");
    given.extend(all.filter_map(|(id, i)| Some((id, parameters.elements().get(i.number?)?))));
    given.retain(|&(id, shape)| {
        let arrays = entry.instructions[id]
            .shape
            .as_array()
            .zip(shape.as_array());
        arrays.is_some_and(|(own, given)| own.dims() == given.dims() && own != given)
    });
    given
        .into_iter()
        .map(|(id, shape)| (id, shape.clone()))
        .collect()
}
