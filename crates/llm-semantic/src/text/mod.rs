//! What can be told about a question without a model: its language, its literals and its words.

mod english;
mod korean;
mod language;
mod literals;
#[cfg(test)]
mod tests;
mod veto;

use unicode_normalization::UnicodeNormalization;

pub use self::language::Language;

/// A user's question, normalised for comparison with others.
pub(crate) struct Question {
    text: String,
    language: Language,
}

impl Question {
    pub(crate) fn new(text: &str) -> Self {
        let text: String = text
            .trim()
            .nfc()
            .map(|c| if c == '’' { '\'' } else { c })
            .collect();
        Self {
            language: Language::of(&text),
            text,
        }
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn language(&self) -> Language {
        self.language
    }

    pub(crate) fn wording(&self) -> Wording {
        let lowercase = self.text.to_lowercase();
        let tokens = tokens(&lowercase);
        let (words, grammar) = match self.language {
            Language::English => english::parse(&tokens),
            Language::Korean => korean::parse(&tokens),
            Language::Other => {
                let words = tokens.iter().map(|token| Word::new(token, None));
                (words.collect(), Grammar::default())
            }
        };
        Wording {
            literals: literals::of(&self.text),
            letters: tokens.concat(),
            words,
            grammar,
        }
    }
}

fn tokens(text: &str) -> Vec<&str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '\'')
        .map(|token| token.trim_matches('\''))
        .filter(|token| !token.is_empty())
        .collect()
}

/// A question taken apart, so that the vetoes can compare it with another.
pub(crate) struct Wording {
    literals: Vec<String>,
    /// The text without case, spacing or punctuation.
    letters: String,
    /// The words that carry meaning, in order.
    words: Vec<Word>,
    grammar: Grammar,
}

struct Word {
    stem: String,
    /// The word as it was written, in case what was taken for its ending is really part of it.
    written: String,
    /// The preposition or particle that ties the word into the sentence.
    role: Option<&'static str>,
    /// Whether it can come and go in a rewording, as a preposition or a pronoun can.
    is_optional: bool,
}

impl Word {
    fn new(stem: &str, role: Option<&'static str>) -> Self {
        Self {
            stem: stem.to_owned(),
            written: stem.to_owned(),
            role,
            is_optional: false,
        }
    }
}

/// The features of a sentence that change its answer and that models tend to overlook.
#[derive(Default)]
struct Grammar {
    negations: usize,
    /// Unknown in an English sentence without an auxiliary.
    past: Option<bool>,
    obligation: bool,
    condition: bool,
    /// Whether a Korean word is marked with "only".
    restriction: bool,
}
