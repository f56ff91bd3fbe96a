//! The page and the JUnit file, from templates that escape whatever is put into them.

use std::sync::LazyLock;

use anyhow::Result;
use minijinja::{Environment, Value, context};
use regex::Regex;
use serde::Serialize;

use super::document::Document;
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
        let tensor = r"[a-z]+\d\w* [\d{][\dx{}.]* (?:strides:)?\w+";
        let case = format!(
            r"\b(?:reorder {tensor} (?:strides:)?\w+|(?:copy|zero-pad|bias|mean) {tensor})"
        );
        Regex::new(&case).expect("the pattern is valid")
    });
    let mut cases = CASE.find_iter(sentence).map(|case| case.as_str());
    let parts = |prose| [prose, cases.next().unwrap_or_default()].map(String::from);
    CASE.split(sentence).flat_map(parts).collect()
}
