//! The tables that a case gathers and scatters by, and where they put each element.

use std::collections::HashMap;

use layoutbench_layouts::{Paging, Tables};

use super::Case;

/// The gather's table and the scatter's. Each is empty unless the case has that option.
#[derive(Clone, Default)]
pub(crate) struct DrawnTables([Vec<usize>; 2]);

impl DrawnTables {
    /// The same in every run, so that two builds get the same work.
    pub(crate) fn of(case: &Case) -> Self {
        let mut random = fastrand::Rng::with_seed(0);
        let mut table = |paging| draw(paging, &mut random);
        Self(case.pagings().map(|it| it.map_or(Vec::new(), &mut table)))
    }

    /// Tables that name another entry at every position.
    pub(crate) fn others(&self, case: &Case) -> Self {
        let mut others = self.clone();
        for (table, paging) in others.0.iter_mut().zip(case.pagings()) {
            let entries = paging.map_or(1, |paging| paging.entries);
            (table.iter_mut()).for_each(|entry| *entry = (*entry + 1) % entries);
        }
        others
    }

    pub(crate) fn get(&self) -> Tables<'_> {
        let [gather, scatter] = &self.0;
        Tables { gather, scatter }
    }

    /// The addresses stay, so that only the contents tell an engine that the tables are new.
    pub(crate) fn overwrite(&mut self, tables: Tables) {
        self.0[0].copy_from_slice(tables.gather);
        self.0[1].copy_from_slice(tables.scatter);
    }

    /// The source's index for this index of the move.
    pub(crate) fn read_at(&self, case: &Case, index: &[usize]) -> Vec<usize> {
        let mut read = case.flipped(index);
        if let Some(Paging { dim, .. }) = case.conversion.gather() {
            read[dim] = self.get().gather[read[dim]];
        }
        read
    }

    /// The destination's index for this index of the move.
    pub(crate) fn written_at(&self, case: &Case, index: &[usize]) -> Vec<usize> {
        let along = |dim: usize| match case.conversion.scatter() {
            Some(paging) if paging.dim == dim => self.get().scatter[index[dim]],
            _ => case.conversion.border(dim)[0] + index[dim],
        };
        (0..index.len()).map(along).collect()
    }

    /// The inverse of [`Self::written_at`]. The error says what a write to another place is.
    pub(crate) fn moved_to(
        &self,
        case: &Case,
        place: &[usize],
    ) -> Result<Vec<usize>, &'static str> {
        let mut index = place.to_vec();
        if let Some(Paging { dim, .. }) = case.conversion.scatter() {
            let position = self.get().scatter.iter().position(|&it| it == place[dim]);
            index[dim] = position.ok_or("wrote to an entry that the table does not name,")?;
        }
        if place.iter().zip(case.dst.dims()).any(|(at, end)| at >= end) {
            return Err("dirty padding");
        }
        for (dim, extent) in case.dims().into_iter().enumerate() {
            let inside = index[dim].checked_sub(case.conversion.border(dim)[0]);
            index[dim] = inside.filter(|&at| at < extent).ok_or("dirty border")?;
        }
        Ok(index)
    }
}

/// The start of a shuffle of all entries, of which only the displaced ones are stored. A table with
/// more indices than entries goes on with further shuffles.
fn draw(Paging { entries, count, .. }: Paging, random: &mut fastrand::Rng) -> Vec<usize> {
    let mut displaced = HashMap::new();
    let next = |position: usize| {
        let first = position % entries;
        let chosen = random.usize(first..entries);
        let replacement = displaced.remove(&first).unwrap_or(first);
        match chosen == first {
            true => replacement,
            false => displaced.insert(chosen, replacement).unwrap_or(chosen),
        }
    };
    (0..count).map(next).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn tables_are_shuffled_and_repeat_only_when_they_must() {
        for entries in [40, 100, 101, 1 << 40] {
            let line = format!("copy u8 100x2 ab gather=a:{entries} scatter=a:100");
            let case: Case = line.parse().unwrap();
            let drawn = DrawnTables::of(&case);
            let others = drawn.others(&case);
            for tables in [drawn.get(), others.get()] {
                case.conversion.check_tables(tables).unwrap();
                assert!(!tables.gather.is_sorted() && tables.gather != tables.scatter);
                for shuffle in tables.gather.chunks(entries) {
                    assert_eq!(HashSet::<_>::from_iter(shuffle).len(), shuffle.len());
                }
            }
            assert!((drawn.get().gather.iter().zip(others.get().gather)).all(|(a, b)| a != b));
            assert_eq!(drawn.0, DrawnTables::of(&case).0);
        }
    }
}
