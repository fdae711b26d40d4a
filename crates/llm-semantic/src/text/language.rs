use std::collections::HashSet;

use super::{english, korean::is_syllable, tokens};

/// The language of a question, as far as the cache tells languages apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Language {
    /// English.
    English,
    /// Korean, with or without words in Latin letters.
    Korean,
    /// Any other language, a mixture, or too little text to tell.
    Other,
}

impl Language {
    /// The languages whose grammar the vetoes know, and in which the cache has been measured.
    pub const KNOWN: &[Self] = &[Self::English, Self::Korean];

    /// The language of `text`.
    pub fn of(text: &str) -> Self {
        let words: Vec<&str> = text
            .split_whitespace()
            .filter(|word| word.chars().any(char::is_alphabetic))
            .collect();
        let korean_words = words
            .iter()
            .filter(|word| word.chars().any(is_syllable))
            .count();
        if korean_words > 0 && 2 * korean_words >= words.len() {
            return Self::Korean;
        }
        let is_latin = text.chars().all(|c| !c.is_alphabetic() || c <= 'ÿ');
        if !words.is_empty() && is_latin && is_english(&text.to_lowercase()) {
            return Self::English;
        }
        Self::Other
    }

    /// Its ISO 639 code, which is part of the keys in a shared store.
    pub(crate) fn code(self) -> &'static str {
        match self {
            Self::English => "en",
            Self::Korean => "ko",
            Self::Other => "und",
        }
    }
}

/// The detector often mistakes a short question, so three different function words settle it first.
fn is_english(text: &str) -> bool {
    let function_words: HashSet<&str> = tokens(text)
        .into_iter()
        .filter(|token| english::is_function_word(token))
        // Other languages also write "a", "in", "do" and "no".
        .filter(|token| token.len() > 2 || matches!(*token, "i" | "my" | "it"))
        .collect();
    function_words.len() >= 3 || whichlang::detect_language(text) == whichlang::Lang::Eng
}
