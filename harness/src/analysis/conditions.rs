//! The conditions that a row was measured in, and the fewest words that name them.

use super::stats::distinct;
use crate::record::{Cache, Key, Node, Offsets, Pages};
use crate::{text, units};

/// All of a key but the case and the engine. Times compare only under the same conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Conditions {
    pub threads: usize,
    pub cache: Cache,
    pub pages: Pages,
    pub offsets: Offsets,
    pub cpu: Option<Node>,
    pub src: Option<Node>,
    pub dst: Option<Node>,
}

impl Conditions {
    pub fn of(key: &Key) -> Self {
        Self {
            threads: key.threads,
            cache: key.cache,
            pages: key.pages,
            offsets: key.offsets,
            cpu: key.cpu_node,
            src: key.src_node,
            dst: key.dst_node,
        }
    }

    /// The same conditions on any node.
    pub fn unplaced(mut self) -> Self {
        (self.cpu, self.src, self.dst) = (None, None, None);
        self
    }

    /// The same conditions on another thread count.
    pub fn on(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    pub fn in_full(self) -> String {
        text::joined(self.parts(), ", ")
    }

    /// Threads, cache, pages, nodes and any offset, in words.
    pub fn parts(self) -> [String; 5] {
        let nodes = [("cpu", self.cpu), ("src", self.src), ("dst", self.dst)].into_iter();
        let nodes = nodes.filter_map(|(name, node)| Some(format!("{name} {}", node?)));
        [
            units::count(self.threads, "thread"),
            self.cache.to_string(),
            format!("{} pages", self.pages),
            text::joined(nodes, " "),
            text::when(
                !self.offsets.are_zero(),
                &format!("offset {}", self.offsets),
            )
            .into(),
        ]
    }
}

/// Which parts differ among some conditions.
pub struct Variation {
    first: [String; 5],
    varies: [bool; 5],
}

impl Variation {
    pub fn among(all: impl IntoIterator<Item = Conditions>) -> Self {
        let all: Vec<_> = distinct(all).into_iter().map(Conditions::parts).collect();
        Self {
            varies: std::array::from_fn(|part| all.iter().any(|parts| parts[part] != all[0][part])),
            first: all.into_iter().next().unwrap_or_default(),
        }
    }

    /// What tells `conditions` from the others, such as `2 threads, cold`.
    pub fn varied(&self, conditions: Conditions) -> String {
        self.select(&conditions.parts(), true)
    }

    /// What all have in common.
    pub fn shared(&self) -> String {
        self.select(&self.first, false)
    }

    /// `subject`, then what tells `conditions` from the others.
    pub fn label(&self, subject: &str, conditions: Conditions) -> String {
        text::joined([subject, &self.varied(conditions)], ", ")
    }

    fn select(&self, parts: &[String; 5], varied: bool) -> String {
        let chosen = (0..parts.len()).filter(|&part| self.varies[part] == varied);
        text::joined(chosen.map(|part| &parts[part]), ", ")
    }
}
