//! Cheap reasons to turn a candidate down. They cover what embeddings and entailment models both miss:
//! small differences between sentences that are otherwise alike.

use super::{Grammar, Parse, Word};

#[derive(Debug, PartialEq)]
pub(super) enum Veto {
    /// A number, id, symbol or quotation differs, or their order does.
    Literal,
    /// One is negated, in the past, an obligation or a condition, and the other is not.
    Grammar,
    /// A word has another preposition or particle: "by 10" and "to 10".
    Role,
    /// Two words have changed places.
    Order,
    /// One word was put for another. That is a contrast too often for a model's word to be enough.
    Substitution,
    /// One is the other with words added, which most often narrow it.
    Addition,
}

pub(super) fn find(a: &Parse, b: &Parse) -> Option<Veto> {
    let shared = shared_words(&a.words, &b.words);
    if a.literals != b.literals {
        Some(Veto::Literal)
    } else if a.letters == b.letters {
        None
    } else if grammar_differs(&a.grammar, &b.grammar) {
        Some(Veto::Grammar)
    } else if roles_differ(&shared) {
        Some(Veto::Role)
    } else if places_changed(&shared) {
        Some(Veto::Order)
    } else {
        match (
            &words_of_its_own(&a.words, &b.words)[..],
            &words_of_its_own(&b.words, &a.words)[..],
        ) {
            ([_], [_]) => Some(Veto::Substitution),
            ([], added) | (added, []) if added.iter().any(|word| !word.is_light) => {
                Some(Veto::Addition)
            }
            _ => None,
        }
    }
}

fn grammar_differs(a: &Grammar, b: &Grammar) -> bool {
    (a.negations, a.obligation, a.condition) != (b.negations, b.obligation, b.condition)
        || a.past.zip(b.past).is_some_and(|(a, b)| a != b)
}

/// A word that occurs once in each question, with its place and its role in both.
struct Shared {
    places: (usize, usize),
    roles: (Option<&'static str>, Option<&'static str>),
}

/// In the order of `a`.
fn shared_words(a: &[Word], b: &[Word]) -> Vec<Shared> {
    let only_place = |words: &[Word], stem: &str| {
        let mut places = (0..words.len()).filter(|&place| words[place].stem == stem);
        places.next().filter(|_| places.next().is_none())
    };
    let shared = |word: &Word| {
        let places = (only_place(a, &word.stem)?, only_place(b, &word.stem)?);
        Some(Shared {
            places,
            roles: (word.role, b[places.1].role),
        })
    };
    a.iter().filter_map(shared).collect()
}

/// A word may lose its marker, as in "the fee for parking" and "the parking fee", unless another takes it.
fn roles_differ(shared: &[Shared]) -> bool {
    shared.iter().any(|word| match word.roles {
        (Some(before), Some(after)) => before != after,
        (Some(lost), None) => shared.iter().any(|other| other.roles == (None, Some(lost))),
        (None, _) => false,
    })
}

/// Moving a phrase to the front or the back is harmless. It never reverses three words, as an exchange
/// around a verb does, and neighbours without markers have only their order to relate them.
fn places_changed(shared: &[Shared]) -> bool {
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

/// The words, numbers aside, that `other` lacks. Spacing is no difference: "log in" and "login", "현금 영수증" and
/// "현금영수증".
fn words_of_its_own<'a>(words: &'a [Word], other: &[Word]) -> Vec<&'a Word> {
    let known = |words: &[Word], text: &str| {
        words.iter().any(|word| word.stem == text)
            || words
                .array_windows()
                .any(|[first, second]| text.strip_prefix(&first.stem) == Some(&second.stem))
    };
    let joins = |left: usize| {
        words
            .get(left..left + 2)
            .is_some_and(|pair| known(other, &format!("{}{}", pair[0].stem, pair[1].stem)))
    };
    (0..words.len())
        .filter(|&place| !words[place].stem.starts_with(|c: char| c.is_ascii_digit()))
        .filter(|&place| {
            !(known(other, &words[place].stem) || joins(place) || place > 0 && joins(place - 1))
        })
        .map(|place| &words[place])
        .collect()
}
