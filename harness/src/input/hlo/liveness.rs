//! When each buffer of the entry computation is live, by XLA's rules. A step is an instruction.

use std::sync::Arc;

use layoutbench_layouts::logical::{
    BufferId, BufferValue, CompactSet, HashedSet, LogicalBuffer, Shape,
};

use super::ParseError;
use super::parse::{Instruction, Module};

/// The most buffers that one output may point to.
const MAX_CHOICES: usize = 64;

/// The buffers of a module's entry computation.
#[derive(Debug)]
pub(crate) struct Memory {
    /// The instructions' names.
    pub(crate) steps: Vec<Arc<str>>,
    /// In the order of their ids.
    pub(crate) lives: Vec<LiveRange>,
    /// `None` if some array's size has no bound.
    pub(crate) peak: Option<Peak>,
    /// What the figures leave out, for this module.
    pub(crate) not_modelled: Vec<&'static str>,
}

/// Both ends are included. A buffer that outlives the computation ends at the number of steps.
#[derive(Debug)]
pub(crate) struct LiveRange {
    pub(crate) buffer: LogicalBuffer,
    pub(crate) start: usize,
    pub(crate) end: usize,
}

/// The first step at which the live arrays take the most bytes.
#[derive(Debug)]
pub(crate) struct Peak {
    pub(crate) step: usize,
    pub(crate) bytes: u64,
    pub(crate) live: HashedSet,
}

impl Memory {
    pub(crate) fn padding_bytes(&self) -> u64 {
        self.lives.iter().map(LiveRange::padding_bytes).sum()
    }
}

impl LiveRange {
    /// A tuple's elements are buffers of their own, so they are not repeated here.
    pub(crate) fn shape_text(&self) -> String {
        match self.buffer.shape() {
            Shape::Tuple(elements) => format!("tuple of {}", elements.len()),
            shape => shape.to_string(),
        }
    }

    /// Tuple tables and tokens do not count.
    pub(crate) fn array_bytes(&self) -> Option<u64> {
        let array = self.buffer.shape().as_array();
        array.map_or(Some(0), |array| Some(array.byte_size()? as u64))
    }

    pub(crate) fn padding_bytes(&self) -> u64 {
        let array = self.buffer.shape().as_array();
        array.and_then(|array| array.padding_bytes()).unwrap_or(0) as u64
    }
}

pub(super) fn analyse(module: &Module) -> Result<Memory, ParseError> {
    let entry = &module.computations[module.entry];
    let end = entry.instructions.len();
    let mut flow = Flow::default();
    for (step, instruction) in entry.instructions.iter().enumerate() {
        flow.steps.push(instruction.name.into());
        let first = flow.lives.len();
        let output = flow.output(instruction, step)?;
        flow.outputs.push(output);
        flow.nodes[output].all_needed_at = step;
        for &operand in &instruction.operands {
            let node = &mut flow.nodes[flow.outputs[operand]];
            match instruction.opcode {
                "get-tuple-element" => node.needed_at = step,
                _ => node.all_needed_at = step,
            }
        }
        for life in flow.lives[first..]
            .iter_mut()
            .filter(|_| instruction.opcode == "parameter")
        {
            let key = instruction
                .number
                .map(|n| (n, life.buffer.index().to_vec()));
            life.start = 0;
            if !key.is_some_and(|key| module.donated.contains(&key)) {
                life.end = end;
            }
        }
    }
    flow.nodes[flow.outputs[entry.root]].all_needed_at = end;
    flow.extend_ranges();

    let sizes = flow
        .lives
        .iter()
        .map(|life| life.array_bytes().unwrap_or(0));
    if sizes.map(u128::from).sum::<u128>() > u64::MAX.into() {
        return Err(entry.instructions[entry.root].error("the buffers' total size overflows"));
    }
    Ok(Memory {
        peak: peak(&flow.lives, end),
        not_modelled: not_modelled(module, &flow.lives),
        steps: flow.steps,
        lives: flow.lives,
    })
}

/// What every instruction's output points to. Outputs share nodes, so that picking an element
/// from a large tuple costs the same as from a small one.
#[derive(Default)]
struct Flow {
    steps: Vec<Arc<str>>,
    lives: Vec<LiveRange>,
    /// Each after its elements.
    nodes: Vec<Node>,
    outputs: Vec<usize>,
}

#[derive(Default)]
struct Node {
    buffers: CompactSet,
    elements: Vec<usize>,
    /// The last step that needs this node's own buffers.
    needed_at: usize,
    /// The last step that needs everything under it too.
    all_needed_at: usize,
}

impl Flow {
    fn output(&mut self, instruction: &Instruction, step: usize) -> Result<usize, ParseError> {
        let operands: Vec<_> = instruction
            .operands
            .iter()
            .map(|&i| self.outputs[i])
            .collect();
        let shape = &instruction.shape;
        let element = |flow: &Self, tuple: usize, index: Option<usize>| {
            let element = index.and_then(|index| flow.nodes[tuple].elements.get(index));
            element
                .copied()
                .ok_or_else(|| instruction.error("its operand has no such element"))
        };
        let elements = match (instruction.opcode, &operands[..]) {
            // A loop works in place on its state.
            ("bitcast" | "opt-barrier" | "add-dependency" | "domain" | "while", &[first, ..]) => {
                return Ok(first);
            }
            ("get-tuple-element", &[tuple]) => return element(self, tuple, instruction.number),
            ("copy-done", &[started]) => return element(self, started, Some(0)),
            ("tuple", _) => operands,
            ("copy", &[tuple]) if self.nodes[tuple].elements.len() == shape.elements().len() => {
                self.nodes[tuple].elements.clone()
            }
            ("copy-start", &[source]) if shape.elements().len() == 3 => {
                let mut new = |index| self.define_all(shape, step, &mut vec![index]);
                vec![new(0), source, new(2)]
            }
            ("tuple-select" | "select", &[_, a, b]) if shape.as_array().is_none() => self
                .either_elements(shape, a, b)
                .map_err(|cause| instruction.error(cause))?,
            _ => return Ok(self.define_all(shape, step, &mut Vec::new())),
        };
        Ok(self.define(shape, step, &[], elements))
    }

    /// Defines the buffer at `index` and all those under it.
    fn define_all(&mut self, result: &Shape, step: usize, index: &mut Vec<usize>) -> usize {
        let count = result.at(index).map_or(0, |shape| shape.elements().len());
        let mut elements = Vec::with_capacity(count);
        for element in 0..count {
            index.push(element);
            elements.push(self.define_all(result, step, index));
            index.pop();
        }
        self.define(result, step, index, elements)
    }

    fn define(
        &mut self,
        result: &Shape,
        step: usize,
        index: &[usize],
        elements: Vec<usize>,
    ) -> usize {
        let id = BufferId(self.lives.len());
        let buffer = LogicalBuffer::new(id, self.steps[step].clone(), result, index)
            .expect("the index was found in the shape");
        let buffers = [&buffer].into_iter().collect();
        self.lives.push(LiveRange {
            buffer,
            start: step,
            end: step,
        });
        self.add(buffers, elements)
    }

    fn add(&mut self, buffers: CompactSet, elements: Vec<usize>) -> usize {
        self.nodes.push(Node {
            buffers,
            elements,
            ..Node::default()
        });
        self.nodes.len() - 1
    }

    /// Nodes that point to whatever the elements of either tuple do.
    fn either_elements(&mut self, shape: &Shape, a: usize, b: usize) -> Result<Vec<usize>, String> {
        let mut merged = Vec::new();
        for (i, shape) in shape.elements().iter().enumerate() {
            let pair = self.nodes[a]
                .elements
                .get(i)
                .zip(self.nodes[b].elements.get(i));
            let (&a, &b) = pair.ok_or("its operands do not have its shape")?;
            let mut buffers = self.nodes[a].buffers.clone();
            for id in self.nodes[b].buffers.iter() {
                buffers.insert(id);
            }
            if buffers.len() > MAX_CHOICES {
                return Err(format!(
                    "it chooses among more than {MAX_CHOICES} buffers, the limit"
                ));
            }
            let elements = self.either_elements(shape, a, b)?;
            merged.push(self.add(buffers, elements));
        }
        Ok(merged)
    }

    fn extend_ranges(&mut self) {
        while let Some(node) = self.nodes.pop() {
            for &element in &node.elements {
                let inner = &mut self.nodes[element].all_needed_at;
                *inner = node.all_needed_at.max(*inner);
            }
            for BufferId(id) in node.buffers.iter() {
                let end = &mut self.lives[id].end;
                *end = node.needed_at.max(node.all_needed_at).max(*end);
            }
        }
    }
}

fn peak(lives: &[LiveRange], end: usize) -> Option<Peak> {
    let (mut allocated, mut freed) = (vec![0; end + 1], vec![0; end + 1]);
    for life in lives {
        allocated[life.start] += life.array_bytes()?;
        freed[life.end] += life.array_bytes()?;
    }
    let (mut step, mut bytes, mut now) = (0, 0, 0);
    for at in 0..=end {
        now += allocated[at];
        if now > bytes {
            (step, bytes) = (at, now);
        }
        now -= freed[at];
    }
    let live = lives
        .iter()
        .filter(|life| (life.start..=life.end).contains(&step));
    let live = live.map(|life| &life.buffer).collect();
    Some(Peak { step, bytes, live })
}

fn not_modelled(module: &Module, lives: &[LiveRange]) -> Vec<&'static str> {
    let entry = &module.computations[module.entry].instructions;
    let has = |opcode: &str| {
        entry
            .iter()
            .any(|instruction| instruction.opcode.ends_with(opcode))
    };
    let mut arrays = lives
        .iter()
        .filter_map(|life| life.buffer.shape().as_array());
    let calls = entry.iter().any(|instruction| instruction.opcode == "call");
    let remarks = [
        (
            !module.is_scheduled,
            "a schedule: the module has none, so the order of its text stands in",
        ),
        (
            has("while"),
            "the bodies of loops: a loop is one step, in place on its state",
        ),
        (
            calls || has("conditional"),
            "the insides of calls and conditionals: each is one step",
        ),
        (
            has("-start"),
            "memory held between the start and the end of asynchronous work",
        ),
        (
            arrays.any(|array| array.memory_space() != 0),
            "memory spaces: all are added together",
        ),
        (
            true,
            "results written over an operand, scratch memory, alignment and fragmentation",
        ),
    ];
    let remarks = remarks.into_iter();
    remarks
        .filter_map(|(applies, text)| applies.then_some(text))
        .collect()
}
