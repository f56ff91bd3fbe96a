//! A module's computations and instructions, with only the attributes that matter here.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use layoutbench_layouts::logical::Shape;
use regex::Regex;

use super::cursor::Cursor;
use super::{ParseError, paste};
use crate::cases::numbers;

const MAX_INSTRUCTIONS: usize = 2_000_000;

/// Stands for the opcode of an operand that an excerpt gives by name alone.
pub(super) const UNKNOWN: &str = "?";

/// The tables of source locations that may follow the header.
const TABLES: [&str; 4] = ["FileNames", "FunctionNames", "FileLocations", "StackFrames"];

#[derive(Default)]
pub(super) struct Module<'a> {
    pub(super) is_scheduled: bool,
    /// The entry's parameters, as a tuple, and its result, as the header lays them out.
    pub(super) signature: Option<[Shape; 2]>,
    /// Buffers of parameters that a result may overwrite: the parameter's number and the path.
    pub(super) donated: HashSet<(usize, Vec<usize>)>,
    /// Each after those that it calls.
    pub(super) computations: Vec<Computation<'a>>,
    pub(super) entry: usize,
    /// Without the whole entry, the computations that nothing in the text calls. Else the entry.
    pub(super) roots: Vec<usize>,
    pub(super) is_cut_off: bool,
}

impl Module<'_> {
    pub(super) fn is_partial(&self) -> bool {
        self.is_cut_off || self.roots.len() > 1
    }
}

pub(super) struct Computation<'a> {
    /// Never empty. Each comes after its operands.
    pub(super) instructions: Vec<Instruction<'a>>,
    pub(super) root: usize,
    /// Whether it looks like the body of a fusion, which has no fusions or loops of its own.
    pub(super) is_fused: bool,
}

pub(super) struct Instruction<'a> {
    pub(super) name: &'a str,
    pub(super) line: u64,
    pub(super) shape: Shape,
    pub(super) opcode: &'a str,
    pub(super) operands: Vec<usize>,
    /// A parameter's number, or the `index` of a `get-tuple-element`.
    pub(super) number: Option<usize>,
    /// A transpose's permutation, or the dims that are reversed.
    pub(super) dimensions: Vec<usize>,
    /// The `slice` or `padding` attribute.
    pub(super) bounds: &'a str,
    /// The computations that it calls, with the attribute that names each.
    pub(super) callees: Vec<(&'a str, usize)>,
    /// How often a loop runs, if XLA knows.
    pub(super) trip_count: Option<u64>,
}

impl<'a> Instruction<'a> {
    fn new(name: &'a str, line: u64, shape: Shape, opcode: &'a str) -> Self {
        Self {
            name,
            line,
            shape,
            opcode,
            operands: Vec::new(),
            number: None,
            dimensions: Vec::new(),
            bounds: "",
            callees: Vec::new(),
            trip_count: None,
        }
    }

    pub(super) fn error(&self, cause: impl std::fmt::Display) -> ParseError {
        ParseError {
            line: self.line,
            cause: format!("`{:.80}`: {cause}", self.name),
        }
    }
}

/// `text` starts with the header, or with a computation.
pub(super) fn module(text: &str, first_line: u64) -> Result<Module<'_>, ParseError> {
    Parser::new(text, first_line, Extent::Module).module()
}

/// The instructions that lines hold among other text, as one computation.
pub(super) fn loose_instructions(text: &str, first_line: u64) -> Result<Module<'_>, ParseError> {
    let mut parser = Parser::new("", first_line, Extent::Instructions);
    let mut scope = Scope::default();
    for (number, line) in (first_line..).zip(text.lines()) {
        if let Some(text) = paste::instruction(line) {
            parser.cursor = Cursor::new(text, number);
            parser.instruction(&mut scope)?;
        }
    }
    let computation =
        (scope.finish(true)).ok_or_else(|| parser.cursor.expected("a computation"))?;
    Ok(Module {
        computations: vec![computation],
        roots: vec![0],
        ..Module::default()
    })
}

/// How much of a module the text is, and so what may be missing from it.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Module,
    /// Those that they call may be missing.
    Computations,
    /// So may their operands.
    Instructions,
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    extent: Extent,
    computations: HashMap<&'a str, usize>,
    instruction_count: usize,
}

/// The instructions of a computation so far.
#[derive(Default)]
struct Scope<'a> {
    instructions: Vec<Instruction<'a>>,
    names: HashMap<&'a str, usize>,
    root: Option<usize>,
}

impl<'a> Scope<'a> {
    fn add(&mut self, instruction: Instruction<'a>) -> usize {
        self.names.insert(instruction.name, self.instructions.len());
        self.instructions.push(instruction);
        self.instructions.len() - 1
    }

    fn finish(self, is_main: bool) -> Option<Computation<'a>> {
        let is_outer =
            |i: &Instruction| matches!(i.opcode, "fusion" | "while" | "get-tuple-element");
        Some(Computation {
            root: self.root.or(self.instructions.len().checked_sub(1))?,
            is_fused: !is_main && !self.instructions.iter().any(is_outer),
            instructions: self.instructions,
        })
    }
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, line: u64, extent: Extent) -> Self {
        Self {
            cursor: Cursor::new(text, line),
            extent,
            computations: HashMap::new(),
            instruction_count: 0,
        }
    }

    fn module(mut self) -> Result<Module<'a>, ParseError> {
        let mut module = Module::default();
        if self.cursor.eat_keyword("HloModule") {
            self.cursor.value()?;
            for (key, value) in self.attributes()? {
                match key {
                    "is_scheduled" => module.is_scheduled = value == "true",
                    "input_output_alias" => module.donated = donated(value),
                    "entry_computation_layout" => module.signature = signature(value),
                    _ => {}
                }
            }
        } else {
            self.extent = Extent::Computations;
        }
        let mut entry = None;
        while self.cursor.peek().is_some() {
            let may_end = entry.is_some() || self.extent == Extent::Computations;
            let is_other_text = self.cursor.starts_with("```")
                || (may_end
                    && !module.computations.is_empty()
                    && !paste::starts_with_computation(self.cursor.rest()));
            if is_other_text || self.cursor.starts_with("HloModule") {
                if paste::has_header(self.cursor.rest()) {
                    return Err(self
                        .cursor
                        .error("a second module follows; give each its own file"));
                }
                break;
            }
            if TABLES.iter().any(|table| self.cursor.eat_keyword(table)) {
                while self.cursor.peek().is_some_and(|c| c.is_ascii_digit()) {
                    self.cursor.value()?;
                    self.cursor.value()?;
                }
                continue;
            }
            let (start, id, mut scope) = (self.cursor, module.computations.len(), Scope::default());
            let is_entry = self.cursor.eat_keyword("ENTRY");
            let name = self.cursor.name().unwrap_or_default();
            let read = self.computation(&mut scope);
            module
                .computations
                .extend(scope.finish(is_entry || name.starts_with("main")));
            entry = entry.or(Some(id).filter(|_| is_entry && id < module.computations.len()));
            self.computations.insert(name, id);
            if let Err(error) = read {
                module.is_cut_off = paste::is_unclosed(start.rest());
                if !module.is_cut_off {
                    return Err(error);
                }
                break;
            }
        }
        let last = module.computations.len().checked_sub(1);
        module.entry = (entry.or(last)).ok_or_else(|| self.cursor.expected("a computation"))?;
        let instructions = module.computations.iter().flat_map(|c| &c.instructions);
        let called: HashSet<_> = instructions.flat_map(|i| &i.callees).map(|c| c.1).collect();
        module.roots = match entry.filter(|_| !module.is_cut_off) {
            Some(entry) => vec![entry],
            None => {
                Vec::from_iter((0..module.computations.len()).filter(|id| !called.contains(id)))
            }
        };
        Ok(module)
    }

    /// After an error, `scope` holds the instructions that were complete.
    fn computation(&mut self, scope: &mut Scope<'a>) -> Result<(), ParseError> {
        if self.cursor.starts_with("(") {
            self.cursor.parenthesised()?;
            self.cursor.expect("->")?;
            self.cursor.shape()?;
        }
        self.cursor.expect("{")?;
        while scope.instructions.is_empty() || !self.cursor.eat("}") {
            // The text's last line may have lost digits or attributes, and still seem whole.
            let rest = self.cursor.rest();
            let is_bare = || {
                rest.ends_with(')') && [" copy(", " convert("].iter().any(|op| rest.contains(op))
            };
            if !(rest.ends_with('}') || rest.contains('\n') || is_bare()) {
                return Err(self.cursor.expected("an instruction"));
            }
            let is_root = self.cursor.eat_keyword("ROOT");
            let id = self.instruction(scope)?;
            if scope.names.len() == id {
                return Err(scope.instructions[id].error("the name is defined twice"));
            }
            scope.root = scope.root.or(is_root.then_some(id));
        }
        self.attributes().map(drop)
    }

    fn instruction(&mut self, scope: &mut Scope<'a>) -> Result<usize, ParseError> {
        self.instruction_count += 1;
        if self.instruction_count > MAX_INSTRUCTIONS {
            let cause = format!("there are more than {MAX_INSTRUCTIONS} instructions, the limit");
            return Err(self.cursor.error(cause));
        }
        let (line, name) = (self.cursor.line, self.cursor.name()?);
        self.cursor.expect("=")?;
        let mut instruction =
            Instruction::new(name, line, self.cursor.shape()?, self.cursor.name()?);
        match instruction.opcode {
            "parameter" | "constant" => {
                instruction.number = self.cursor.parenthesised()?.trim().parse().ok();
            }
            _ => instruction.operands = self.operands(scope)?,
        }
        for (key, value) in self.attributes()? {
            match key {
                "index" => instruction.number = value.parse().ok(),
                "dimensions" => instruction.dimensions = numbers(value),
                "slice" | "padding" => instruction.bounds = value,
                "backend_config" if instruction.opcode == "while" => {
                    instruction.trip_count = trip_count(value);
                }
                "calls"
                | "to_apply"
                | "body"
                | "condition"
                | "true_computation"
                | "false_computation"
                | "branch_computations"
                | "called_computations" => {
                    let callees = value.split(['{', '}', ',', '%', ' ', '\n']);
                    for callee in callees.filter(|name| !name.is_empty()) {
                        match self.computations.get(callee) {
                            Some(&id) => instruction.callees.push((key, id)),
                            None if self.extent != Extent::Module => {}
                            None => {
                                let cause = format!("`{callee:.80}` is not defined before it");
                                return Err(instruction.error(cause));
                            }
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(scope.add(instruction))
    }

    fn operands(&mut self, scope: &mut Scope<'a>) -> Result<Vec<usize>, ParseError> {
        self.cursor.expect("(")?;
        let mut operands = Vec::new();
        while !self.cursor.eat(")") {
            if !operands.is_empty() {
                self.cursor.expect(",")?;
            }
            let shape = self
                .cursor
                .at_shape()
                .then(|| self.cursor.shape())
                .transpose()?;
            let (place, name) = (self.cursor, self.cursor.name()?);
            let is_loose = self.extent == Extent::Instructions;
            operands.push(match (scope.names.get(name), shape) {
                // Loose lines may come from several modules, which reuse names.
                (_, Some(shape)) if is_loose => {
                    scope.add(Instruction::new(name, place.line, shape, "parameter"))
                }
                (Some(&id), _) => id,
                _ if is_loose => scope.add(Instruction::new(
                    name,
                    place.line,
                    Shape::Tuple([].into()),
                    UNKNOWN,
                )),
                _ => return Err(place.error(format!("`{name:.80}` is used before it is defined"))),
            });
        }
        Ok(operands)
    }

    fn attributes(&mut self) -> Result<Vec<(&'a str, &'a str)>, ParseError> {
        let mut attributes = Vec::new();
        while self.cursor.eat(",") {
            let key = self.cursor.name();
            // A sentence may go on after a loose instruction.
            let is_loose = self.extent == Extent::Instructions;
            if is_loose && !self.cursor.starts_with("=") {
                break;
            }
            let key = key?;
            self.cursor.expect("=")?;
            attributes.push((key, self.cursor.value()?));
            // A few values have a second part, as `literal=f32[2]{0} {1, 2}` has.
            while !is_loose
                && self.cursor.line == self.cursor.previous_line
                && self
                    .cursor
                    .peek()
                    .is_some_and(|c| !",)]}%".contains(c) && !c.is_alphabetic())
            {
                self.cursor.value()?;
            }
        }
        Ok(attributes)
    }
}

/// From `{(PARAMETERS)->RESULT}`.
fn signature(text: &str) -> Option<[Shape; 2]> {
    let (parameters, rest) = Shape::parse_prefix(text.strip_prefix('{')?).ok()?;
    let (result, _) =
        Shape::parse_prefix(rest.trim_start().strip_prefix("->")?.trim_start()).ok()?;
    Some([parameters, result])
}

/// From `{ {0}: (1, {}, may-alias), ... }`.
fn donated(aliases: &str) -> HashSet<(usize, Vec<usize>)> {
    let parameters = aliases.split('(').skip(1).filter_map(|alias| {
        let numbers = numbers(alias.split(')').next()?);
        let (&parameter, path) = numbers.split_first()?;
        Some((parameter, path.to_vec()))
    });
    parameters.collect()
}

fn trip_count(config: &str) -> Option<u64> {
    static KNOWN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"known_trip_count[\\":{\s]*n[\\":\s]*([0-9]+)"#).expect("the pattern is valid")
    });
    KNOWN.captures(config)?[1].parse().ok()
}
