//! The page and the JUnit file, from templates that escape whatever is put into them.

use std::sync::LazyLock;

use anyhow::Result;
use minijinja::{Environment, Value, context};
use regex::Regex;
use serde::Serialize;

use super::document::Document;
use crate::cases::Op;
use crate::text;

pub fn page(document: &Document) -> Result<String> {
    let style = include_str!("templates/page.css");
    let script = include_str!("templates/page.js");
    render(
        include_str!("templates/page.html"),
        context! { document, style, script },
    )
}

pub fn render(template: &str, values: impl Serialize) -> Result<String> {
    let mut environment = Environment::new();
    environment.set_trim_blocks(true);
    environment.add_filter("split_at_cases", split_at_cases);
    environment.set_keep_trailing_newline(true);
    environment.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| minijinja::AutoEscape::Html);
    environment.set_formatter(|output, state, value| match value.as_str() {
        Some(string) if !value.is_safe() => {
            minijinja::escape_formatter(output, state, &Value::from(text::plain(string)))
        }
        _ => minijinja::escape_formatter(output, state, value),
    });
    Ok(environment.render_str(template, values)?)
}

/// Prose and cases in alternation, prose first, so that the page can set cases apart.
fn split_at_cases(sentence: &str) -> Vec<String> {
    static CASE: LazyLock<Regex> = LazyLock::new(|| {
        let extents = r"(?:\d|x|\{[^}]*\})+";
        let layout = r"(?:\[[^]]*\]|\w+(?:(?:[-.]|:-?)\w+)*)";
        let tensor = format!(r"[a-z]+\d\w* {extents} {layout}");
        let two_layouts = format!(r"(?:reorder|convert \w+) {tensor} {layout}");
        let option = r" [a-z]+=(?::?(?:\w|\{[^}]*\}))+";
        let ops = Op::ALL.map(Op::name).join("|");
        let case = format!(r"\b(?:{two_layouts}|(?:{ops}) {tensor})(?:{option})*");
        Regex::new(&case).expect("the pattern is valid")
    });
    let mut cases = CASE.find_iter(sentence).map(|case| case.as_str());
    let parts = |prose| [prose, cases.next().unwrap_or_default()].map(String::from);
    CASE.split(sentence).flat_map(parts).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn cases_are_found_in_sentences_however_they_are_spelt() {
        for case in [
            "copy u8 8x{64..512} row-major gather=a:{32..4} pad=0x1:0x2",
            "copy s4 8x{1..65} row-major",
            "reorder f32 2x3x4x5 torch.channels_last [0, 2, 1, 3]",
            "convert u8 f32 1x3x8x8 strides:921600x1x1920x3 NCHW scale=1x{1..3}x1x1 flip=b",
        ] {
            let parts = super::split_at_cases(&format!("On {case}: 3%, as on {case}."));
            assert_eq!(parts, ["On ", case, ": 3%, as on ", case, ".", ""]);
        }
    }
}
