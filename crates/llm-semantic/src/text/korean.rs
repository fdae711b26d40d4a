//! Korean particles and endings, told from a word's syllables. A wrong split can only cost a hit or leave
//! the decision to the verifier, so this needs no dictionary.

use super::{Grammar, Word};

/// Each particle with the role it marks, longer ones first. The topic marker can stand for any role.
const PARTICLES: &[(&str, Option<&str>)] = &[
    ("에서", Some("from")),
    ("부터", Some("from")),
    ("까지", Some("until")),
    ("에게", Some("at")),
    ("한테", Some("at")),
    ("으로", Some("to")),
    ("보다", Some("than")),
    ("이랑", Some("and")),
    ("이나", Some("or")),
    ("을", Some("object")),
    ("를", Some("object")),
    ("은", None),
    ("는", None),
    ("에", Some("at")),
];
/// Particles that also end many nouns of two syllables, such as 추가 and 결과.
const AMBIGUOUS_PARTICLES: &[(&str, Option<&str>)] = &[
    ("이", Some("subject")),
    ("가", Some("subject")),
    ("로", Some("to")),
    ("와", Some("and")),
    ("과", Some("and")),
    ("랑", Some("and")),
    ("나", Some("or")),
    ("만", Some("only")),
    ("도", Some("also")),
    ("의", None),
];
/// How the forms of 하다, 되다 and 이다 begin: they turn the noun before them into a verb.
const LIGHT_VERBS: &str = "하해했합할한되돼됐됩될된인입임예이야";
/// The last syllables of a sentence's verb.
const ENDINGS: [char; 4] = ['요', '까', '다', '죠'];
/// Auxiliaries, and the words that only say "can", "how" or "tell me".
const FUNCTION_WORDS: &[&str] = &[
    "있",
    "싶",
    "주",
    "줘",
    "수",
    "좀",
    "가능",
    "어떻게",
    "방법",
    "법",
    "알",
    "알려",
    "알려줘",
    "궁금",
    "뭐",
    "뭔",
];

pub(super) fn is_syllable(c: char) -> bool {
    ('가'..='힣').contains(&c)
}

pub(super) fn parse(tokens: &[&str]) -> (Vec<Word>, Grammar) {
    // Loose letters such as ㅠㅠ are emoticons.
    let tokens: Vec<&str> = tokens
        .iter()
        .map(|t| t.trim_matches(|c| ('ㄱ'..='ㅣ').contains(&c)))
        .collect();
    let inner = &tokens[..tokens.len().saturating_sub(1)];
    let grammar = Grammar {
        negations: tokens.iter().filter(|token| is_negation(token)).count(),
        past: Some(tokens.iter().any(|token| token.chars().any(marks_past))),
        obligation: inner.iter().any(|token| token.ends_with('야')),
        condition: inner
            .iter()
            .any(|token| token.ends_with('면') && !token.ends_with("려면")),
    };
    let words = tokens.iter().map(|token| word(token));
    (
        words.filter(|word| !is_function_word(&word.stem)).collect(),
        grammar,
    )
}

fn word(token: &str) -> Word {
    let split = |particles: &[(&str, Option<&'static str>)], shortest_stem| {
        particles.iter().find_map(|&(particle, role)| {
            let stem = token
                .strip_suffix(particle)
                .filter(|stem| stem.chars().count() >= shortest_stem)?;
            Some(Word::new(
                stem.strip_suffix(['하', '되']).unwrap_or(stem),
                role,
            ))
        })
    };
    split(PARTICLES, 1)
        .or_else(|| split(AMBIGUOUS_PARTICLES, 2))
        .unwrap_or_else(|| Word::new(stem(token), None))
}

/// The noun in 환불되나요, the root in 먹나요, and any other word whole.
fn stem(token: &str) -> &str {
    let is_verb = token.ends_with(ENDINGS)
        || token.ends_with(['고', '면', '야', '해', '돼', '할', '될', '임', '줘']);
    let mut syllables = token.char_indices();
    let end = match syllables
        .clone()
        .skip(2)
        .find(|&(_, c)| LIGHT_VERBS.contains(c))
    {
        Some(light_verb) if is_verb => Some(light_verb),
        _ if token.ends_with(ENDINGS) => syllables.nth(1),
        _ => None,
    };
    end.map_or(token, |(end, _)| &token[..end])
}

fn is_function_word(stem: &str) -> bool {
    FUNCTION_WORDS.contains(&stem) || stem.chars().count() <= 1 && LIGHT_VERBS.contains(stem)
}

fn is_negation(token: &str) -> bool {
    let attached = token
        .strip_prefix('안')
        .is_some_and(|verb| verb.starts_with(|c| LIGHT_VERBS.contains(c)));
    token == "안"
        || attached
        || token.contains(['못', '않', '없'])
        || ["아니", "아닌", "아닙"]
            .iter()
            .any(|form| token.starts_with(form))
}

/// The past tense closes a syllable with ㅆ, as only 있 and 겠 do otherwise.
fn marks_past(c: char) -> bool {
    const FINALS: u32 = 28;
    const DOUBLE_S: u32 = 20;
    is_syllable(c) && (c as u32 - '가' as u32) % FINALS == DOUBLE_S && !matches!(c, '있' | '겠')
}
