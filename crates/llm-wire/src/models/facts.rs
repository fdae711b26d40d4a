//! The rows that are about one route, and what they say together.

use super::profile::{Effort, Profile};
use crate::wire::Api;

/// The levels that a model of which nothing is known is most likely to take.
const COMMON_EFFORTS: [Effort; 3] = [Effort::Low, Effort::Medium, Effort::High];

/// What is known about a route. Of two rows that disagree, the later wins.
#[derive(Clone, Default)]
pub struct Facts<'a> {
    rows: Vec<&'a Profile>,
    /// How many of the first rows are built in.
    built_in: usize,
}

impl<'a> Facts<'a> {
    pub(super) fn new(
        built_in: impl Iterator<Item = &'a Profile>,
        users: impl Iterator<Item = &'a Profile>,
    ) -> Self {
        let mut rows: Vec<_> = built_in.collect();
        let built_in = rows.len();
        rows.extend(users);
        Self { rows, built_in }
    }

    /// Adds a row that outranks all others, such as what the route itself has said.
    pub fn and(mut self, row: &'a Profile) -> Self {
        self.rows.push(row);
        self
    }

    /// The facts for a request that was written for this very model. Its caller knows the big vendors' models
    /// better than a table that goes stale, so the built-in rows about them are set aside.
    pub(crate) fn trusting_the_caller(&self) -> Self {
        if self.maker().is_none() {
            return self.clone();
        }
        let (built_in, users) = self.rows.split_at(self.built_in);
        let about_services = built_in.iter().filter(|row| row.model.is_none());
        Self::new(about_services.copied(), users.iter().copied())
    }

    /// Whether any row is about the route.
    pub fn is_known(&self) -> bool {
        !self.rows.is_empty()
    }

    fn latest<T>(&self, fact: impl Fn(&'a Profile) -> Option<T>) -> Option<T> {
        self.rows.iter().rev().find_map(|row| fact(row))
    }

    fn takes(&self, name: &str) -> Option<bool> {
        self.latest(|row| {
            if row.rejects.iter().any(|it| it == name) {
                return Some(false);
            }
            row.accepts.iter().any(|it| it == name).then_some(true)
        })
    }

    /// Whether the route is known to take a parameter or feature.
    pub fn accepts(&self, name: &str) -> bool {
        self.takes(name) == Some(true)
    }

    /// Whether the route is known to reject a parameter or feature.
    pub fn rejects(&self, name: &str) -> bool {
        self.takes(name) == Some(false)
    }

    pub(crate) fn maker(&self) -> Option<Api> {
        self.latest(|row| row.maker)
    }

    pub(crate) fn max_output_tokens(&self) -> Option<u32> {
        self.latest(|row| row.max_output_tokens)
    }

    pub(crate) fn max_tool_name(&self) -> Option<usize> {
        self.latest(|row| row.max_tool_name)
    }

    pub(crate) fn efforts(&self) -> Option<&'a [Effort]> {
        self.latest(|row| row.efforts.as_deref())
    }

    /// The level nearest to `wanted` that the model takes. Thinking is never turned off for a caller who wants it,
    /// nor turned on in a model that may do without.
    pub(crate) fn nearest_effort(&self, wanted: Effort) -> Option<Effort> {
        let levels = match self.efforts() {
            None if wanted == Effort::None => return None,
            known => known.unwrap_or(&COMMON_EFFORTS),
        };
        let levels = levels.iter().copied();
        levels
            .filter(|level| *level != Effort::None || wanted == Effort::None)
            .min_by_key(|level| ((*level as u8).abs_diff(wanted as u8), *level))
    }
}
