//! Choices that measuring made, kept for later plans.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;
use std::{fmt, fs, io, path::Path};

use crate::machine::cpu_name;
use crate::plan::parse_target;
use crate::{Error, Plan};

const HEADER: &str = "layoutbench wisdom";
const VERSION: &str = "1";

/// A file's size is checked before it is read. This holds a few hundred thousand choices.
const MOST_BYTES: u64 = 64 << 20;

/// Saved choices, by CPU and case. Cloning one is cheap.
///
/// `Display` and `FromStr` write and read the text that `layoutbench tune` saves. A choice is
/// checked against its job like any [recipe](Plan::with_recipe), so no text can make a plan
/// write a wrong byte; one that does not suit leaves the job to the options' effort.
///
/// ```
/// use layoutbench_kernels::{Effort, Options, Plan, Wisdom};
/// use layoutbench_layouts::{DType, Descriptor};
///
/// let rows = Descriptor::new(DType::F32, &[100, 70], "ab")?;
/// let columns = rows.with_layout("ba")?;
/// let measured = Plan::reorder(&rows, &columns, &Options::default().with_effort(Effort::Measure))?;
/// let mut wisdom = Wisdom::default();
/// wisdom.insert(&measured);
///
/// let saved: Wisdom = wisdom.to_string().parse()?;
/// let plan = Plan::reorder(&rows, &columns, &Options::default().with_wisdom(&saved))?;
/// assert!(plan.is_from_wisdom());
/// assert_eq!(plan.recipe(), measured.recipe());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Wisdom {
    /// For each CPU, the recipe of each case.
    cpus: Arc<BTreeMap<String, BTreeMap<String, String>>>,
}

impl Wisdom {
    /// Reads a file, which may be in UTF-8 or, after a byte-order mark, in UTF-16.
    pub fn read(path: impl AsRef<Path>) -> io::Result<Self> {
        let invalid = |message: String| io::Error::new(io::ErrorKind::InvalidData, message);
        let mut bytes = Vec::new();
        io::Read::read_to_end(
            &mut io::Read::take(fs::File::open(path)?, MOST_BYTES + 1),
            &mut bytes,
        )?;
        if bytes.len() as u64 > MOST_BYTES {
            return Err(invalid("wisdom may be 64 MiB at most".to_owned()));
        }
        let utf16 = |pairs: &[u8], unit: fn([u8; 2]) -> u16| {
            String::from_utf16_lossy(&Vec::from_iter(
                pairs.as_chunks().0.iter().copied().map(unit),
            ))
        };
        let text = match &bytes[..] {
            [0xff, 0xfe, pairs @ ..] => utf16(pairs, u16::from_le_bytes),
            [0xfe, 0xff, pairs @ ..] => utf16(pairs, u16::from_be_bytes),
            _ => String::from_utf8_lossy(&bytes).into_owned(),
        };
        text.parse()
            .map_err(|error: Error| invalid(error.to_string()))
    }

    /// Keeps the choices of a plan that was made with [`Effort::Measure`](crate::Effort) or with
    /// wisdom, in place of earlier ones for its case. For any other plan it does nothing.
    pub fn insert(&mut self, plan: &Plan) {
        if let Some(case) = plan.wisdom_key() {
            let own = Arc::make_mut(&mut self.cpus).entry(cpu_name().to_owned());
            own.or_default().insert(case.to_owned(), plan.recipe());
        }
    }

    /// The number of choices for this CPU.
    pub fn usable(&self) -> usize {
        self.cpus.get(cpu_name()).map_or(0, BTreeMap::len)
    }

    /// A sentence for the user, if there are choices for other CPUs, which are ignored.
    pub fn note(&self) -> Option<String> {
        let others = self.cpus.iter().filter(|(cpu, _)| *cpu != cpu_name());
        let counts: Vec<_> =
            (others.map(|(cpu, cases)| format!("{} for {cpu:?}", cases.len()))).collect();
        let (others, own) = (counts.join(", "), cpu_name());
        (!counts.is_empty())
            .then(|| format!("choices for another CPU are ignored ({others}); this one is {own:?}"))
    }

    pub(crate) fn recipe(&self, case: &str) -> Option<&str> {
        Some(self.cpus.get(cpu_name())?.get(case)?)
    }
}

impl FromStr for Wisdom {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut cpus: BTreeMap<String, BTreeMap<String, String>> = BTreeMap::new();
        let (mut has_header, mut cpu) = (false, None);
        let fault = |line, reason| Err(Error::BadWisdom { line, reason });
        let not_wisdom =
            "it must start with `layoutbench wisdom 1`, as `layoutbench tune` writes it";
        for (line, number) in text.replace("\r\n", "\n").split(['\n', '\r']).zip(1..) {
            // Files may be joined, so a header and its byte-order mark may come again.
            let line =
                Vec::from_iter(line.trim_start_matches('\u{feff}').split_whitespace()).join(" ");
            if line.is_empty() || line.starts_with('#') {
                continue;
            } else if let Some(version) = line.strip_prefix(HEADER) {
                if version.trim() != VERSION {
                    return fault(
                        number,
                        "this release reads version 1 only; run `layoutbench tune` again",
                    );
                }
                (has_header, cpu) = (true, None);
            } else if !has_header {
                return fault(number, not_wisdom);
            } else if let Some(name) = line.strip_prefix("cpu ") {
                cpu = Some(cpus.entry(name.to_owned()).or_default());
            } else {
                let is_recipe = |(_, recipe): &(_, &str)| {
                    recipe.split(';').next().and_then(parse_target).is_some()
                };
                let Some((case, recipe)) = line.split_once(" => ").filter(is_recipe) else {
                    return fault(
                        number,
                        "expected `CASE => RECIPE`; delete the line, or tune again",
                    );
                };
                let Some(cases) = &mut cpu else {
                    return fault(
                        number,
                        "a line `cpu NAME` must come before the first choice",
                    );
                };
                cases.insert(case.to_owned(), recipe.to_owned());
            }
        }
        if !has_header {
            return fault(1, not_wisdom);
        }
        Ok(Self {
            cpus: Arc::new(cpus),
        })
    }
}

impl fmt::Display for Wisdom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADER} {VERSION}")?;
        for (cpu, cases) in self.cpus.iter() {
            writeln!(f, "\ncpu {cpu}")?;
            for (case, recipe) in cases {
                writeln!(f, "{case} => {recipe}")?;
            }
        }
        Ok(())
    }
}
