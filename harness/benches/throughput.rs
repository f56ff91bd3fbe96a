//! `cargo bench`. Given no function of a user's, it times the project's own kernels: a criterion group
//! for each operation, and one for each pair of NUMA nodes.

layoutbench::main!();
