//! What a tensor's consumer does with it, apart from its layout.

use std::fmt;

use anyhow::{Result, bail, ensure};
use layoutbench_layouts::Descriptor;

use super::{Case, Op, Window};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Use {
    pub(crate) op: Op,
    pub(crate) window: Option<Window>,
}

impl Use {
    pub(crate) const OPS: [Op; 5] = [Op::Conv, Op::Depthwise, Op::Pool, Op::Bias, Op::Mean];

    /// Reads `bias`, `conv` or `conv out=64 kernel=1`. Unless told otherwise, a window is 3 wide and
    /// keeps the shape of a tensor with so many `channels`.
    pub(crate) fn parse(text: &str, channels: usize) -> Result<Self> {
        let words = Vec::from_iter(text.split_whitespace());
        let op = words.first().and_then(|word| word.parse().ok());
        let Some(op) = op.filter(|op| Self::OPS.contains(op)) else {
            bail!(
                "`{text:.40}` is not a use: write {}, or a layer such as 'conv out=64 kernel=1'",
                Self::OPS.map(Op::name).join(", ")
            );
        };
        ensure!(
            op.has_window() || words.len() == 1,
            "`{op}` takes no options"
        );
        let usual = Window {
            out: Some(channels),
            kernel: 3,
            stride: 1,
        };
        let window = op
            .has_window()
            .then(|| Window::parse(op, &words[1..], Some(usual)));
        Ok(Self {
            op,
            window: window.transpose()?,
        })
    }

    pub(crate) fn of(&Case { op, window, .. }: &Case) -> Option<Self> {
        Self::OPS.contains(&op).then_some(Self { op, window })
    }

    pub(crate) fn on(self, layout: Descriptor) -> Result<Case> {
        match self.window {
            Some(window) => Case::windowed(self.op, layout, window),
            None => Ok(Case::on(self.op, layout)?),
        }
    }
}

impl fmt::Display for Use {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.window {
            Some(window) => write!(f, "{} {window}", self.op),
            None => self.op.fmt(f),
        }
    }
}
