//! `summary.md`: the answer and the main tables, short enough to be a comment on a pull request.

use std::sync::LazyLock;

use regex::Regex;

use super::document::Document;
use super::sections::method::Provenance;
use super::table::{Cell, Header, Table, Tone};
use crate::text;

/// GitHub refuses a comment of more than 65,536 characters.
const MOST_BYTES: usize = 60_000;
const MOST_ROWS: usize = 60;
const MOST_COLUMNS_OF_TEXT: usize = 600;
const CUT: &str = "Cut for length: report.html has the rest.";

pub fn render(document: &Document) -> String {
    let mut blocks = vec![format!("## {}", escaped(&document.title))];
    let alerts = document.alerts.iter().map(escaped);
    blocks.extend(alerts.map(|alert| format!("> **{alert}**")));
    blocks.push(bullets(&document.answer));
    if let Some((file, plot)) = document.files.first().filter(|_| !document.judges) {
        blocks.push(format!("![{}]({file})", escaped(&plot.description)));
    }
    // A page is read from the top, so the summaries come before the rows.
    let mut tables: Vec<&Table> = document.brief.iter().collect();
    tables.sort_by_key(|table| table.title.starts_with("Measurements"));
    blocks.extend(tables.into_iter().map(table));
    if document.judges {
        blocks.extend(document.sections[0].remarks.iter().map(escaped));
    }
    blocks.extend(document.provenance.iter().map(provenance));

    let mut length = 0;
    let too_long = blocks.iter().position(|block| {
        length += block.len() + 2;
        length > MOST_BYTES
    });
    if let Some(first) = too_long {
        blocks.splice(first.., [CUT.to_owned()]);
    }
    text::joined(blocks, "\n\n") + "\n"
}

fn bullets(items: &[String]) -> String {
    let lines = items.iter().map(|item| format!("- {}", escaped(item)));
    text::joined(lines, "\n")
}

fn table(table: &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let cell = |cell: &Cell| match cell.tone {
        Tone::Bad => format!("**{}**", escaped(&cell.text)),
        _ => escaped(&cell.text),
    };
    let header = |h: &Header| {
        (
            escaped(&h.name),
            if h.numeric { "--:" } else { "---" }.into(),
        )
    };
    let (names, rules) = table.headers.iter().map(header).unzip();
    let caption = format!("### {}\n", escaped(table.caption()));
    let mut lines = vec![caption, line(names), line(rules)];
    let (shown, all) = (table.rows.iter().take(MOST_ROWS), table.rows.len());
    lines.extend(shown.map(|row| line(row.iter().map(cell).collect())));
    if all > MOST_ROWS {
        lines.push(format!(
            "\nThe first {MOST_ROWS} of {all} rows; report.html has them all."
        ));
    }
    lines.join("\n")
}

fn provenance(run: &Provenance) -> String {
    let facts = run.facts.iter().map(|(name, is)| format!("{name}: {is}"));
    let facts = bullets(&facts.collect::<Vec<_>>());
    // Only a line of backticks could end the block, and the command is one line that starts otherwise.
    let command = text::plain(&run.command);
    let command = command.trim_start_matches(['`', ' ']);
    format!(
        "<details><summary>Host and command</summary>\n\n{facts}\n\n```sh\n{command}\n```\n\n</details>"
    )
}

/// Text that GitHub shows as it is: no markup, link, mention, reference, emoji or formula.
fn escaped(text: impl AsRef<str>) -> String {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)[\\`*\[\]|~$#]|\b_+|_+\b|^\s*[-+=](?:\D|$)|^\s*\d+[.)](?:\s|$)|:/|\bwww\.")
            .expect("the pattern is valid")
    });
    static REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)(@|#|\bgh-|:)([\w+-])").expect("the pattern is valid"));

    let text = text::shortened(&text::plain(text.as_ref()), MOST_COLUMNS_OF_TEXT);
    // These are found after escapes are undone, so it takes a character of no width to stop them.
    let text = REFERENCE.replace_all(&text, |found: &regex::Captures| {
        let is_clock = &found[1] == ":" && found[2].starts_with(|c: char| c.is_ascii_digit());
        [&found[1], text::when(!is_clock, "\u{200b}"), &found[2]].concat()
    });
    let text = MARKUP.replace_all(&text, |found: &regex::Captures| {
        let escape = |c: char| format!("{}{c}", text::when(c.is_ascii_punctuation(), "\\"));
        found[0].chars().map(escape).collect::<String>()
    });
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::escaped;

    #[test]
    fn markup_is_escaped_and_ordinary_text_is_not() {
        for (text, expected) in [
            (
                "reorder f8_e4m3 3x2 ab strides:4x1 (+6.0%)",
                "reorder f8_e4m3 3x2 ab strides:4x1 (+6.0%)",
            ),
            ("a|b\n# *c* _d_", r"a\|b \# \*c\* \_d\_"),
            ("<img src=x> &lt;", "&lt;img src=x&gt; &amp;lt;"),
            (r"![a](b) `c` \", r"!\[a\](b) \`c\` \\"),
            (
                "https://a.example www.a.example",
                r"https\:\//a.example www\.a.example",
            ),
            (
                "@someone #12 :tada:",
                "@\u{200b}someone \\#\u{200b}12 :\u{200b}tada:",
            ),
            ("1. a", r"1\. a"),
            ("- a", r"\- a"),
            ("-5.0%", "-5.0%"),
        ] {
            assert_eq!(escaped(text), expected);
        }
    }
}
