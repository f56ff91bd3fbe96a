//! The kernels against the reference, on every instruction set that this CPU has.

#![cfg(unix)]

mod agreement;
mod channels;
mod conformance;
mod conversions;
mod guarded;
mod interface;
mod paging;
mod recipes;
mod strategies;
mod structures;
mod threads;
mod tuning;

use std::io::Write;

use layoutbench_kernels::{Isa, Machine};

/// A pass says nothing of kernels that this CPU cannot run, so the run names them.
#[test]
fn the_instruction_sets_that_were_not_tried_are_named() {
    assert!(Isa::available().contains(&Isa::best()));
    let lacking = [Isa::Avx2, Isa::Avx512, Isa::Neon].into_iter();
    let mut names: Vec<_> = lacking
        .filter(|isa| !isa.is_available())
        .map(Isa::name)
        .collect();
    if Isa::Avx512.is_available() && !Machine::detect().has_vbmi {
        names.push("avx512 with VBMI");
    }
    // The test runner would hide what `eprintln!` writes.
    let names = names.join(", ");
    writeln!(
        std::io::stderr(),
        "note: NOT TESTED, as this CPU lacks them: {names}"
    )
    .unwrap();
}
