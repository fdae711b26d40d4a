//! Cheap reasons to turn a candidate down. They cover what embeddings and entailment models both miss:
//! small differences between sentences that are otherwise alike.

use super::{Grammar, Word, Wording};

#[derive(Debug, PartialEq)]
pub(crate) enum Veto {
    /// A number, id, symbol or quotation differs, or their order does.
    Literal,
    /// One is negated, in the past, an obligation, a condition or restricted, and the other is not.
    Grammar,
    /// A word has another preposition or particle: "by 10" and "to 10".
    Role,
    /// Two words have changed places.
    Order,
    /// One word was put for another. Too often it is an opposite that a model takes for a synonym.
    Substitution,
    /// One is the other with words added, which most often narrow it.
    Addition,
}

impl Wording {
    /// Why the two plainly ask different things, if they do.
    pub(crate) fn veto(&self, other: &Self) -> Option<Veto> {
        if !self.has_same_literals(other) {
            return Some(Veto::Literal);
        }
        if self.letters == other.letters {
            return None;
        }
        if grammar_differs(&self.grammar, &other.grammar) {
            return Some(Veto::Grammar);
        }
        let shared = shared_words(&self.words, &other.words);
        if roles_differ(&shared) {
            return Some(Veto::Role);
        }
        if places_changed(&shared) {
            return Some(Veto::Order);
        }
        let ours = self.words_missing_from(other);
        let theirs = other.words_missing_from(self);
        match (ours.as_slice(), theirs.as_slice()) {
            ([_], [_]) => Some(Veto::Substitution),
            ([], added) | (added, []) if added.iter().any(|word| !word.is_optional) => {
                Some(Veto::Addition)
            }
            _ => None,
        }
    }

    pub(crate) fn has_same_literals(&self, other: &Self) -> bool {
        self.literals == other.literals
    }

    /// Whether the two differ only in spelling, in endings and auxiliaries, or in where a phrase stands.
    pub(crate) fn has_same_words(&self, other: &Self) -> bool {
        let has_own_words = !self.words_missing_from(other).is_empty()
            || !other.words_missing_from(self).is_empty();
        self.veto(other).is_none() && (self.letters == other.letters || !has_own_words)
    }

    /// Whether the answer to `candidate` may serve this question, given that `nearest` got the same answer.
    ///
    /// If `nearest` differs from this question by a word, `candidate` must show that the word does not matter, by
    /// being on this question's side of the difference.
    pub(crate) fn fits(&self, candidate: &Self, nearest: &Self) -> bool {
        if self.contrast(candidate).is_some()
            || self.grammar.negations != candidate.grammar.negations
        {
            return false;
        }
        match self.contrast(nearest) {
            None => true,
            Some(Veto::Substitution | Veto::Addition) => {
                let ours = self.key_words_missing_from(nearest);
                let theirs = nearest.key_words_missing_from(self);
                ours.len() + theirs.len() > 0
                    && ours.iter().all(|word| candidate.contains(&word.stem))
                    && !theirs.iter().any(|word| candidate.contains(&word.stem))
            }
            Some(_) => false,
        }
    }

    /// The veto, if the two are otherwise alike. Between questions that are worded freely, a change of tense or
    /// word order is usually chance.
    fn contrast(&self, other: &Self) -> Option<Veto> {
        let ours = self.key_words_missing_from(other).len();
        let theirs = other.key_words_missing_from(self).len();
        let are_alike = ours == 0 || theirs == 0 || (ours, theirs) == (1, 1);
        self.veto(other).filter(|_| are_alike)
    }

    fn key_words_missing_from(&self, other: &Self) -> Vec<&Word> {
        let mut words = self.words_missing_from(other);
        words.retain(|word| !word.is_optional);
        words
    }

    /// The words, numbers aside, that `other` lacks. Spacing is no difference: "log in" and "login" are the same.
    fn words_missing_from(&self, other: &Self) -> Vec<&Word> {
        let joins_with_next = |place: usize| match self.words.get(place..place + 2) {
            Some([first, second]) => other.contains(&format!("{}{}", first.stem, second.stem)),
            _ => false,
        };
        let is_missing = |place: usize, word: &Word| {
            let is_found = is_number(word)
                || other.contains(&word.stem)
                || other.contains(&word.written)
                || joins_with_next(place)
                || place > 0 && joins_with_next(place - 1);
            !is_found
        };
        self.words
            .iter()
            .enumerate()
            .filter(|(place, word)| is_missing(*place, word))
            .map(|(_, word)| word)
            .collect()
    }

    /// Whether `text` is one of the words, or two neighbours run together.
    fn contains(&self, text: &str) -> bool {
        let is_word = |word: &Word| word.stem == text || word.written == text;
        let is_pair =
            |[first, second]: &[Word; 2]| text.strip_prefix(&first.stem) == Some(&second.stem);
        self.words.iter().any(is_word) || self.words.array_windows().any(is_pair)
    }
}

fn is_number(word: &Word) -> bool {
    word.stem.starts_with(|c: char| c.is_ascii_digit())
}

fn grammar_differs(a: &Grammar, b: &Grammar) -> bool {
    a.negations != b.negations
        || a.obligation != b.obligation
        || a.condition != b.condition
        || a.restriction != b.restriction
        || a.past.zip(b.past).is_some_and(|(a, b)| a != b)
}

/// A word that occurs once in each question, with its place and its role in both.
struct SharedWord {
    places: (usize, usize),
    roles: (Option<&'static str>, Option<&'static str>),
}

/// The shared words, in the order of `a`.
fn shared_words(a: &[Word], b: &[Word]) -> Vec<SharedWord> {
    let only_place = |words: &[Word], stem: &str| {
        let mut places = (0..words.len()).filter(|&place| words[place].stem == stem);
        places.next().filter(|_| places.next().is_none())
    };
    let shared = |word: &Word| {
        let places = (only_place(a, &word.stem)?, only_place(b, &word.stem)?);
        Some(SharedWord {
            places,
            roles: (word.role, b[places.1].role),
        })
    };
    a.iter().filter_map(shared).collect()
}

/// A word may lose its marker, as in "the fee for parking" and "the parking fee", unless another takes it.
fn roles_differ(shared: &[SharedWord]) -> bool {
    shared.iter().any(|word| match word.roles {
        (Some(before), Some(after)) => before != after,
        (Some(lost), None) => shared.iter().any(|other| other.roles == (None, Some(lost))),
        (None, _) => false,
    })
}

/// Moving a phrase to the front or the back is harmless. It never reverses three words, as an exchange
/// around a verb does, and neighbours without markers have only their order to relate them.
fn places_changed(shared: &[SharedWord]) -> bool {
    let around_a_pivot = shared.iter().enumerate().any(|(index, pivot)| {
        shared[..index]
            .iter()
            .any(|earlier| earlier.places.1 > pivot.places.1)
            && shared[index..]
                .iter()
                .any(|later| later.places.1 < pivot.places.1)
    });
    let neighbours = shared.array_windows().any(|[first, second]| {
        let exchanged =
            first.places.0 + 1 == second.places.0 && second.places.1 + 1 == first.places.1;
        exchanged && first.roles == (None, None) && second.roles == (None, None)
    });
    around_a_pivot || neighbours
}
