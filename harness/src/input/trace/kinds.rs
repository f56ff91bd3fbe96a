//! What an event means. A trace repeats a few hundred events many times, so each is read once.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::rc::Rc;

use anyhow::{Result, ensure};
use layoutbench_layouts::DType;

use super::events::{Args, Event};
use super::tensor::Tensor;
use super::torch::{IndexShape, Inputs};
use super::{ON_GPU, onnx_runtime, torch};
use crate::input::Purpose;
use crate::input::tally::Move;

const MAX_KINDS: usize = 200_000;
/// Parts of the names of GPU kernels that only move data.
const DEVICE_MOVES: [&str; 5] = [
    "Memcpy",
    "direct_copy",
    "BatchedCopy",
    "nchwToNhwc",
    "nhwcToNchw",
];

pub(super) enum Kind {
    /// A Python function, and the line outside PyTorch that stands for what runs within it.
    Function(Rc<str>),
    /// `lb.profile`'s mark: this line runs from now on.
    Line(Rc<str>),
    Operator(Box<Operator>),
}

#[derive(Default)]
pub(super) struct Operator {
    /// Without `aten::`.
    pub(super) name: Rc<str>,
    /// The name of ONNX Runtime's node.
    pub(super) source: Option<Rc<str>>,
    /// That of its first input.
    pub(super) dtype: Option<DType>,
    /// `None` if it does more than move data; else its cases, or why it has none.
    pub(super) moves: Option<Result<Vec<Move>, String>>,
    /// That of its first move, if the operator alone shows it.
    pub(super) purpose: Option<Purpose>,
    /// For `index`.
    pub(super) table: Option<Tensor>,
    /// For a `reshape` that may be of an index.
    pub(super) index_shape: Option<IndexShape>,
}

/// The distinct events so far, numbered.
#[derive(Default)]
pub(super) struct Kinds {
    pub(super) all: Vec<Kind>,
    /// By a hash of what tells one from another. `None` for those that do not matter.
    ids: HashMap<u64, Option<usize>>,
    /// The first path at which each file name was seen.
    paths: HashMap<String, String>,
}

impl Kinds {
    pub(super) fn moves_data(&self, id: usize) -> bool {
        matches!(&self.all[id], Kind::Operator(operator) if operator.moves.is_some())
    }

    pub(super) fn torch_operator(
        &mut self,
        Event { name, args, .. }: &Event,
    ) -> Result<Option<usize>> {
        if let Some(line) = name.strip_prefix("layoutbench line ") {
            return self.id(name, |kinds| Some(Kind::Line(kinds.source(line))));
        }
        let (name, inputs) = (name.trim_start_matches("aten::"), Inputs(args));
        let moves_data = torch::moves_data(name) && inputs.is_plain(name);
        let first_type = args.types.first();
        let may_be_index = name == "reshape"
            && first_type.is_some_and(|name| name.contains("int") || name.contains("long"));
        let shapes = (moves_data || may_be_index).then_some((
            &args.types,
            &args.dims,
            &args.strides,
            &args.values,
        ));
        self.id((name, first_type, shapes), |_| {
            let read = moves_data.then(|| torch::read(name, inputs)).flatten();
            let mut moves = read.map(|moves| moves.map_err(|cause| format!("{cause} ({name})")));
            if let Some(Ok(moves)) = moves.as_mut().filter(|_| args.strides.is_null()) {
                moves
                    .iter_mut()
                    .for_each(|found| found.assumed = Some("row-major strides"));
            }
            let is_append = name == "cat" && torch::is_append(inputs);
            Some(Kind::Operator(Box::new(Operator {
                name: name.into(),
                source: None,
                dtype: inputs.dtype(0).ok(),
                moves,
                purpose: is_append.then_some(Purpose::Append),
                table: (name == "index").then(|| inputs.tensor(0).ok()).flatten(),
                index_shape: may_be_index.then(|| torch::index_shape(inputs)).flatten(),
            })))
        })
    }

    /// `None` unless the node only moves data.
    pub(super) fn onnx_node(&mut self, node: &str, args: &Args) -> Result<Option<usize>> {
        let shapes = [&args.input_type_shape, &args.output_type_shape];
        let moves_data = onnx_runtime::moves_data(&args.op_name);
        self.id(
            (&args.op_name, moves_data.then_some((node, shapes))),
            |_| {
                let name = &args.op_name;
                let moves = onnx_runtime::read(args)?.map_err(|cause| format!("{cause} ({name})"));
                let pads_nothing = name == "Pad" && shapes[0][0] == shapes[1][0];
                Some(Kind::Operator(Box::new(Operator {
                    name: name.as_str().into(),
                    source: Some(node.into()),
                    moves: Some(moves),
                    purpose: pads_nothing.then_some(Purpose::EmptyPad),
                    ..Operator::default()
                })))
            },
        )
    }

    /// `None` unless the GPU's work only moves data.
    pub(super) fn on_device(&mut self, name: &str) -> Result<Option<usize>> {
        let part = DEVICE_MOVES.into_iter().find(|part| name.contains(part));
        // `Memcpy HtoD (Pageable -> Device)` says enough before its bracket.
        let name = match part {
            Some("Memcpy") => name.split(" (").next(),
            part => part,
        };
        self.id(("device", name), |_| {
            let name = name?;
            Some(Kind::Operator(Box::new(Operator {
                name: name.into(),
                moves: Some(Err(format!("{ON_GPU} ({name})"))),
                ..Operator::default()
            })))
        })
    }

    /// `None` if both the function and its caller are PyTorch's own. The name is
    /// `FILE(FIRST_LINE): FUNCTION`, unless it is built in.
    pub(super) fn python_function(
        &mut self,
        Event { name, args, .. }: &Event,
    ) -> Result<Option<usize>> {
        let is_users = |line: &&str| {
            let path = line.replace('\\', "/");
            !(path.is_empty() || path.starts_with("torch/") || path.contains("-packages/torch/"))
        };
        let own = name
            .split_once("): ")
            .and_then(|(place, function)| Some((place.rsplit_once('(')?, function)));
        // An operator such as `+` is no call, so the trace shows only the function that it is in.
        let source = match own.filter(|((file, _), _)| is_users(file)) {
            Some(((file, line), function)) => format!("{file}:{line} in {function}"),
            None if is_users(&args.call_from.as_str()) => args.call_from.clone(),
            None => return Ok(None),
        };
        self.id(("function", &source), |kinds| {
            Some(Kind::Function(kinds.source(&source)))
        })
    }

    /// `FILE:LINE` without the file's folders, but for one that tells it from an earlier file.
    pub(super) fn source(&mut self, line: &str) -> Rc<str> {
        let (path, number) = line.rsplit_once(':').unwrap_or((line, ""));
        let mut parts = path.rsplit(['/', '\\']);
        let file = parts.next().unwrap_or_default();
        let first = self
            .paths
            .entry(file.to_owned())
            .or_insert_with(|| path.to_owned());
        match parts.next().filter(|_| first != path) {
            Some(folder) => format!("{folder}/{file}:{number}").into(),
            None => format!("{file}:{number}").into(),
        }
    }

    fn id(
        &mut self,
        key: impl Hash,
        read: impl FnOnce(&mut Self) -> Option<Kind>,
    ) -> Result<Option<usize>> {
        let key = self.ids.hasher().hash_one(key);
        if let Some(&id) = self.ids.get(&key) {
            return Ok(id);
        }
        ensure!(
            self.ids.len() < MAX_KINDS,
            "there are more than {MAX_KINDS} distinct operators and shapes, the limit; trace fewer passes"
        );
        let id = read(self).map(|kind| {
            self.all.push(kind);
            self.all.len() - 1
        });
        self.ids.insert(key, id);
        Ok(id)
    }
}
