//! A report as plain text. The answer comes last, where a terminal leaves it in view.

use comfy_table::{CellAlignment, ColumnConstraint, Width, presets};

use super::document::Document;
use super::table::Table;
use crate::text;

/// Longer notes are broken into lines.
const WIDEST_CELL: u16 = 80;
/// A table of more columns puts the last word of each header on a second line.
const MOST_LEVEL_HEADERS: usize = 10;

pub fn render(document: &Document) -> String {
    let sentences = document
        .alerts
        .iter()
        .chain(&document.answer)
        .map(|sentence| text::plain(sentence));
    let tables = document.brief.iter().map(table);
    text::joined(tables.chain([text::joined(sentences, "\n")]), "\n\n")
}

pub fn table(table: &Table) -> String {
    let mut grid = comfy_table::Table::new();
    grid.load_preset(presets::NOTHING);
    let lines = if table.headers.len() > MOST_LEVEL_HEADERS {
        2
    } else {
        1
    };
    grid.set_header(table.headers.iter().map(|header| {
        let name = text::plain(&header.name);
        let mut parts: Vec<&str> = name.rsplitn(lines, ' ').collect();
        parts.reverse();
        parts.join("\n")
    }));
    for row in &table.rows {
        grid.add_row(row.iter().map(|cell| text::plain(&cell.text)));
    }
    for (column, header) in grid.column_iter_mut().zip(&table.headers) {
        column.set_padding((0, 2));
        if header.numeric {
            column.set_cell_alignment(CellAlignment::Right);
        } else if header.name != "case" {
            column.set_constraint(ColumnConstraint::UpperBoundary(Width::Fixed(WIDEST_CELL)));
        }
    }
    format!("{}\n{}", text::plain(&table.caption()), grid.trim_fmt())
}
