//! A few rows of a tensor's memory: its start, its first padding and its end.

use std::collections::BTreeSet;

use layoutbench_layouts::Descriptor;

use super::letter;

const WIDTH: usize = 16;

/// The layout must not be empty.
pub(super) fn draw(layout: &Descriptor) -> String {
    let slots = match layout.has_gaps() {
        true => layout.byte_size() / layout.dtype().size(),
        false => layout.padded_dims().iter().product(),
    };
    let last_row = (slots - 1) / WIDTH;
    let mut rows: BTreeSet<usize> = [0, 1, 2, last_row].into();
    if let Some(row) = first_padding(layout).map(|offset| offset / WIDTH) {
        rows.extend([row, row + 1]);
    }
    rows.retain(|&row| row <= last_row);

    let dim = innermost_dim(layout);
    let cell_width = (layout.dims()[dim] - 1).to_string().len();
    let offset_width = (last_row * WIDTH).to_string().len().max("offset".len());
    let mut lines = vec![format!(
        "{:>offset_width$}  each element's index along {}{}",
        "offset",
        letter(dim),
        match (layout.has_padding(), layout.has_gaps()) {
            (true, _) => "; . is padding",
            (_, true) => "; _ is a gap",
            _ => "",
        }
    )];
    for &row in &rows {
        if row > 0 && !rows.contains(&(row - 1)) {
            lines.push(format!("{:>offset_width$}", ":"));
        }
        let mut cells = String::new();
        let mut first = None;
        for offset in (row * WIDTH..slots).take(WIDTH) {
            let cell = match layout.index_at(offset) {
                None => "_".to_owned(),
                Some(index) if is_padding(layout, &index) => ".".to_owned(),
                Some(index) => {
                    first.get_or_insert_with(|| format!("   from {index:?}"));
                    index[dim].to_string()
                }
            };
            cells += &format!(" {cell:>cell_width$}");
        }
        let (offset, width) = (row * WIDTH, WIDTH.min(slots) * (cell_width + 1));
        let line = format!(
            "{offset:offset_width$} {cells:width$}{}",
            first.unwrap_or_default()
        );
        lines.push(line.trim_end().to_owned());
    }
    lines.join("\n")
}

/// The dim that changes from one element to the next.
fn innermost_dim(layout: &Descriptor) -> usize {
    let blocked = layout.blocks().iter().map(|block| block.dim);
    let mut dims = layout.order().iter().copied().chain(blocked);
    dims.rfind(|&dim| layout.padded_dims()[dim] > 1)
        .unwrap_or(0)
}

fn first_padding(layout: &Descriptor) -> Option<usize> {
    let padded = (0..layout.rank()).filter(|&dim| layout.dims()[dim] < layout.padded_dims()[dim]);
    let first_along = |dim: usize| {
        let mut index = vec![0; layout.rank()];
        index[dim] = layout.dims()[dim];
        layout.offset(&index)
    };
    padded.map(first_along).min()
}

fn is_padding(layout: &Descriptor, index: &[usize]) -> bool {
    index
        .iter()
        .zip(layout.dims())
        .any(|(i, extent)| i >= extent)
}

#[cfg(test)]
mod tests {
    use layoutbench_layouts::{DType, Descriptor};

    fn draw(dims: &[usize], layout: &str) -> String {
        super::draw(&Descriptor::new(DType::F32, dims, layout).unwrap())
    }

    #[test]
    fn padding_is_shown_wherever_it_starts() {
        let expected = "\
offset  each element's index along b; . is padding
     0  0 1 2 3 0 1 2 3 0 1 2 3 0 1 2 3   from [0, 0, 0]
    16  0 1 2 3 0 1 2 3 0 1 2 3 0 1 2 3   from [0, 0, 4]
    32  0 1 2 3 0 1 2 3 0 1 2 3 0 1 2 3   from [0, 0, 8]
     :
   400  4 5 . . 4 5 . . 4 5 . . 4 5 . .   from [0, 4, 0]
   416  4 5 . . 4 5 . . 4 5 . . 4 5 . .   from [0, 4, 4]
     :
   784  4 5 . . 4 5 . . 4 5 . . 4 5 . .   from [0, 4, 96]";
        assert_eq!(draw(&[1, 6, 100], "aBc4b"), expected);
    }

    #[test]
    fn gaps_are_not_padding() {
        let picture = draw(&[2, 3], "strides:5x1");
        assert!(
            picture.ends_with("0  0 1 2 _ _ 0 1 2   from [0, 0]"),
            "{picture}"
        );
    }
}
