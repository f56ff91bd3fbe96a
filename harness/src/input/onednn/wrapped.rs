//! A message that a terminal, a mail program or an editor broke over several lines.

use std::sync::LazyLock;

use regex::Regex;

use super::line::{self, Message};

const MAX_PIECES: usize = 64;

pub(super) struct Wrapped {
    pub(super) first_line: u64,
    text: String,
    /// The length of each line so far.
    widths: Vec<usize>,
}

impl Wrapped {
    pub(super) fn new(first_line: u64, text: &str, width: usize) -> Self {
        Self {
            first_line,
            text: text.trim_end().to_owned(),
            widths: vec![width],
        }
    }

    /// Takes `line` if it can be the message's next piece.
    pub(super) fn extend(&mut self, line: &[u8]) -> bool {
        // What follows a space in a message, which wrapping between words drops.
        static WORD: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r"^((diff_)?(src|dst|wei|bia|data|ws)\w*[:_]|f?(in|out|src|wei|bia|dst):|attr-)",
            )
            .expect("the pattern is valid")
        });
        let piece = line::unmarked(line);
        let piece = piece.trim().trim_start_matches(['>', ' ']);
        let fits = match line::parse(&self.text) {
            Message::CutOff { .. } => !piece.is_empty() && line::find_marker(line).is_none(),
            // A line of the full width may have ended inside the time.
            Message::Call(_) => {
                let is_number = |c: char| c.is_ascii_digit() || ".e-+".contains(c);
                self.widths.last() == self.widths.first()
                    && !piece.is_empty()
                    && piece.chars().all(is_number)
            }
            _ => false,
        };
        if !fits || self.widths.len() == MAX_PIECES || piece.len() > line::LONGEST {
            return false;
        }
        if WORD.is_match(piece) && !self.text.ends_with([',', '+', ':', '_']) {
            self.text.push(' ');
        }
        self.text += piece;
        self.widths.push(line.trim_ascii_end().len());
        true
    }

    /// The width at which it was wrapped, if it was.
    pub(super) fn width(&self) -> Option<usize> {
        (self.widths.len() > 1).then_some(self.widths[0])
    }

    pub(super) fn message(&self) -> Message<'_> {
        // Every word of a message has a colon or starts a field; those of other output do not.
        let mut words = self.text.split_whitespace();
        match line::parse(&self.text) {
            Message::Call(_) | Message::Damaged { .. }
                if self.width().is_some()
                    && !words.all(|word| word.contains(':') || word.starts_with(',')) =>
            {
                Message::CutOff { may_be_move: true }
            }
            message => message,
        }
    }
}
