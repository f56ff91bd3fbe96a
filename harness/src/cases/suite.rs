//! The suites that are compiled in.

use super::{Case, parse_line, survey};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Suite {
    /// Every operation, in cache and in main memory
    Quick,
    /// One case of each kind, for a regression gate
    Ci,
    /// Moves that well-known models make
    Reference,
    /// Working sets from 16 KiB to 512 MiB
    #[value(alias = "size")]
    Sizes,
    /// 1 to 65 channels
    #[value(alias = "channel")]
    Channels,
    /// Bias and mean in each layout
    Compute,
    /// The 20 conversions that speed is stated on
    Convert,
    /// KV pages, embedding rows, borders and block scales of well-known models
    Serving,
    /// Gathers and scatters of 16 MiB, in blocks from 64 bytes to 64 KiB
    Paging,
    /// Ordinary cases of every kind, drawn from `--seed`
    Survey,
}

impl Suite {
    pub(crate) fn cases(self) -> Vec<Case> {
        self.cases_from(survey::DEFAULT_SEED)
    }

    /// Only the survey depends on the seed.
    pub(crate) fn cases_from(self, seed: u64) -> Vec<Case> {
        match self {
            Self::Survey => survey::cases(seed),
            _ => parse(self.text().lines()),
        }
    }

    /// Those of its cases that are also measured on buffers as from `malloc`.
    pub(crate) fn also_misaligned(self) -> Vec<Case> {
        parse(
            self.text()
                .lines()
                .filter(|line| line.ends_with("# also misaligned")),
        )
    }

    fn text(self) -> &'static str {
        match self {
            Self::Survey => "",
            Self::Quick => include_str!("suites/quick.txt"),
            Self::Ci => include_str!("suites/ci.txt"),
            Self::Reference => include_str!("suites/reference.txt"),
            Self::Sizes => include_str!("suites/sizes.txt"),
            Self::Channels => include_str!("suites/channels.txt"),
            Self::Compute => include_str!("suites/compute.txt"),
            Self::Convert => include_str!("suites/convert.txt"),
            Self::Serving => include_str!("suites/serving.txt"),
            Self::Paging => include_str!("suites/paging.txt"),
        }
    }
}

fn parse<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<Case> {
    let cases = |line| parse_line(line).expect("a test reads every suite");
    lines.flat_map(cases).map(Case::unspelled).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use clap::ValueEnum;

    use super::*;
    use crate::cases::Op;

    #[test]
    fn every_suite_holds_distinct_cases() {
        let counts = [20, 23, 51, 64, 130, 18, 20, 12, 22, 192];
        assert_eq!(Suite::value_variants().len(), counts.len());
        for (suite, count) in Suite::value_variants().iter().zip(counts) {
            let cases = suite.cases();
            assert_eq!(cases.len(), count, "{suite:?}");
            assert_eq!(cases.iter().collect::<HashSet<_>>().len(), count);
            assert!(cases.iter().all(|case| case.skip_reason().is_none()));
        }
    }

    #[test]
    fn quick_takes_each_move_from_cache_to_main_memory() {
        for op in [Op::Copy, Op::Reorder, Op::ZeroPad] {
            let cases = Suite::Quick.cases().into_iter().filter(|c| c.op == op);
            let sizes: Vec<_> = cases.map(|c| c.src_len() + c.dst.byte_size()).collect();
            assert!(sizes.iter().any(|&size| size < 4 << 20), "{op}");
            assert!(sizes.iter().any(|&size| size > 128 << 20), "{op}");
            assert!(sizes.iter().all(|&size| size < 256 << 20), "{op}");
        }
    }
}
