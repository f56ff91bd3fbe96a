//! The options in force, and the cases they make of a dims token.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, anyhow, bail, ensure};
use layoutbench_layouts::DType;

use crate::cases::{Case, Op};
use crate::input::attributes::{self, Attributes, layout};
use crate::input::tally::Move;

/// The most problems that one dims token may stand for.
const MAX_PRODUCT: usize = 1_000_000;
const MAX_ITEMS: usize = 1000;

const REORDER: &[&str] = &[
    "sdt",
    "ddt",
    "stag",
    "dtag",
    "strides",
    "oflag",
    "cross-engine",
];
const ZERO_PAD: &[&str] = &["dt", "tag"];

/// Options about how benchdnn runs a problem, not about what is moved.
const IGNORED: &str = "allow-enum-tags-only attr-same-pd-check buffer-prefix canonical \
    check-ref-impl cold-cache cpu-isa-hints ctx-exe ctx-init execution-mode fast-ref \
    fast-ref-gpu fix-times-per-prb global-impl global-skip-impl impl match max-ms-per-prb \
    mem-check memory-kind mode mode-modifier num-streams perf-template repeats-per-prb \
    skip-impl start stream-kind summary verbose def-scales";

#[derive(Default)]
pub(super) struct Options {
    is_zero_pad: bool,
    on_gpu: bool,
    /// Comma lists by option. An empty item is the default.
    lists: BTreeMap<String, Vec<String>>,
}

impl Options {
    /// Takes `--NAME=VALUE`.
    pub(super) fn set(&mut self, name: &str, value: &str) -> Result<()> {
        // benchdnn ignores the letter case of every value but a tag.
        let lower = value.to_ascii_lowercase();
        let value = if name.ends_with("tag") { value } else { &lower };
        match name {
            "reset" => self.lists.clear(),
            "reorder" | "zeropad" => self.is_zero_pad = name == "zeropad",
            "engine" => self.on_gpu = value.starts_with("gpu"),
            // Early versions of the reorder driver have it, with these values.
            "alg"
                if value
                    .split(',')
                    .all(|alg| alg.starts_with("ref") || alg.starts_with("boot")) => {}
            // Only the drivers with several sources list them with colons.
            _ if name == "alg" || (matches!(name, "sdt" | "stag") && value.contains(':')) => bail!(
                "`--{name}={value:.40}` belongs to another driver of benchdnn; only reorder and zeropad are read"
            ),
            _ if IGNORED.split(' ').any(|ignored| ignored == name) => {}
            _ if attributes::is_harmless(name) => {}
            _ => {
                // Files do not name their driver, but no option belongs to both.
                if REORDER.contains(&name) || ZERO_PAD.contains(&name) {
                    self.is_zero_pad = ZERO_PAD.contains(&name);
                } else if !is_attribute(name) {
                    bail!(unknown(name));
                }
                ensure!(
                    self.lists.len() < 64,
                    "there are more than 64 options in force"
                );
                let items = value.split(',').map(str::to_owned);
                ensure!(
                    items.clone().count() <= MAX_ITEMS,
                    "`--{name}` lists more than {MAX_ITEMS} values, the limit"
                );
                self.lists.insert(name.to_owned(), items.collect());
            }
        }
        Ok(())
    }

    pub(super) fn check_product(&self) -> Result<()> {
        let lengths = self.lists.values().map(Vec::len);
        ensure!(
            lengths.fold(1, usize::saturating_mul) <= MAX_PRODUCT,
            "the option lists multiply to more than {MAX_PRODUCT} problems, the limit for one shape"
        );
        Ok(())
    }

    /// Passes `found` each move, and a reason for each group of problems that are none. Options
    /// that rule a problem out are not multiplied with the others.
    pub(super) fn expand(
        &self,
        dims: &[usize],
        mut found: impl FnMut(Result<Move>) -> Result<()>,
    ) -> Result<()> {
        if self.on_gpu {
            return found(Err(attributes::on_gpu("--engine=gpu")));
        }
        let crossings = || self.items("cross-engine", "none");
        if crossings().any(|engines| engines != "none") {
            found(Err(attributes::on_gpu("--cross-engine")))?;
        }
        let attributes = self.attributes(&mut found)?;
        if crossings().all(|engines| engines != "none") || attributes.is_empty() {
            return Ok(());
        }
        if self.is_zero_pad {
            if attributes.iter().any(|set| *set != Attributes::default()) {
                found(Err(anyhow!("a zero-pad takes no attributes")))?;
            }
            for dtype in self
                .items("dt", "f32")
                .filter(|_| attributes.contains(&Attributes::default()))
            {
                for tag in self.items("tag", "abx") {
                    let layout =
                        attributes::dtype(dtype).and_then(|dtype| layout(dtype, dims, tag, ""));
                    found(layout.and_then(|layout| Ok(Case::on(Op::ZeroPad, layout)?.into())))?;
                }
            }
            return Ok(());
        }
        for (from, to) in self.pairs(["sdt", "ddt"], "f32") {
            match (attributes::dtype(from), attributes::dtype(to)) {
                (Ok(from), Ok(to)) => self.reorders([from, to], dims, &attributes, &mut found)?,
                (Err(reason), _) | (_, Err(reason)) => found(Err(reason))?,
            }
        }
        Ok(())
    }

    /// Every distinct combination of the attributes' lists that a case can express.
    fn attributes(
        &self,
        found: &mut impl FnMut(Result<Move>) -> Result<()>,
    ) -> Result<Vec<Attributes>> {
        let mut sets = vec![Attributes::default()];
        for (name, values) in self.lists.iter().filter(|(name, _)| is_attribute(name)) {
            let mut extended = Vec::new();
            for value in values {
                let with_value = |set: &Attributes| {
                    let mut set = set.clone();
                    set.add(name, value).map(|()| set)
                };
                match sets.iter().map(with_value).collect::<Result<Vec<_>>>() {
                    Ok(more) => extended.extend(more),
                    Err(reason) => found(Err(reason))?,
                }
            }
            let mut seen = HashSet::new();
            extended.retain(|set| seen.insert(set.clone()));
            sets = extended;
        }
        Ok(sets)
    }

    fn reorders(
        &self,
        types: [DType; 2],
        dims: &[usize],
        attributes: &[Attributes],
        found: &mut impl FnMut(Result<Move>) -> Result<()>,
    ) -> Result<()> {
        for (from, to) in self.pairs(["stag", "dtag"], "abx") {
            for strides in self.items("strides", ":") {
                let layouts = || {
                    let (src, dst) = strides
                        .split_once(':')
                        .context("--strides is not SRC:DST")?;
                    Ok((
                        layout(types[0], dims, from, src)?,
                        layout(types[1], dims, to, dst)?,
                    ))
                };
                match layouts() {
                    Ok((src, dst)) => attributes
                        .iter()
                        .try_for_each(|set| found(set.apply(src.clone(), dst.clone())))?,
                    Err(reason) => found(Err(reason))?,
                }
            }
        }
        Ok(())
    }

    fn pairs<'a>(
        &'a self,
        [from, to]: [&'a str; 2],
        default: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        let with_each = move |from| self.items(to, default).map(move |to| (from, to));
        self.items(from, default).flat_map(with_each)
    }

    fn items<'a>(
        &'a self,
        name: &str,
        default: &'a str,
    ) -> impl Iterator<Item = &'a str> + use<'a> {
        const UNSET: &[String] = &[String::new()];
        let items = self.lists.get(name).map_or(UNSET, Vec::as_slice).iter();
        items.map(move |item| if item.is_empty() { default } else { item })
    }
}

fn is_attribute(name: &str) -> bool {
    name.starts_with("attr-") || matches!(name, "attr" | "oflag")
}

fn unknown(name: &str) -> String {
    let name = format!("{name:.40}");
    let known = REORDER.iter().chain(ZERO_PAD).chain(&["batch", "reset"]);
    let distance = |option: &&&str| strsim::osa_distance(&name, option);
    let nearest = known
        .filter(|option| distance(option) <= 1)
        .min_by_key(distance);
    let hint = nearest.map_or_else(String::new, |option| {
        format!("; did you mean `--{option}`?")
    });
    format!(
        "`--{name}` is not an option of benchdnn's reorder or zeropad, the drivers that are read{hint}"
    )
}
