//! Runs of plans that gather or scatter.

use std::sync::Arc;

use layoutbench_layouts::{self as layouts, Conversion, Descriptor, Tables};

use super::Plan;
use crate::Error;
use crate::pieces::{Paged, Pages};
use crate::workers::CurrentPool;

#[derive(Debug)]
pub(super) struct Paging {
    conversion: Conversion,
    pub sides: [Option<Paged>; 2],
}

impl Paging {
    /// `None` if neither side is paged.
    pub fn new(
        src: &Descriptor,
        dst: &Descriptor,
        conversion: &Conversion,
    ) -> Result<Option<Arc<Self>>, Error> {
        let side = |layout, paging| Paged::new(layout, paging).ok_or(layouts::Error::Overflow);
        let sides = [(src, conversion.gather()), (dst, conversion.scatter())]
            .map(|(layout, paging)| paging.map(|paging| side(layout, paging)).transpose());
        let [source, destination] = sides.map(|side| side.map_err(Error::Conversion));
        let sides = [source?, destination?];
        Ok(sides.iter().any(Option::is_some).then(|| {
            let conversion = conversion.clone();
            Arc::new(Self { conversion, sides })
        }))
    }
}

/// The bytes that a table picks of a tensor's.
pub(super) fn picked(bytes: usize, paging: Option<layouts::Paging>) -> usize {
    paging.map_or(bytes, |paging| {
        (bytes.div_ceil(paging.entries.max(1))).saturating_mul(paging.count)
    })
}

impl Plan {
    /// [`run`](Self::run) for a conversion that gathers or scatters. The tables may differ in every
    /// call. An index that is out of range, or repeated in a scatter, is an error, and nothing is written.
    ///
    /// ```
    /// use layoutbench_kernels::{Options, Plan};
    /// use layoutbench_layouts::{Conversion, DType, Descriptor, Tables};
    ///
    /// // Two rows of four.
    /// let conversion = Conversion::parse(&["gather=a:4"], &[2, 3])?;
    /// let pages = Descriptor::new(DType::U8, &[4, 3], "ab")?;
    /// let rows = Descriptor::new(DType::U8, &[2, 3], "ab")?;
    /// let plan = Plan::convert(&pages, &rows, &conversion, &[], &[], &Options::default())?;
    ///
    /// let (tables, mut out) = (Tables { gather: &[3, 0], scatter: &[] }, [0; 6]);
    /// plan.run_paged(tables, b"aaabbbcccddd", &mut out)?;
    /// assert_eq!(&out, b"dddaaa");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn run_paged(&self, tables: Tables, src: &[u8], dst: &mut [u8]) -> Result<(), Error> {
        self.run_paged_on(&CurrentPool, tables, src, dst)
    }

    #[inline(always)]
    pub(super) fn pages<'a>(&'a self, tables: Tables<'a>) -> Result<Option<Pages<'a>>, Error> {
        if self.paging.is_none() && tables.gather.len() + tables.scatter.len() == 0 {
            return Ok(None);
        }
        self.checked_pages(tables)
    }

    fn checked_pages<'a>(&'a self, tables: Tables<'a>) -> Result<Option<Pages<'a>>, Error> {
        let (paging, plain) = (self.paging.as_deref(), Conversion::default());
        let conversion = paging.map_or(&plain, |paging| &paging.conversion);
        conversion.check_tables(tables).map_err(Error::Conversion)?;
        Ok(paging.map(|paging| Pages {
            sides: &paging.sides,
            tables: [tables.gather, tables.scatter],
        }))
    }

    /// Tables to time it with. Neighbours lie far apart, and none repeats while there are others.
    pub(super) fn sample_tables(&self) -> [Vec<usize>; 2] {
        /// It is prime, so its multiples meet every entry of a shorter buffer.
        const STEP: u128 = 0x9e37_79b9_7f4a_7c55;
        let table = |layouts::Paging { entries, count, .. }| {
            let entry = |nth: u128| (nth * STEP % entries.max(1) as u128) as usize;
            (0..count as u128).map(entry).collect()
        };
        let conversion = self.paging.as_ref().map(|paging| &paging.conversion);
        [Conversion::gather, Conversion::scatter]
            .map(|side| conversion.and_then(side).map_or(Vec::new(), table))
    }
}
