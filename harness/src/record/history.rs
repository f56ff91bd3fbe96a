//! What `history` measured along a range of commits.

use serde::{Deserialize, Serialize};

use super::Judged;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    pub threshold_percent: f64,
    /// The position of the range's last commit. That of its first is 0.
    pub last: usize,
    /// Those that were tried, by position.
    pub commits: Vec<Commit>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Commit {
    pub position: usize,
    /// Abbreviated, as git does it.
    pub hash: String,
    pub subject: String,
    /// Why it was passed over.
    pub error: Option<String>,
    /// Each against the first commit that runs it. The range's first has none.
    pub cases: Vec<Judged>,
}

impl History {
    pub fn insert(&mut self, commit: Commit) {
        let place = (self.commits).partition_point(|other| other.position < commit.position);
        self.commits.insert(place, commit);
    }
}
