//! A plan's choices as text, and the plans that other choices would give.

use std::fmt;

use super::{Plan, Work};
use crate::Error;
use crate::planner::{Schedule, Step, Target};

/// The most threads that a recipe may ask for.
const MOST_THREADS: usize = 1 << 12;

/// The runners-up that are shown for a step.
const SHOWN: usize = 5;

impl Plan {
    /// A short name of the kernel that does most of the work, such as
    /// `avx2:transpose:lines:streamed`. The wording may change.
    pub fn implementation(&self) -> String {
        let largest = (self.steps().iter()).max_by_key(|step| step.piece.stored_bytes());
        let parts: &[&str] = match (&self.work, largest.map(|step| step.recipe)) {
            (_, Some(recipe)) => &[recipe.family, recipe.tile.0, recipe.stores.name()],
            (Work::Moves(_), _) => &["nothing"],
            (Work::Mean(_), _) => &["mean"],
        };
        format!("{}:{}", self.isa(), parts.join(":"))
    }

    /// Every choice, on one line that [`with_recipe`](Self::with_recipe) reads: the threads and
    /// where the job is taken to lie, then each step after a `;`. The wording may change.
    pub fn recipe(&self) -> String {
        let place = ["cache", "memory"][usize::from(self.target.in_memory)];
        let steps = self.steps().iter().map(|step| format!("; {}", step.recipe));
        format!(
            "threads={} in={place}{}",
            self.threads(),
            String::from_iter(steps)
        )
    }

    /// The same job by another [`recipe`](Self::recipe). Any text is safe to try: it gives an
    /// error, or a plan that writes the same bytes.
    pub fn with_recipe(&self, recipe: &str) -> Result<Self, Error> {
        let plan = self.parse(recipe);
        plan.ok_or_else(|| Error::UnsuitableRecipe(recipe.to_owned()))
    }

    /// The same for a line of wisdom. That may only say whether a conversion comes first or last,
    /// which no recipe says today. Its threads and place then hold, and steps are estimated.
    pub(super) fn with_saved(&self, recipe: &str) -> Option<Self> {
        let names_no_tile = ["; convert first ", "; convert last "];
        if !names_no_tile.iter().any(|step| recipe.contains(step)) {
            return self.parse(recipe);
        }
        let (threads, in_memory) = parse_target(recipe.split(';').next()?)?;
        self.with_target(Target {
            threads,
            in_memory,
            ..self.target
        })
    }

    fn parse(&self, recipe: &str) -> Option<Self> {
        let mut parts = recipe.split(';').map(str::trim);
        let (threads, in_memory) = parse_target(parts.next()?)?;
        let target = Target {
            threads,
            in_memory,
            ..self.target
        };
        let texts: Vec<&str> = parts.collect();
        if texts.len() != self.steps().len() {
            return None;
        }
        self.changed(
            target,
            |Schedule {
                 steps, families, ..
             }| {
                let step = |(step, text): (&Step, _)| step.with_recipe(text, *families, &target);
                let steps = steps.iter().zip(texts).map(step).collect::<Option<_>>()?;
                Some(Schedule::of_steps(steps, *families, &target))
            },
        )
    }

    /// The planner's estimate, in rough cycles per cache line written. It ranks the plans of one
    /// job on as many threads, and predicts no time.
    pub fn estimate(&self) -> f32 {
        let bytes = |step: &Step| step.piece.stored_bytes() as f32;
        let cost: f32 = self
            .steps()
            .iter()
            .map(|step| step.estimate * bytes(step))
            .sum();
        cost / self.steps().iter().map(bytes).sum::<f32>().max(1.0)
    }

    /// Plans for the same job that differ in one of its larger steps, the lowest
    /// [`estimate`](Self::estimate) for that step first.
    pub fn runners_up(&self) -> impl Iterator<Item = Self> {
        let mut changes = Vec::new();
        if let Work::Moves(schedule) = &self.work {
            for index in schedule.major_steps() {
                let others = schedule.steps[index].runners_up(schedule.families, &self.target);
                changes.extend(others.into_iter().map(|step| (index, step)));
            }
        }
        let loss = |(index, step): &(usize, Step)| step.estimate / self.steps()[*index].estimate;
        changes.sort_by(|a, b| loss(a).total_cmp(&loss(b)));
        changes.into_iter().filter_map(|(index, step)| {
            self.changed(self.target, |old| {
                Some(old.with_step(index, step, &self.target))
            })
        })
    }

    /// The same job as the estimate would plan it for another target.
    pub(super) fn with_target(&self, target: Target) -> Option<Self> {
        self.changed(target, |old| Some(old.with_target(&target)))
    }

    fn changed(
        &self,
        target: Target,
        change: impl FnOnce(&Schedule) -> Option<Schedule>,
    ) -> Option<Self> {
        let work = match &self.work {
            Work::Moves(schedule) => Work::Moves(change(schedule)?),
            other => other.clone(),
        };
        Some(Self {
            target: work.limited(target),
            work,
            origin: self.origin.clone(),
            paging: self.paging.clone(),
            ..*self
        })
    }
}

/// The threads, and whether the job lies in main memory.
pub(crate) fn parse_target(text: &str) -> Option<(usize, bool)> {
    let (threads, place) = text.strip_prefix("threads=")?.split_once(' ')?;
    let in_memory = ["in=cache", "in=memory"]
        .iter()
        .position(|&name| name == place.trim())?;
    let threads = threads
        .parse()
        .ok()
        .filter(|count| (1..=MOST_THREADS).contains(count))?;
    Some((threads, in_memory == 1))
}

/// The steps and their recipes; with `{:#}`, the runners-up too.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (isa, threads) = (self.isa(), self.threads());
        let plural = if threads == 1 { "" } else { "s" };
        let place = ["cache", "main memory"][usize::from(self.target.in_memory)];
        write!(f, "{isa} on {threads} thread{plural}, tuned for {place}")?;
        if self.is_from_wisdom() {
            write!(f, ", as saved")?;
        }
        let schedule = match &self.work {
            Work::Moves(_) if self.steps().is_empty() => return write!(f, "\n  nothing to do"),
            Work::Moves(schedule) => schedule,
            Work::Mean(mean) => return write!(f, "\n  {mean}"),
        };
        let major = schedule.major_steps();
        for (index, step) in schedule.steps.iter().enumerate() {
            write!(f, "\n  {}{}", step.kernel, step.walk)?;
            write!(
                f,
                "\n    recipe     estimate {:<5.2}  {}",
                step.estimate, step.recipe
            )?;
            if f.alternate() && major.contains(&index) {
                for other in step
                    .runners_up(schedule.families, &self.target)
                    .iter()
                    .take(SHOWN)
                {
                    write!(
                        f,
                        "\n    runner-up  estimate {:<5.2}  {}",
                        other.estimate, other.recipe
                    )?;
                }
            }
        }
        Ok(())
    }
}
