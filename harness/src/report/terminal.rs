//! A report as plain text. The answer comes last, where a terminal leaves it in view.

use unicode_width::UnicodeWidthStr;

use super::document::Document;
use super::table::Table;
use crate::text;

/// No line of a table is wider.
const WIDTH: usize = 100;
/// The lines of a screen.
const HEIGHT: usize = 24;
const GAP: &str = "  ";
/// Text is not wrapped to fewer columns than these.
const NARROWEST_TEXT: usize = 32;
/// Nor is a header, unless its cells are narrower and its words shorter.
const NARROWEST_HEADER: usize = 16;

pub fn render(document: &Document) -> String {
    let sentences = document.alerts.iter().chain(&document.answer);
    let sentences = text::joined(sentences.map(|sentence| text::plain(sentence)), "\n");
    let tables = text::joined(document.brief.iter().map(table), "\n\n");
    let fits = tables.lines().count() + sentences.lines().count() < HEIGHT;
    match document.answer_leads && fits {
        true => text::joined([sentences, tables], "\n\n"),
        false => text::joined([tables, sentences], "\n\n"),
    }
}

#[derive(Clone)]
struct Column {
    /// The header, then a cell for each row.
    texts: Vec<String>,
    numeric: bool,
    width: usize,
}

/// Until a table fits: headers wrap, a long last column goes beneath its rows, text wraps, and the
/// columns that are left over go into a further table.
pub fn table(table: &Table) -> String {
    let mut columns = Vec::new();
    for (index, header) in table.headers.iter().enumerate() {
        let cells = table.rows.iter().map(|row| &row[index].text);
        let texts: Vec<_> = [&header.name]
            .into_iter()
            .chain(cells)
            .map(|t| text::plain(t))
            .collect();
        let (numeric, width) = (header.numeric, widest(&texts));
        columns.push(Column {
            texts,
            numeric,
            width,
        });
    }
    let fits = |columns: &[Column]| {
        columns.iter().map(|c| c.width + GAP.len()).sum::<usize>() <= WIDTH + GAP.len()
    };
    if !fits(&columns) {
        for Column { texts, width, .. } in &mut columns {
            *width = widest(texts[0].split(' '))
                .min(NARROWEST_HEADER)
                .max(widest(&texts[1..]));
        }
    }
    let too_wide = columns.len() > 1 && !fits(&columns);
    let beneath = columns.pop_if(|last| too_wide && last.width > NARROWEST_TEXT);
    while !fits(&columns)
        && let Some(widest) = columns.iter_mut().max_by_key(|column| column.width)
        && widest.width > NARROWEST_TEXT
    {
        widest.width -= 1;
    }

    // Headers take back the room that is left.
    for index in 0..columns.len() {
        let whole = columns[index].texts[0].width().max(columns[index].width);
        let narrow = std::mem::replace(&mut columns[index].width, whole);
        if !fits(&columns) {
            columns[index].width = narrow;
        }
    }

    let mut lines = text::wrapped(&text::plain(&table.caption()), WIDTH);
    while !columns.is_empty() {
        let count = (1..=columns.len())
            .rfind(|&count| fits(&columns[..count]))
            .unwrap_or(1);
        let is_last = count == columns.len();
        // A list of sentences has no header.
        for row in usize::from(columns[0].texts[0].is_empty() && count == 1)..=table.rows.len() {
            lines.extend(row_lines(&columns[..count], row));
            if let Some(Column { texts, .. }) = beneath.as_ref().filter(|_| is_last && row > 0)
                && !texts[row].is_empty()
            {
                let note =
                    text::wrapped(&format!("{}: {}", texts[0], texts[row]), WIDTH - GAP.len());
                lines.extend(note.iter().map(|line| format!("{GAP}{line}")));
            }
        }
        // A further table repeats the first column, which names the rows.
        columns.drain(usize::from(!is_last && count > 1)..count);
    }
    lines.join("\n")
}

fn row_lines(columns: &[Column], row: usize) -> Vec<String> {
    let wrap = |column: &Column| match &column.texts[row] {
        text if text.width() <= column.width => vec![text.clone()],
        text => text::wrapped(text, column.width),
    };
    let cells: Vec<Vec<String>> = columns.iter().map(wrap).collect();
    let line = |index: usize| {
        let parts = columns.iter().zip(&cells).map(|(column, cell)| {
            let text = cell.get(index).map_or("", String::as_str);
            let padding = " ".repeat(column.width.saturating_sub(text.width()));
            match column.numeric {
                true => format!("{padding}{text}{GAP}"),
                false => format!("{text}{padding}{GAP}"),
            }
        });
        parts.collect::<String>().trim_end().to_owned()
    };
    (0..cells.iter().map(Vec::len).max().unwrap_or(0))
        .map(line)
        .collect()
}

fn widest<S: AsRef<str>>(texts: impl IntoIterator<Item = S>) -> usize {
    let widths = texts.into_iter().map(|text| text.as_ref().width());
    widths.max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(table: impl Into<Table>) -> Vec<String> {
        let text = super::table(&table.into());
        assert!(text.lines().all(|line| line.width() <= WIDTH), "{text}");
        text.lines().map(String::from).collect()
    }

    #[test]
    fn a_table_that_fits_has_a_line_a_row() {
        let table = Table::of("T", &[("a", 1.5), ("bcd", 20.0)]).column("x", |row| row.0);
        let lines = lines(table.number("of limit", |row| row.1));
        assert_eq!(
            lines,
            ["T", "x    of limit", "a        1.50", "bcd      20.0"]
        );
    }

    #[test]
    fn a_long_note_goes_beneath_its_row_in_one_piece() {
        let (case, note) = ("c".repeat(50), "word ".repeat(16).trim().to_owned());
        let table = Table::of("T", &[()]).column("case", |()| &*case);
        let lines = lines(table.column("note", |()| &*note));
        assert_eq!(lines[2..], [case, format!("  note: {note}")]);
    }

    #[test]
    fn nothing_is_lost_from_a_table_that_is_far_too_wide() {
        let mut table = Table::of("T ".repeat(99), &[()]).column("case", |()| "試q".repeat(90));
        for column in 100..130 {
            table = table.column("a/very/long/path/of/a/library.so", |()| 1000_usize + column);
        }
        let text = lines(table).concat();
        assert!(text.matches('q').count().is_multiple_of(90));
        assert!((1100..1130).all(|cell| text.contains(&cell.to_string())));
    }
}
