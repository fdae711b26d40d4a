//! Edits a request that stays on the caller's wire. What no edit touches keeps its bytes.

use super::{losses::Losses, target::MAX_STOPS};
use crate::{
    json::{Object, Raw, compose::WriteJson, edits::Edits, verbatim::Json},
    models::{facts::Facts, profile::Effort},
    restore::Restore,
};

pub(crate) struct Fitter<'f> {
    pub(crate) request: &'f Object,
    pub(crate) facts: &'f Facts<'f>,
    /// Whether the request may have been written for another model than the route's.
    pub(crate) stands_in: bool,
    pub(crate) losses: &'f Losses,
    pub(crate) edits: Edits,
    /// New top-level members.
    pub(crate) added: Vec<(&'static str, Json<'static>)>,
    pub(crate) restore: Restore,
}

impl Fitter<'_> {
    /// Whether the member `name` holds `needle`. It spares most requests a walk through their turns.
    pub(crate) fn mentions(&self, name: &str, needle: &str) -> bool {
        let json = self.request.raw(name).unwrap_or_default();
        memchr::memmem::find(json, needle.as_bytes()).is_some()
    }

    /// Whether the route has rejected signed reasoning, so that none may go to it.
    pub(crate) fn rejects_signatures(&self) -> bool {
        self.facts.rejects("signature")
    }

    pub(crate) fn add(&mut self, name: &'static str, value: impl WriteJson) {
        self.added.push((name, Json::of(value)));
    }

    pub(crate) fn leave_out(&mut self, name: &str, value: Raw<'_>) {
        if value.is_present() {
            self.edits.remove(value);
            self.losses.leave_out(name);
        }
    }

    /// Removes reasoning that another vendor made.
    pub(crate) fn withhold(&mut self, reasoning: Raw<'_>) {
        self.edits.remove(reasoning);
        self.losses.stand_in("reasoning");
    }

    /// Leaves out those of these top-level members that the route rejects.
    pub(crate) fn leave_out_rejected(&mut self, names: &[&str]) {
        for name in names {
            if self.request.raw(name).is_some() && self.facts.rejects(name) {
                self.leave_out(name, self.request.value(name));
            }
        }
    }

    /// A cap that is no higher than the model's.
    pub(crate) fn lowered(&self, cap: Raw<'_>) -> Option<u64> {
        let most = self.facts.max_output_tokens().map_or(u64::MAX, u64::from);
        Some(cap.number()?.min(most))
    }

    pub(crate) fn fit_cap(&mut self, cap: Raw<'_>) {
        let lowered = self.lowered(cap);
        if lowered != cap.number() {
            self.edits.replace(cap, lowered);
        }
    }

    /// Changes a level of effort to the nearest that the model is known to take.
    pub(crate) fn fit_effort(&mut self, effort: Raw<'_>) {
        let wanted = Effort::of_name(&effort.text());
        let Some(wanted) = wanted.filter(|_| self.facts.efforts().is_some()) else {
            return;
        };
        match self.facts.nearest_effort(wanted) {
            Some(nearest) if nearest == wanted => {}
            Some(nearest) => self.edits.replace(effort, nearest),
            None => self.leave_out("reasoning_effort", effort),
        }
    }

    /// Has the answer cut at stop sequences that the route rejects.
    pub(crate) fn fit_stop(&mut self, stop: Raw<'_>) {
        if !stop.is_present() || !self.facts.rejects("stop") {
            return;
        }
        let sequences = stop.elements();
        if sequences.len() <= MAX_STOPS {
            self.edits.remove(stop);
            self.restore.stop = sequences.iter().map(|it| it.text().into()).collect();
        }
    }
}
