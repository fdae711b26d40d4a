//! Korean particles and endings, told from a word's syllables. A wrong split can only cost a hit or leave
//! the decision to the verifier, so this needs no dictionary.

use unicode_normalization::UnicodeNormalization;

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
/// The endings of a sentence's verb, longer ones first.
const ENDINGS: &[&str] = &[
    "습니까",
    "습니다",
    "을까요",
    "으세요",
    "니까",
    "니다",
    "까요",
    "나요",
    "가요",
    "세요",
    "예요",
    "요",
    "까",
    "다",
    "죠",
];
/// The last syllables of a light verb that has no such ending, as in 환불하고 and 환불된.
const LIGHT_VERB_TAILS: [char; 11] = [
    '고', '면', '야', '해', '돼', '할', '될', '한', '된', '임', '줘',
];
/// Auxiliaries, greetings, and the words that only say "can", "how" or "tell me".
const FUNCTION_WORDS: &[&str] = &[
    "있",
    "싶",
    "주",
    "수",
    "좀",
    "가능",
    "어떻게",
    "방법",
    "법",
    "알",
    "알려",
    "알려주",
    "궁금",
    "뭐",
    "뭔",
    "무엇",
    "하고",
    "안녕",
    "혹시",
];
/// The forms of "the thing that", as in 취소된 건가요.
const NOMINALISERS: &[&str] = &["거", "건", "것"];
/// "I", "my" and "how much", which a rewording may leave unsaid.
const OPTIONAL: &[&str] = &["저", "제", "제가", "내", "내가", "얼마"];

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
    let mut words: Vec<Word> = tokens.iter().map(|token| word(token)).collect();
    let has_past_clause = words.array_windows().any(|[verb, noun]| {
        NOMINALISERS.contains(&noun.stem.as_str()) && is_past_modifier(&verb.written)
    });
    let grammar = Grammar {
        negations: tokens.iter().filter(|token| is_negation(token)).count(),
        past: Some(has_past_clause || tokens.iter().any(|token| token.chars().any(marks_past))),
        obligation: inner.iter().any(|token| token.ends_with('야')),
        condition: inner
            .iter()
            .any(|token| token.ends_with('면') && !token.ends_with("려면")),
        restriction: words.iter().any(|word| word.role == Some("only")),
    };
    words.retain(|word| !is_function_word(&word.stem));
    (words, grammar)
}

fn word(token: &str) -> Word {
    let word = without_particle(token, PARTICLES, 1)
        .or_else(|| without_particle(token, AMBIGUOUS_PARTICLES, 2))
        .unwrap_or_else(|| Word::new(&stem(token), None));
    Word {
        written: token.to_owned(),
        is_optional: OPTIONAL.contains(&word.stem.as_str()),
        ..word
    }
}

fn without_particle(
    token: &str,
    particles: &[(&str, Option<&'static str>)],
    shortest_stem: usize,
) -> Option<Word> {
    particles.iter().find_map(|&(particle, role)| {
        let stem = token.strip_suffix(particle)?;
        if stem.chars().count() < shortest_stem {
            return None;
        }
        let noun = stem.strip_suffix(['하', '되']).unwrap_or(stem);
        Some(Word::new(noun, role))
    })
}

/// The noun in 환불되나요, the root in 먹나요, and any other word whole.
fn stem(token: &str) -> String {
    let verb = ENDINGS
        .iter()
        .find_map(|ending| token.strip_suffix(ending).filter(|verb| !verb.is_empty()));
    if verb.is_some() || token.ends_with(LIGHT_VERB_TAILS) {
        let mut after_noun = token.char_indices().skip(2);
        if let Some((end, _)) = after_noun.find(|&(_, c)| LIGHT_VERBS.contains(c)) {
            return token[..end].to_owned();
        }
    }
    match verb {
        Some(verb) => root(verb),
        None if token.ends_with('줘') => root(token),
        None => token.to_owned(),
    }
}

/// Undoes the tense and the vowel that join a root to its ending: 받았 is 받, and 지워 is 지우.
fn root(verb: &str) -> String {
    /// Each contracted vowel with the root's own: ㅝ and ㅜ, ㅘ and ㅗ, ㅕ and ㅣ.
    const CONTRACTIONS: [(char, char); 3] = [
        ('\u{116f}', '\u{116e}'),
        ('\u{116a}', '\u{1169}'),
        ('\u{1167}', '\u{1175}'),
    ];
    let bare = verb.strip_suffix(['어', '아', '었', '았']);
    if let Some(bare) = bare.filter(|bare| !bare.is_empty()) {
        return bare.to_owned();
    }
    let mut letters: Vec<char> = verb.nfd().collect();
    if verb.ends_with(marks_past) {
        letters.pop();
    }
    // The vowel of 켜 and 펴 is their own.
    if !verb.starts_with(['켜', '펴'])
        && let Some(last) = letters.last_mut()
        && let Some((_, own)) = CONTRACTIONS.iter().find(|(vowel, _)| vowel == last)
    {
        *last = *own;
    }
    letters.into_iter().nfc().collect()
}

fn is_function_word(stem: &str) -> bool {
    let is_bare_light_verb = stem.chars().count() <= 1 && LIGHT_VERBS.contains(stem);
    is_bare_light_verb || FUNCTION_WORDS.contains(&stem) || NOMINALISERS.contains(&stem)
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
fn marks_past(syllable: char) -> bool {
    const FINAL_SSANGSIOS: char = '\u{11bb}';
    syllable.nfd().last() == Some(FINAL_SSANGSIOS) && !matches!(syllable, '있' | '겠')
}

/// Before a noun, a verb in the past ends in ㄴ, as only the present's 는 and the copula's 인 do otherwise.
fn is_past_modifier(token: &str) -> bool {
    const FINAL_NIEUN: char = '\u{11ab}';
    token.nfd().last() == Some(FINAL_NIEUN) && !token.ends_with(['는', '인'])
}
