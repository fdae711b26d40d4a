//! English function words. Every list is a closed class of the grammar.

use super::{Grammar, Word};

const ARTICLES_AND_FILLERS: &[&str] = &["a", "an", "the", "there", "please"];
const AUXILIARIES: &[&str] = &[
    "am", "is", "are", "be", "do", "does", "can", "could", "may", "will", "would",
];
/// Pronouns, and the "get" of the passive.
const LIGHT: &[&str] = &["i", "it", "you", "my", "your", "get"];
const PAST: &[&str] = &["was", "were", "been", "did", "had"];
const OBLIGATION: &[&str] = &["must", "should", "ought"];
const CONDITION: &[&str] = &["if", "unless"];
const NEGATION: &[&str] = &[
    "no", "non", "not", "never", "without", "none", "nothing", "neither", "nor",
];
const PREPOSITIONS: &[&str] = &[
    "about", "after", "against", "at", "before", "by", "during", "for", "from", "in", "of", "off",
    "on", "over", "per", "since", "through", "to", "under", "until", "with",
];

pub(super) fn parse(tokens: &[&str]) -> (Vec<Word>, Grammar) {
    let (mut words, mut grammar, mut role) = (Vec::new(), Grammar::default(), None);
    for token in tokens {
        let negated = negated_auxiliary(token);
        let token = negated.unwrap_or_else(|| base_form(token));
        grammar.negations += usize::from(negated.is_some() || NEGATION.contains(&token));
        grammar.obligation |= OBLIGATION.contains(&token);
        grammar.condition |= CONDITION.contains(&token);
        if is_auxiliary(token) {
            // The first auxiliary is that of the main clause.
            grammar.past.get_or_insert(PAST.contains(&token));
        } else if let Some(&preposition) = PREPOSITIONS
            .iter()
            .find(|preposition| **preposition == token)
        {
            words.push(Word {
                is_light: true,
                ..Word::new(token, None)
            });
            role = Some(preposition);
        } else if !ARTICLES_AND_FILLERS.contains(&token) {
            // A possessive leaves the preposition to its noun.
            let role = role.take_if(|_| !matches!(token, "my" | "your"));
            words.push(Word {
                is_light: LIGHT.contains(&token),
                ..Word::new(token, role)
            });
        }
    }
    (words, grammar)
}

fn is_auxiliary(token: &str) -> bool {
    [AUXILIARIES, PAST, OBLIGATION]
        .iter()
        .any(|class| class.contains(&token))
}

/// The auxiliary in "didn't" or "didnt".
fn negated_auxiliary(token: &str) -> Option<&str> {
    match token {
        "can't" | "cant" | "cannot" => Some("can"),
        "won't" | "wont" => Some("will"),
        _ => token.strip_suffix("n't").or_else(|| {
            token
                .strip_suffix("nt")
                .filter(|verb| is_auxiliary(verb) || matches!(*verb, "has" | "have"))
        }),
    }
}

fn base_form(token: &str) -> &str {
    match token {
        "me" => "i",
        "which" | "whats" => "what",
        "wheres" => "where",
        "into" | "onto" => "to",
        _ => ["'s", "'d", "'m", "'re", "'ve", "'ll"]
            .iter()
            .find_map(|c| token.strip_suffix(c))
            .unwrap_or(token),
    }
}
