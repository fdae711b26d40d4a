//! A pattern for names, in which `*` stands for any text and `|` separates alternatives.

use serde::{Deserialize, Serialize};

/// Every request is matched against every row of the table, so a pattern is taken apart when it is made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(super) struct Pattern {
    /// For each alternative, the pieces around its stars, in lower case.
    alternatives: Vec<Vec<String>>,
}

impl Pattern {
    /// `name` is in lower case.
    pub(super) fn matches(&self, name: &str) -> bool {
        let mut alternatives = self.alternatives.iter();
        alternatives.any(|pieces| fits(pieces, name.as_bytes()))
    }
}

fn fits(pieces: &[String], name: &[u8]) -> bool {
    // Names are short and mostly differ in their first letter, so a plain loop beats the library's comparisons.
    let is_at = |piece: &str, at: usize| {
        piece.len() <= name.len() - at && piece.bytes().zip(&name[at..]).all(|(a, b)| a == *b)
    };
    let [first, middle @ .., last] = pieces else {
        return pieces.iter().any(|whole| whole.as_bytes() == name);
    };
    if !is_at(first, 0) {
        return false;
    }
    let mut from = first.len();
    for piece in middle {
        let Some(at) = (from..=name.len()).find(|at| is_at(piece, *at)) else {
            return false;
        };
        from = at + piece.len();
    }
    name.len() - from >= last.len() && is_at(last, name.len() - last.len())
}

impl From<String> for Pattern {
    fn from(text: String) -> Self {
        let pieces = |alternative: &str| {
            alternative
                .split('*')
                .map(str::to_ascii_lowercase)
                .collect()
        };
        Self {
            alternatives: text.split('|').map(pieces).collect(),
        }
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        let alternatives = pattern.alternatives.iter().map(|pieces| pieces.join("*"));
        alternatives.collect::<Vec<_>>().join("|")
    }
}
