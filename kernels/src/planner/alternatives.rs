//! The recipes that a step could have had instead: to show, to time, or to name in a saved choice.

use super::{Blocking, Candidate, Families, Order, Recipe, Schedule, Step, Stores, Target};

/// What each choice that departs from its family's rules multiplies an estimate by.
const DEPARTURE: f32 = 1.1;

/// Smaller steps than this share of the largest keep their recipes.
const MINOR_SHARE: usize = 8;

/// The most steps of a schedule that have alternatives.
const MOST_STEPS: usize = 4;

impl Recipe {
    /// The recipes that differ in one choice other than the tile. Not all of them build.
    fn variations(self) -> Vec<Self> {
        let other = |order| [Order::Destination, Order::Source][order as usize];
        let mut all = Vec::from(Stores::ALL.map(|stores| Self { stores, ..self }));
        all.push(Self {
            order: self.order.map(other),
            ..self
        });
        all.push(Self {
            prefetch: self.prefetch.map(|prefetch| !prefetch),
            ..self
        });
        if let Some(Blocking { bytes, order }) = self.block {
            let [x, y, both] = bytes;
            let resized = [
                [x * 4, y / 2, both],
                [x / 2, y * 4, both],
                [x * 2, y * 2, both * 4],
                [x, y / 4, both / 4],
                [x / 4, y, both / 4],
            ];
            let blocks = resized.map(|bytes| (bytes, order)).into_iter();
            all.extend(
                blocks
                    .chain([(bytes, other(order))])
                    .map(|(bytes, order)| Self {
                        block: Some(Blocking { bytes, order }),
                        ..self
                    }),
            );
        }
        all
    }

    /// Its estimate, given the candidate with its tile.
    fn estimate(self, (usual, estimate): Candidate) -> Candidate {
        let departures = [
            self.stores != usual.stores,
            self.block != usual.block,
            self.order != usual.order,
            self.prefetch != usual.prefetch,
        ];
        let factors = departures.map(|departs| if departs { DEPARTURE } else { 1.0 });
        (self, estimate * factors.iter().product::<f32>())
    }
}

impl Step {
    fn candidates(&self, families: Families, target: &Target) -> Vec<Candidate> {
        let all = families(&self.piece).iter().map(|family| family.candidates);
        all.flat_map(|of| of(&self.piece, target, f32::INFINITY))
            .collect()
    }

    /// Other tiles, and variations of this one, that build; the lowest estimate first.
    pub fn runners_up(&self, families: Families, target: &Target) -> Vec<Self> {
        let mut all = self.candidates(families, target);
        let own = (all.iter().copied()).find(|(usual, _)| usual.has_tile_of(&self.recipe));
        if let Some(own) = own {
            all.extend(
                self.recipe
                    .variations()
                    .iter()
                    .map(|each| each.estimate(own)),
            );
        }
        all.sort_by(|a, b| a.1.total_cmp(&b.1));
        let mut steps: Vec<Self> = Vec::new();
        for step in
            (all.into_iter()).filter_map(|each| Self::build(&self.piece, each, families, target))
        {
            if !steps.iter().chain([self]).any(|seen| seen.runs_like(&step)) {
                steps.push(step);
            }
        }
        steps
    }

    /// Blocks of different sizes can come to the same loops.
    fn runs_like(&self, other: &Self) -> bool {
        let unblocked = |recipe| Recipe {
            block: None,
            ..recipe
        };
        self.walk == other.walk && unblocked(self.recipe) == unblocked(other.recipe)
    }

    /// This step by a recipe as it is printed; `None` if that does not suit its piece.
    pub fn with_recipe(&self, text: &str, families: Families, target: &Target) -> Option<Self> {
        // A step that no family built stays as it is.
        if families(&self.piece).is_empty() {
            return (text == self.recipe.to_string()).then(|| self.clone());
        }
        let named = |usual: Candidate| Some(usual.0.with_text(text)?.estimate(usual));
        let candidate = self
            .candidates(families, target)
            .into_iter()
            .find_map(named)?;
        Self::build(&self.piece, candidate, families, target)
    }
}

impl Schedule {
    /// The indices of the steps that do most of the work, the largest first.
    pub fn major_steps(&self) -> Vec<usize> {
        let bytes = |&index: &usize| self.steps[index].piece.stored_bytes();
        let mut indices: Vec<usize> = (0..self.steps.len()).collect();
        indices.sort_by_key(|index| std::cmp::Reverse(bytes(index)));
        indices.truncate(MOST_STEPS);
        let largest = indices.first().map_or(0, bytes);
        indices.retain(|index| bytes(index) >= largest / MINOR_SHARE);
        indices
    }

    pub fn with_step(&self, index: usize, step: Step, target: &Target) -> Self {
        let mut steps = self.steps.clone();
        steps[index] = step;
        Self::of_steps(steps, self.families, target)
    }

    /// The same pieces as the estimate would plan them for another target.
    pub fn with_target(&self, target: &Target) -> Self {
        let again = |step: &Step| {
            Step::best(&step.piece, self.families, target).unwrap_or_else(|| step.clone())
        };
        Self::of_steps(
            self.steps.iter().map(again).collect(),
            self.families,
            target,
        )
    }
}
