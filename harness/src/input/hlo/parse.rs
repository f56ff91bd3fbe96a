//! A module's computations and instructions, with only the attributes that matter here.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use layoutbench_layouts::logical::Shape;
use regex::Regex;

use super::ParseError;
use super::cursor::Cursor;

const MAX_INSTRUCTIONS: usize = 2_000_000;

/// The tables of source locations that may follow the header.
const TABLES: [&str; 4] = ["FileNames", "FunctionNames", "FileLocations", "StackFrames"];

#[derive(Default)]
pub(super) struct Module<'a> {
    pub(super) is_scheduled: bool,
    /// Buffers of parameters that a result may overwrite: the parameter's number and the path.
    pub(super) donated: HashSet<(usize, Vec<usize>)>,
    /// Each after those that it calls.
    pub(super) computations: Vec<Computation<'a>>,
    pub(super) entry: usize,
}

pub(super) struct Computation<'a> {
    /// Never empty. Each comes after its operands.
    pub(super) instructions: Vec<Instruction<'a>>,
    pub(super) root: usize,
}

pub(super) struct Instruction<'a> {
    pub(super) name: &'a str,
    pub(super) line: u64,
    pub(super) shape: Shape,
    pub(super) opcode: &'a str,
    pub(super) operands: Vec<usize>,
    /// A parameter's number, or the `index` of a `get-tuple-element`.
    pub(super) number: Option<usize>,
    /// A transpose's permutation.
    pub(super) dimensions: Vec<usize>,
    /// The computations that it calls, with the attribute that names each.
    pub(super) callees: Vec<(&'a str, usize)>,
    /// How often a loop runs, if XLA knows.
    pub(super) trip_count: Option<u64>,
}

impl Instruction<'_> {
    pub(super) fn error(&self, cause: impl std::fmt::Display) -> ParseError {
        ParseError {
            line: self.line,
            cause: format!("`{:.80}`: {cause}", self.name),
        }
    }
}

pub(super) fn module(text: &str, first_line: u64) -> Result<Module<'_>, ParseError> {
    // Whatever comes before the header was pasted along with the module.
    let lines = (first_line..).zip(text.split_inclusive('\n'));
    let before = lines.take_while(|(_, line)| !line.trim_start().starts_with("HloModule"));
    let (line, start) = before.fold((first_line, 0), |(_, at), (n, line)| {
        (n + 1, at + line.len())
    });
    let cursor = match &text[start..] {
        "" => Cursor::new(text, first_line),
        from_header => Cursor::new(from_header, line),
    };
    let parser = Parser {
        cursor,
        computations: HashMap::new(),
        instruction_count: 0,
    };
    parser.module()
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    computations: HashMap<&'a str, usize>,
    instruction_count: usize,
}

impl<'a> Parser<'a> {
    fn module(mut self) -> Result<Module<'a>, ParseError> {
        let mut module = Module::default();
        if self.cursor.eat_keyword("HloModule") {
            self.cursor.value()?;
            for (key, value) in self.attributes()? {
                match key {
                    "is_scheduled" => module.is_scheduled = value == "true",
                    "input_output_alias" => module.donated = donated(value),
                    _ => {}
                }
            }
        }
        let mut entry = None;
        while self.cursor.peek().is_some() && !self.cursor.starts_with("```") {
            if self.cursor.starts_with("HloModule") {
                return Err(self
                    .cursor
                    .error("a second module starts here; give each its own file"));
            }
            if TABLES.iter().any(|table| self.cursor.eat_keyword(table)) {
                while self.cursor.peek().is_some_and(|c| c.is_ascii_digit()) {
                    self.cursor.value()?;
                    self.cursor.value()?;
                }
                continue;
            }
            if self.cursor.eat_keyword("ENTRY") {
                entry = Some(module.computations.len());
            }
            let name = self.cursor.name()?;
            module.computations.push(self.computation()?);
            self.computations
                .insert(name, module.computations.len() - 1);
        }
        let last = module.computations.len().checked_sub(1);
        module.entry = entry
            .or(last)
            .ok_or_else(|| self.cursor.expected("a computation"))?;
        Ok(module)
    }

    fn computation(&mut self) -> Result<Computation<'a>, ParseError> {
        if self.cursor.starts_with("(") {
            self.cursor.parenthesised()?;
            self.cursor.expect("->")?;
            self.cursor.shape()?;
        }
        self.cursor.expect("{")?;
        let mut names = HashMap::new();
        let mut instructions = Vec::new();
        let mut root = None;
        loop {
            if self.cursor.eat_keyword("ROOT") {
                root = Some(instructions.len());
            }
            let instruction = self.instruction(&names)?;
            if names.insert(instruction.name, instructions.len()).is_some() {
                return Err(instruction.error("the name is defined twice"));
            }
            instructions.push(instruction);
            if self.cursor.eat("}") {
                break;
            }
        }
        self.attributes()?;
        let root = root.unwrap_or(instructions.len() - 1);
        Ok(Computation { instructions, root })
    }

    fn instruction(&mut self, names: &HashMap<&str, usize>) -> Result<Instruction<'a>, ParseError> {
        self.instruction_count += 1;
        if self.instruction_count > MAX_INSTRUCTIONS {
            let cause = format!("there are more than {MAX_INSTRUCTIONS} instructions, the limit");
            return Err(self.cursor.error(cause));
        }
        let (line, name) = (self.cursor.line, self.cursor.name()?);
        self.cursor.expect("=")?;
        let mut instruction = Instruction {
            name,
            line,
            shape: self.cursor.shape()?,
            opcode: self.cursor.name()?,
            operands: Vec::new(),
            number: None,
            dimensions: Vec::new(),
            callees: Vec::new(),
            trip_count: None,
        };
        match instruction.opcode {
            "parameter" | "constant" => {
                instruction.number = self.cursor.parenthesised()?.trim().parse().ok();
            }
            _ => instruction.operands = self.operands(names)?,
        }
        for (key, value) in self.attributes()? {
            match key {
                "index" => instruction.number = value.parse().ok(),
                "dimensions" => instruction.dimensions = numbers(value),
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
                        let missing = || format!("`{callee:.80}` is not defined before it");
                        let known = self.computations.get(callee);
                        let &id = known.ok_or_else(|| instruction.error(missing()))?;
                        instruction.callees.push((key, id));
                    }
                }
                _ => {}
            }
        }
        Ok(instruction)
    }

    fn operands(&mut self, names: &HashMap<&str, usize>) -> Result<Vec<usize>, ParseError> {
        self.cursor.expect("(")?;
        let mut operands = Vec::new();
        while !self.cursor.eat(")") {
            if !operands.is_empty() {
                self.cursor.expect(",")?;
            }
            if self.cursor.at_shape() {
                self.cursor.shape()?;
            }
            let (place, name) = (self.cursor, self.cursor.name()?);
            let undefined = || place.error(format!("`{name:.80}` is used before it is defined"));
            operands.push(*names.get(name).ok_or_else(undefined)?);
        }
        Ok(operands)
    }

    fn attributes(&mut self) -> Result<Vec<(&'a str, &'a str)>, ParseError> {
        let mut attributes = Vec::new();
        while self.cursor.eat(",") {
            let key = self.cursor.name()?;
            self.cursor.expect("=")?;
            attributes.push((key, self.cursor.value()?));
            // A few values have a second part, as `literal=f32[2]{0} {1, 2}` has.
            while self.cursor.line == self.cursor.previous_line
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

fn numbers(text: &str) -> Vec<usize> {
    let digits = text.split(|c: char| !c.is_ascii_digit());
    digits.filter_map(|digits| digits.parse().ok()).collect()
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
