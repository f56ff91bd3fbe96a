//! The options in force, and the cases they make of a dims token.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use layoutbench_layouts::{DType, Descriptor};

use crate::cases::{Case, Op};
use crate::input::plain;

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
    runtime-dim-mask skip-impl start stream-kind summary verbose alg def-scales";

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
        match name {
            "reset" => self.lists.clear(),
            "reorder" | "zeropad" => self.is_zero_pad = name == "zeropad",
            "engine" => self.on_gpu = value.starts_with("gpu"),
            _ if IGNORED.split(' ').any(|ignored| ignored == name) => {}
            _ if plain::is_harmless(name) => {}
            _ => {
                // Files do not name their driver, but no option belongs to both.
                if REORDER.contains(&name) || ZERO_PAD.contains(&name) {
                    self.is_zero_pad = ZERO_PAD.contains(&name);
                } else if !name.starts_with("attr-") {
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

    /// Passes `found` each plain move, and a reason for each group of problems that are none.
    /// Options that rule a problem out are not multiplied with the others.
    pub(super) fn expand(
        &self,
        dims: &[usize],
        mut found: impl FnMut(Result<Case>) -> Result<()>,
    ) -> Result<()> {
        let mut plain_remains = !self.on_gpu;
        if self.on_gpu {
            found(Err(anyhow::Error::msg(plain::on_gpu("--engine=gpu"))))?;
        }
        for (name, items) in &self.lists {
            let reason = match name.as_str() {
                "cross-engine" => plain::on_gpu("--cross-engine"),
                "oflag" => plain::arithmetic("--oflag"),
                _ if name.starts_with("attr-") => plain::arithmetic(&format!("--{name}")),
                _ => continue,
            };
            let is_default = |item: &String| matches!(item.as_str(), "" | "none");
            plain_remains &= items.iter().any(is_default);
            if !items.iter().all(is_default) {
                found(Err(anyhow::Error::msg(reason)))?;
            }
        }
        if !plain_remains {
            return Ok(());
        }
        for dtype in self.types() {
            match dtype {
                Ok(dtype) => self.moves(dtype, dims).try_for_each(&mut found)?,
                Err(reason) => found(Err(reason))?,
            }
        }
        Ok(())
    }

    fn types(&self) -> Box<dyn Iterator<Item = Result<DType>> + '_> {
        if self.is_zero_pad {
            return Box::new(self.items("dt", "f32").map(|t| plain::same_type(t, t)));
        }
        let pairs = |from| {
            self.items("ddt", "f32")
                .map(move |to| plain::same_type(from, to))
        };
        Box::new(self.items("sdt", "f32").flat_map(pairs))
    }

    fn moves<'a>(
        &'a self,
        dtype: DType,
        dims: &'a [usize],
    ) -> Box<dyn Iterator<Item = Result<Case>> + 'a> {
        let layout = move |tag: &str, strides: &str| -> Result<Descriptor> {
            ensure!(
                !matches!(tag, "any" | "undef"),
                "a hidden layout: `{tag}` leaves it to the library"
            );
            Ok(match strides {
                "" => Descriptor::new(dtype, dims, tag)?,
                _ => Descriptor::new(dtype, dims, &format!("strides:{strides}"))?,
            })
        };
        if self.is_zero_pad {
            let case = move |tag| Ok(Case::on(Op::ZeroPad, layout(tag, "")?)?);
            return Box::new(self.items("tag", "abx").map(case));
        }
        let case = move |from: &str, to: &str, strides: &str| {
            let (src, dst) = strides
                .split_once(':')
                .context("--strides is not SRC:DST")?;
            Ok(Case::reorder(layout(from, src)?, layout(to, dst)?)?)
        };
        Box::new(self.items("stag", "abx").flat_map(move |from| {
            self.items("dtag", "abx").flat_map(move |to| {
                let strides = self.items("strides", ":");
                strides.map(move |strides| case(from, to, strides))
            })
        }))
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

fn unknown(name: &str) -> String {
    let name = format!("{name:.40}");
    let known = REORDER.iter().chain(ZERO_PAD).chain(&["batch", "reset"]);
    let distance = |option: &&&str| strsim::osa_distance(&name, option);
    let hint = match known
        .min_by_key(distance)
        .filter(|option| distance(option) <= 1)
    {
        Some(option) => format!("; did you mean `--{option}`?"),
        None => String::new(),
    };
    format!(
        "`--{name}` is not an option of benchdnn's reorder or zeropad, the drivers that are read{hint}"
    )
}
