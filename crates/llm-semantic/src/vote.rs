//! Chooses the stored answer, if any, to put before the verifier.
//!
//! The nearest question alone is poor evidence: on real traffic, one that is very close still needs another
//! answer about one time in twenty. So the neighbours vote. Each has a weight that grows with its similarity,
//! and gives it to the nearest one's answer if its own answer agrees. An imagined neighbour always votes
//! against, for the chance that the right answer has not been stored yet.

use crate::{
    entry::Neighbour,
    model::Verdict,
    text::{Question, Wording},
};

/// A question below this cosine is unrelated, and has no vote.
const RELATED: f32 = 0.5;
/// The cosine from which an agreeing neighbour counts as a second example of the question.
const SUPPORTING: f32 = 0.6;
/// The cosine of the imagined neighbour, when the verifier will not be asked to vouch for the hit.
const UNSEEN: f32 = 0.7;
/// A neighbour that is nearer by this much has e times the weight.
const TEMPERATURE: f32 = 0.08;
/// The share of the votes that an answer needs.
const MAJORITY: f32 = 0.7;

/// A stored answer that is served if the verifier's verdict is at least `needs`.
pub(crate) struct Candidate<'a> {
    pub(crate) neighbour: &'a Neighbour,
    pub(crate) needs: Verdict,
}

struct Voter<'a> {
    neighbour: &'a Neighbour,
    wording: Wording,
}

impl<'a> Voter<'a> {
    fn needing(&self, needs: Verdict) -> Candidate<'a> {
        Candidate {
            neighbour: self.neighbour,
            needs,
        }
    }
}

/// Chooses among `neighbours`, which are ordered nearest first. All vote, but only one that `may_serve` is chosen.
/// Two answers agree if they are at most `max_answer_distance` apart.
pub(crate) fn choose<'a>(
    question: &Question,
    neighbours: &'a [Neighbour],
    max_answer_distance: f32,
    may_serve: impl Fn(&Neighbour) -> bool,
) -> Option<Candidate<'a>> {
    let asked = question.wording();
    // The answer about another order number says nothing for or against.
    let voters: Vec<Voter<'a>> = neighbours
        .iter()
        .map(|neighbour| Voter {
            neighbour,
            wording: neighbour.entry.question.wording(),
        })
        .filter(|voter| asked.has_same_literals(&voter.wording))
        .collect();

    let same_words = voters
        .iter()
        .find(|voter| may_serve(voter.neighbour) && asked.has_same_words(&voter.wording));
    if let Some(voter) = same_words {
        return Some(voter.needing(Verdict::Likely));
    }

    let nearest = voters.first()?;
    let (agreeing, opposed): (Vec<_>, Vec<_>) = voters
        .iter()
        .filter(|voter| voter.neighbour.similarity >= RELATED)
        .partition(|voter| {
            let entry = &voter.neighbour.entry;
            let distance = entry.answer_distance(&nearest.neighbour.entry);
            distance.is_some_and(|distance| distance <= max_answer_distance)
        });
    let votes_for = total_weight(&agreeing);
    let votes_against = total_weight(&opposed);
    let wins_with_unseen_at =
        |similarity| votes_for >= MAJORITY * (votes_for + votes_against + weight(similarity));

    let supporters: Vec<_> = agreeing
        .into_iter()
        .filter(|voter| voter.neighbour.similarity >= SUPPORTING)
        .collect();
    if supporters.len() > 1 && wins_with_unseen_at(UNSEEN) {
        let chosen = supporters.into_iter().find(|voter| {
            may_serve(voter.neighbour) && asked.fits(&voter.wording, &nearest.wording)
        })?;
        return Some(chosen.needing(Verdict::Compatible));
    }

    let may_stand_alone = wins_with_unseen_at(RELATED)
        && may_serve(nearest.neighbour)
        && asked.veto(&nearest.wording).is_none();
    may_stand_alone.then(|| nearest.needing(Verdict::Same))
}

fn total_weight(voters: &[&Voter<'_>]) -> f32 {
    voters
        .iter()
        .map(|voter| weight(voter.neighbour.similarity))
        .sum()
}

fn weight(similarity: f32) -> f32 {
    (similarity / TEMPERATURE).exp()
}
