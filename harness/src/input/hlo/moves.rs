//! Finds the instructions that only move data, and how often each runs.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::parse::{Computation, Instruction, Module};
use super::{ParseError, chain};
use crate::cases::{Case, Op};
use crate::input::plain;
use crate::input::tally::{Skipped, Tally};

#[derive(Default)]
pub(super) struct Found {
    pub(super) tally: Tally,
    pub(super) skipped: Skipped,
    pub(super) warnings: BTreeSet<&'static str>,
}

/// A case and whether it changes memory space, or the reason that there is none.
type Verdict = Result<(Case, bool), String>;

pub(super) fn find(module: &Module) -> Result<Found, ParseError> {
    // For each computation, what it is as a fusion; `None` if it holds no copy or transpose.
    let mut as_fusion: Vec<Option<Verdict>> = Vec::new();
    for computation in &module.computations {
        let has_move = |instruction: &Instruction| {
            is_move(instruction) || fused(instruction).is_some_and(|id| as_fusion[id].is_some())
        };
        let has_moves = computation.instructions.iter().any(has_move);
        as_fusion.push(has_moves.then(|| verdict(fused_steps(computation))));
    }

    let mut found = Found::default();
    for (computation, runs) in module.computations.iter().zip(runs(module)) {
        let Runs::Called(calls) = runs else { continue };
        for instruction in &computation.instructions {
            let verdict = match fused(instruction) {
                Some(id) => as_fusion[id].clone(),
                None => is_move(instruction).then(|| verdict(bare_steps(computation, instruction))),
            };
            match verdict {
                Some(Ok((case, changes_space))) => {
                    if changes_space {
                        found.warnings.insert(CHANGES_SPACE);
                    }
                    if !module.is_scheduled {
                        found.warnings.insert(NOT_COMPILED);
                    }
                    let added = found.tally.add(case, instruction.line, calls);
                    added.map_err(|error| instruction.error(error))?;
                }
                Some(Err(reason)) => found.skipped.add(instruction.line, &reason),
                None => {}
            }
        }
    }
    Ok(found)
}

const CHANGES_SPACE: &str =
    "some copies also change memory space; their cases are the change of layout alone";
const NOT_COMPILED: &str = "the module is not scheduled, so its layouts are not final and XLA \
    may add or remove copies; the compiled module has the real ones";

fn is_move(instruction: &Instruction) -> bool {
    matches!(instruction.opcode, "copy" | "transpose" | "copy-start")
}

fn fused(instruction: &Instruction) -> Option<usize> {
    let &(_, callee) = instruction.callees.first()?;
    (instruction.opcode == "fusion").then_some(callee)
}

#[derive(Clone, Copy)]
enum Runs {
    /// Only as a fusion, or not at all.
    Never,
    /// This many times, if the module says.
    Called(Option<u64>),
}

fn runs(module: &Module) -> Vec<Runs> {
    let mut runs = vec![Runs::Never; module.computations.len()];
    runs[module.entry] = Runs::Called(Some(1));
    for (id, computation) in module.computations.iter().enumerate().rev() {
        let Runs::Called(outer) = runs[id] else {
            continue;
        };
        for caller in computation
            .instructions
            .iter()
            .filter(|i| i.opcode != "fusion")
        {
            for &(role, callee) in &caller.callees {
                let each = match (caller.opcode, role) {
                    ("call" | "async-start", _) => Some(1),
                    ("while", "body") => caller.trip_count,
                    ("while", _) => caller.trip_count.and_then(|trips| trips.checked_add(1)),
                    _ => None,
                };
                let before = match runs[callee] {
                    Runs::Never => Some(0),
                    Runs::Called(calls) => calls,
                };
                let total = || outer?.checked_mul(each?)?.checked_add(before?);
                runs[callee] = Runs::Called(total());
            }
        }
    }
    runs
}

/// A source, and the instructions that are applied to it in turn.
type Steps<'a> = Vec<&'a Instruction<'a>>;

fn bare_steps<'a>(computation: &'a Computation, last: &'a Instruction) -> Result<Steps<'a>> {
    let &operand = last.operands.first().context("it has no operand")?;
    Ok(vec![&computation.instructions[operand], last])
}

fn fused_steps<'a>(fusion: &'a Computation) -> Result<Steps<'a>> {
    let is_plain = |opcode| {
        matches!(
            opcode,
            "parameter" | "bitcast" | "reshape" | "copy" | "transpose"
        )
    };
    let opcodes = fusion
        .instructions
        .iter()
        .map(|instruction| instruction.opcode);
    let others: BTreeSet<_> = opcodes.filter(|&opcode| !is_plain(opcode)).collect();
    if others.contains("convert") {
        bail!("fused with a type conversion");
    }
    let others: Vec<_> = others.into_iter().take(6).collect();
    ensure!(
        others.is_empty(),
        "fused with other work: {}",
        others.join(", ")
    );
    let operand = |step: &&Instruction| Some(&fusion.instructions[*step.operands.first()?]);
    let root = &fusion.instructions[fusion.root];
    let mut steps: Steps = std::iter::successors(Some(root), operand).collect();
    steps.reverse();
    ensure!(
        steps[1..].iter().any(|step| is_move(step)),
        "the fusion does not use its copy or transpose"
    );
    Ok(steps)
}

fn verdict(steps: Result<Steps>) -> Verdict {
    steps
        .and_then(|steps| case(&steps))
        .map_err(|reason| reason.to_string())
}

fn case(steps: &[&Instruction]) -> Result<(Case, bool)> {
    let mut chain = Vec::new();
    for (position, step) in steps.iter().enumerate() {
        // An asynchronous copy's result is the first element of its tuple.
        let is_async = position > 0 && step.opcode == "copy-start";
        let shape = step.shape.at(if is_async { &[0] } else { &[] });
        let array = shape.and_then(|shape| shape.as_array());
        chain.push(chain::Step {
            opcode: step.opcode,
            permutation: &step.dimensions,
            result: array.context("a copy of a tuple, which moves only its table")?,
        });
    }
    let chain = chain::trimmed(&chain);
    let (first, last) = (chain[0].result, chain[chain.len() - 1].result);
    ensure!(!first.dims().is_empty(), "a scalar, which has no layout");
    if chain.iter().skip(1).all(|step| step.opcode != "bitcast") {
        plain::same_type(first.element_type(), last.element_type())?;
    }
    let case = chain::case(chain)?;
    let (from, to) = (first.memory_space(), last.memory_space());
    ensure!(
        from == to || case.op != Op::Copy,
        "a transfer from memory space {from} to {to}, with no change of layout"
    );
    Ok((case, from != to))
}
