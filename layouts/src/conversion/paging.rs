//! Moves whose source or destination lies in entries that a table names, as a KV cache's pages do.

use std::collections::HashSet;
use std::fmt;

use crate::{Error, Flips, dims};

/// Up to this many entries, a scatter's table is checked without allocating.
const MOST_ON_STACK: usize = 1 << 16;

/// One side of a move has `entries` along `dim`, and a table picks `count` of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Paging {
    /// The logical dim.
    pub dim: usize,
    /// The buffer's extent along it.
    pub entries: usize,
    /// The move's extent along it, which is the length of the table.
    pub count: usize,
}

/// The tables of one call. Each is empty unless the conversion has that option.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tables<'a> {
    /// For each index along the gather's dim, the entry of the source to read. Entries may repeat.
    pub gather: &'a [usize],
    /// For each index along the scatter's dim, the entry of the destination to write. None may repeat.
    pub scatter: &'a [usize],
}

impl Paging {
    /// Reads `a:4096` for a move of `dims`. The error is the cause.
    pub(crate) fn parse(text: &str, dims: &[usize]) -> Result<Self, String> {
        let letters = Flips::from_bits((1 << dims.len()) - 1).to_string();
        let form = format!("write one of the dims `{letters}` and its entries, as in `a:4096`");
        let (letter, entries) = text.split_once(':').ok_or(form.clone())?;
        let letter = letter.trim().to_ascii_lowercase();
        let dim = letters.find(&letter).filter(|_| letter.len() == 1);
        match (dim, dims::number(entries)) {
            (Some(dim), Ok(0)) if dims[dim] > 0 => Err("there must be an entry to pick".into()),
            (Some(dim), Ok(entries)) => Ok(Self {
                dim,
                entries,
                count: dims[dim],
            }),
            _ => Err(form),
        }
    }

    /// Whether `table` suits a side that is paged like this, or not at all.
    pub(crate) fn check(paging: Option<Self>, name: &str, table: &[usize]) -> Result<(), Error> {
        let (entries, count) = paging.map_or((0, 0), |paging| (paging.entries, paging.count));
        let cause = if table.len() != count {
            let len = table.len();
            format!("the {name}'s table has {len} indices, but the move takes {count}")
        } else if table.iter().max().is_some_and(|&most| most >= entries) {
            let at = table.iter().take_while(|&&index| index < entries).count();
            // A negative index from C or Python reads better as that.
            let index = table[at] as isize;
            format!(
                "index {index}, at {at} in the {name}'s table, is outside its {entries} entries"
            )
        } else {
            return Ok(());
        };
        Err(Error::Table(cause))
    }

    /// Whether a table that passed [`check`](Self::check) names no entry twice.
    pub(crate) fn check_distinct(self, table: &[usize]) -> Result<(), Error> {
        let repeated = if self.entries <= MOST_ON_STACK / 16 {
            first_repeat(table, &mut [0; MOST_ON_STACK / 16 / 64])
        } else if self.entries <= MOST_ON_STACK {
            first_repeat(table, &mut [0; MOST_ON_STACK / 64])
        } else if self.entries / 4096 <= table.len() {
            first_repeat(table, &mut vec![0; self.entries.div_ceil(64)])
        } else {
            let mut seen = HashSet::with_capacity(table.len());
            table.iter().position(|index| !seen.insert(index))
        };
        repeated.map_or(Ok(()), |at| {
            let index = table[at];
            Err(Error::Table(format!(
                "index {index} is repeated, at {at} in the scatter's table; an entry can be written only once"
            )))
        })
    }
}

/// `seen` has a clear bit for each entry.
fn first_repeat(table: &[usize], seen: &mut [u64]) -> Option<usize> {
    table.iter().position(|index| {
        let (word, bit) = (&mut seen[index / 64], 1 << (index % 64));
        std::mem::replace(word, *word | bit) & bit != 0
    })
}

/// `a:4096`.
impl fmt::Display for Paging {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = Flips::from_bits(1_u32.unbounded_shl(self.dim as u32));
        write!(f, "{letter}:{}", self.entries)
    }
}
