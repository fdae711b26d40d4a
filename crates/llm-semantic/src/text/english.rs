//! English function words. Every list is a closed class of the grammar.

use super::{Grammar, Word};

const ARTICLES_AND_FILLERS: &[&str] = &[
    "a", "an", "the", "there", "please", "hi", "hello", "hey", "thanks",
];
const AUXILIARIES: &[&str] = &[
    "am", "is", "are", "be", "do", "does", "can", "could", "may", "will", "would",
];
/// Pronouns, and the "get" of the passive.
const OPTIONAL: &[&str] = &["i", "it", "you", "my", "your", "get"];
const PAST: &[&str] = &["was", "were", "been", "did", "had"];
const OBLIGATION: &[&str] = &["must", "should", "ought"];
const CONDITION: &[&str] = &["if", "unless"];
const NEGATION: &[&str] = &[
    "no", "non", "not", "never", "without", "none", "nothing", "neither", "nor",
];
const QUESTION_WORDS: &[&str] = &["how", "what", "when", "where", "who", "why"];
const PREPOSITIONS: &[&str] = &[
    "about", "after", "against", "at", "before", "by", "during", "for", "from", "in", "of", "off",
    "on", "over", "per", "since", "through", "to", "under", "until", "with",
];

pub(super) fn parse(tokens: &[&str]) -> (Vec<Word>, Grammar) {
    let mut words = Vec::new();
    let mut grammar = Grammar::default();
    let mut role = None;
    for (place, &token) in tokens.iter().enumerate() {
        // "How to" asks what "how do I" asks.
        let is_how_to = token == "to" && tokens[..place].last() == Some(&"how");
        let token = if is_how_to { "i" } else { token };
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
                is_optional: true,
                ..Word::new(token, None)
            });
            role = Some(preposition);
        } else if !ARTICLES_AND_FILLERS.contains(&token) {
            // A possessive leaves the preposition to its noun.
            let role = role.take_if(|_| !matches!(token, "my" | "your"));
            words.push(Word {
                is_optional: OPTIONAL.contains(&token),
                ..Word::new(token, role)
            });
        }
    }
    (words, grammar)
}

/// Whether `token` is a function word or a question word of English.
pub(super) fn is_function_word(token: &str) -> bool {
    let token = negated_auxiliary(token).unwrap_or_else(|| base_form(token));
    is_auxiliary(token)
        || [
            ARTICLES_AND_FILLERS,
            OPTIONAL,
            CONDITION,
            NEGATION,
            PREPOSITIONS,
            QUESTION_WORDS,
        ]
        .iter()
        .any(|class| class.contains(&token))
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
