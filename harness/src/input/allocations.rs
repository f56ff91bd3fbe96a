//! The largest allocations that XLA lists when a TPU runs out of memory. What they lose to their
//! tiles becomes a zero-pad.
//!
//! ```text
//! 1. Size: 128.00M
//!    Shape: bf16[512,1,256,128]{0,1,3,2:T(4,128)(2,1)}
//!    Unpadded size: 32.00M
//! ```

use anyhow::{Context, Result};
use layoutbench_layouts::logical::Shape;

use super::Workload;
use super::format::{Confidence, Format, Source};
use super::skipped::Skipped;
use super::tally::Tally;
use crate::cases::{Case, Op};
use crate::units;

pub(super) static FORMAT: Format = Format {
    name: "list of XLA's allocations",
    recognize: |line, _| {
        let is_listed = memchr::memmem::find(line, b"Unpadded size: ").is_some();
        (is_listed && !line.starts_with(b"#")).then_some(Confidence::Likely)
    },
    read,
};

fn read(mut source: Source) -> Result<Workload> {
    let (mut tally, mut skipped, mut bytes) = (Tally::default(), Skipped::default(), [0_u64; 2]);
    source.stream(|number, line| {
        let line = String::from_utf8_lossy(line);
        let Some((_, shape)) = line.split_once("Shape: ") else {
            return Ok(());
        };
        let case = || {
            let (shape, _) = Shape::parse_prefix(shape.trim())?;
            let array = shape.as_array().context("a tuple, which has no layout")?;
            anyhow::Ok(Case::on(Op::ZeroPad, array.descriptor()?)?)
        };
        match case() {
            Ok(case) if case.dst.has_padding() => {
                bytes[0] = bytes[0].saturating_add(case.working_set());
                bytes[1] = bytes[1].saturating_add(case.bytes());
                tally.add(case, number, None)?;
            }
            Ok(_) => {}
            Err(reason) => skipped.add(number, &reason.to_string()),
        }
        Ok(())
    })?;
    let [all, padding] = bytes.map(units::bytes);
    Ok(Workload {
        skipped,
        note: Some(format!(
            "Its padded arrays take {all}, of which {padding} are padding."
        )),
        ..Workload::new(&source.name, &FORMAT, tally)
    })
}
