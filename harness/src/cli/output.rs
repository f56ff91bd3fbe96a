//! Everything that reaches the terminal: data on stdout, the rest on stderr.
//!
//! Control characters are escaped on the way, so a label or a file name cannot drive the terminal.
//! So is whatever a CI service would take for a command in its log.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::sync::LazyLock;

use anyhow::Context;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

use super::Outcome;
use crate::text;

/// Draws on stderr, and only if that is a terminal.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Writes `text` and a line end to stdout.
///
/// A closed pipe is no error: the command still has files to write and a status to give.
pub(crate) fn print(text: impl Display) -> anyhow::Result<()> {
    match write_line(io::stdout().lock(), text) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Writes a line to stderr.
pub(crate) fn note(text: impl Display) {
    // If stderr is gone there is nowhere left to say so.
    let _ = write_line(io::stderr(), text);
}

/// Prints the help, or what is wrong with the arguments, which quotes them.
pub(super) fn usage(refusal: clap::Error) -> anyhow::Result<Outcome> {
    let text = refusal.to_string();
    if refusal.use_stderr() && printable(&text) != text {
        note(text.trim_end());
    } else {
        let _ = refusal.print();
    }
    Ok(if refusal.use_stderr() {
        Outcome::Unusable
    } else {
        Outcome::Success
    })
}

/// Sends what the other folders say through `log` to stderr.
pub(crate) fn show_log() {
    if log::set_logger(&Stderr).is_ok() {
        log::set_max_level(log::LevelFilter::Info);
    }
}

struct Stderr;

impl log::Log for Stderr {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn log(&self, record: &log::Record) {
        match record.level() {
            _ if !self.enabled(record.metadata()) => {}
            log::Level::Error => note(format_args!("error: {}", record.args())),
            log::Level::Warn => note(format_args!("warning: {}", record.args())),
            _ => note(record.args()),
        }
    }

    fn flush(&self) {}
}

/// A bar of `steps` steps that vanishes when dropped. It starts no thread.
pub(crate) fn progress(steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {elapsed:>3} {wide_msg}")
        .expect("the template is valid");
    let bar = ProgressBar::new(steps as u64).with_style(style);
    BARS.add(bar.with_finish(ProgressFinish::AndClear))
}

fn write_line(mut stream: impl Write, text: impl Display) -> io::Result<()> {
    let line = printable(&text.to_string()) + "\n";
    BARS.suspend(|| stream.write_all(line.as_bytes()))
}

/// The escapes are JSON's, so that JSON on stdout stays valid.
fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() && !matches!(c, '\n' | '\t') {
            shown += &format!("\\u{:04x}", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    text::without_ci_commands(&shown)
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_shown_and_not_sent() {
        assert_eq!(
            super::printable("a\x1b[2J\r\u{9b}×\n\tb"),
            "a\\u001b[2J\\u000d\\u009b×\n\tb"
        );
    }

    #[test]
    fn no_text_becomes_a_command_of_a_ci_service() {
        assert_eq!(
            super::printable("a::b\n  :::error::x ###[group] ##vso[task] ## c"),
            "a::b\n  :\\u003a:error::x ##\\u0023[group] #\\u0023vso[task] ## c"
        );
    }
}
