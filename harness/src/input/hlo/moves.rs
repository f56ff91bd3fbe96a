//! Finds the instructions that only move data, and how often each runs.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::parse::{Computation, Instruction, Module, UNKNOWN};
use super::{ParseError, chain};
use crate::cases::Op;
use crate::input::skipped::Skipped;
use crate::input::tally::{Move, Tally};

/// The steps that a fusion's chains may have in all, for each of its instructions and operands.
/// Concatenations of concatenations multiply them.
const MAX_STEPS_EACH: usize = 16;

#[derive(Default)]
pub(super) struct Found {
    pub(super) tally: Tally,
    pub(super) skipped: Skipped,
    pub(super) warnings: BTreeSet<&'static str>,
}

/// A move and whether it changes memory space, or the reason that there is none.
type Reading = Result<(Move, bool), String>;

/// What an instruction does with its operands' elements.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Nothing,
    Moves,
    /// It only moves them, but for this reason is no case.
    MovesOtherwise(&'static str),
    Computes,
}

fn effect(opcode: &str) -> Effect {
    match opcode {
        "parameter" | "constant" | "bitcast" | "tuple" | "get-tuple-element" => Effect::Nothing,
        "copy" | "copy-start" | "transpose" | "reshape" | "convert" | "reverse" | "slice"
        | "pad" | "concatenate" => Effect::Moves,
        _ => Effect::MovesOtherwise(match opcode.trim_end_matches("-start") {
            "broadcast" => "it repeats its operand",
            "dynamic-slice" | "dynamic-update-slice" | "dynamic-reshape" | "gather" | "scatter" => {
                "it moves elements to or from places known only at run time"
            }
            "bitcast-convert" => "it reads the same bits as another type",
            "slice"
            | "all-gather"
            | "all-to-all"
            | "ragged-all-to-all"
            | "collective-permute"
            | "collective-broadcast"
            | "send"
            | "recv"
            | "infeed"
            | "outfeed" => "a transfer between devices or memories",
            _ => return Effect::Computes,
        }),
    }
}

pub(super) fn find(module: &Module, is_uncompiled: bool) -> Result<Found, ParseError> {
    let mut as_fusion: Vec<Vec<Reading>> = Vec::new();
    for computation in &module.computations {
        as_fusion.push(read_fusion(computation, &as_fusion));
    }

    let (mut found, roots) = (Found::default(), &module.roots);
    found
        .warnings
        .extend(module.is_partial().then_some(PARTIAL));
    for (id, (computation, runs)) in module.computations.iter().zip(runs(module)).enumerate() {
        let Runs::Called(calls) = runs else { continue };
        let is_lone_fusion =
            computation.is_fused && module.is_partial() && roots.binary_search(&id).is_ok();
        for (position, instruction) in computation.instructions.iter().enumerate() {
            let readings = match (instruction.opcode, instruction.callees.first()) {
                // The fusion that calls it is missing, so its root stands for that.
                _ if is_lone_fusion => match position == computation.root {
                    true => &as_fusion[id],
                    false => continue,
                },
                ("fusion", Some(&(_, callee))) => &as_fusion[callee],
                ("fusion", None) => &vec![Err("a fusion whose body is not in the text".to_owned())],
                _ => &read_bare(computation, instruction, is_uncompiled),
            };
            let mut reasons = BTreeSet::new();
            for reading in readings {
                match reading {
                    Ok((each, changes_space)) => {
                        found
                            .warnings
                            .extend(changes_space.then_some(CHANGES_SPACE));
                        found.warnings.extend(is_uncompiled.then_some(NOT_COMPILED));
                        let added = found.tally.add(each.clone(), instruction.line, calls);
                        added.map_err(|error| instruction.error(error))?;
                    }
                    Err(reason) if reasons.insert(reason) => {
                        found.skipped.add(instruction.line, reason)
                    }
                    Err(_) => {}
                }
            }
        }
    }
    Ok(found)
}

const CHANGES_SPACE: &str =
    "some copies also change memory space; their cases are the change of layout alone";
const PARTIAL: &str = "the module is cut off or has no ENTRY; its complete instructions are read, \
    and a computation that nothing in the text calls counts as run once";
const NOT_COMPILED: &str = "the module is not compiled, so its arrays are taken to be row-major \
    and XLA may add, fuse or remove moves; the compiled module has the real ones";

#[derive(Clone, Copy)]
enum Runs {
    /// Only as a fusion, or not at all.
    Never,
    /// This many times, if the module says.
    Called(Option<u64>),
}

fn runs(module: &Module) -> Vec<Runs> {
    let mut runs = vec![Runs::Never; module.computations.len()];
    (module.roots.iter()).for_each(|&root| runs[root] = Runs::Called(Some(1)));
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

fn read_bare(computation: &Computation, last: &Instruction, is_uncompiled: bool) -> Vec<Reading> {
    match effect(last.opcode) {
        Effect::Nothing | Effect::Computes => Vec::new(),
        // Between row-major arrays it will become a bitcast.
        Effect::Moves
            if is_uncompiled && last.opcode == "reshape" && is_free(computation, last) =>
        {
            Vec::new()
        }
        Effect::Moves if last.operands.is_empty() => vec![Err("it has no operand".to_owned())],
        Effect::Moves => sources(last)
            .iter()
            .map(|&id| reading(&[&computation.instructions[id], last]))
            .collect(),
        Effect::MovesOtherwise(reason) => vec![Err(format!("{reason} ({})", last.opcode))],
    }
}

fn is_free(computation: &Computation, last: &Instruction) -> bool {
    let steps = |&id: &usize| steps(&[&computation.instructions[id], last]).ok();
    (last.operands.first().and_then(steps)).is_some_and(|steps| chain::trimmed(&steps).len() == 1)
}

/// Nothing if the fusion holds no move worth naming. `earlier` are the computations before it.
fn read_fusion(fusion: &Computation, earlier: &[Vec<Reading>]) -> Vec<Reading> {
    let opcodes: BTreeSet<_> = fusion.instructions.iter().map(|i| i.opcode).collect();
    let work = opcodes
        .iter()
        .copied()
        .filter(|&opcode| effect(opcode) == Effect::Computes);
    let work: Vec<_> = work.take(6).collect();
    let is_move = |opcode: &str| !matches!(effect(opcode), Effect::Nothing | Effect::Computes);
    if work.is_empty() {
        return match chains(fusion) {
            _ if !opcodes.into_iter().any(is_move) => Vec::new(),
            Ok(chains) => chains.iter().map(|chain| reading(chain)).collect(),
            Err(reason) => vec![Err(reason.to_string())],
        };
    }
    // Arithmetic reshapes and broadcasts its operands as a matter of course, at no cost.
    let is_named = |instruction: &Instruction| match instruction.opcode {
        "reshape" | "broadcast" => false,
        "fusion" => instruction
            .callees
            .iter()
            .any(|&(_, id)| !earlier[id].is_empty()),
        opcode => is_move(opcode),
    };
    let reason = || Err(format!("fused with other work: {}", work.join(", ")));
    Vec::from_iter(fusion.instructions.iter().any(is_named).then(reason))
}

/// The operands whose elements end up in the result.
fn sources<'a>(instruction: &'a Instruction) -> &'a [usize] {
    match instruction.opcode {
        "concatenate" | "tuple" => &instruction.operands,
        _ => instruction.operands.get(..1).unwrap_or_default(),
    }
}

/// Every way from a parameter to the root.
fn chains<'a>(fusion: &'a Computation) -> Result<Vec<Steps<'a>>> {
    let size: usize = fusion
        .instructions
        .iter()
        .map(|i| 1 + i.operands.len())
        .sum();
    let mut steps_left = MAX_STEPS_EACH * size;
    let mut chains = Vec::new();
    let mut path: Steps = Vec::new();
    let mut pending = vec![(fusion.root, 0)];
    while let Some((id, depth)) = pending.pop() {
        let instruction = &fusion.instructions[id];
        path.truncate(depth);
        // The tuple of a fusion with several results is no step.
        if !(instruction.opcode == "tuple" && depth == 0) {
            path.push(instruction);
        }
        let sources = sources(instruction);
        let cost = if sources.is_empty() { path.len() } else { 1 };
        steps_left = steps_left
            .checked_sub(cost.max(1))
            .context("it joins too many pieces to follow")?;
        pending.extend(sources.iter().rev().map(|&source| (source, path.len())));
        if sources.is_empty() && !path.is_empty() {
            chains.push(path.iter().rev().copied().collect());
        }
    }
    Ok(chains)
}

fn steps<'a>(instructions: &[&'a Instruction]) -> Result<Vec<chain::Step<'a>>> {
    let step = |(position, instruction): (usize, &&'a Instruction)| {
        let opcode = instruction.opcode;
        if let (1.., Effect::MovesOtherwise(reason)) = (position, effect(opcode)) {
            bail!("{reason} ({opcode})");
        }
        ensure!(
            opcode != UNKNOWN,
            "the shape of its operand is not in the text"
        );
        // An asynchronous copy's result is the first element of its tuple.
        let is_async = position > 0 && opcode == "copy-start";
        let shape = instruction.shape.at(if is_async { &[0] } else { &[] });
        let array = shape.and_then(|shape| shape.as_array());
        Ok(chain::Step {
            opcode,
            dimensions: &instruction.dimensions,
            bounds: instruction.bounds,
            result: array.context("a copy of a tuple, which moves only its table")?,
        })
    };
    instructions.iter().enumerate().map(step).collect()
}

fn reading(instructions: &[&Instruction]) -> Reading {
    let read = || {
        let steps = steps(instructions)?;
        let steps = chain::trimmed(&steps);
        let (first, last) = (steps[0].result, steps[steps.len() - 1].result);
        ensure!(!first.dims().is_empty(), "a scalar, which has no layout");
        let found = chain::fold(steps)?;
        let (from, to) = (first.memory_space(), last.memory_space());
        ensure!(
            from == to || found.case.op != Op::Copy || !found.case.conversion.is_plain(),
            "a transfer from memory space {from} to {to}, with no change of layout"
        );
        Ok((found, from != to))
    };
    read().map_err(|reason| reason.to_string())
}
