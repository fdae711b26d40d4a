//! What can be told about a question without a model: its language, its literals and its words.

mod english;
mod korean;
mod language;
mod literals;
mod veto;

use unicode_normalization::UnicodeNormalization;

pub use self::language::Language;

/// A user's question, read for comparison with others.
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

    /// False if the two plainly ask different things, so that no verifier need be asked.
    pub(crate) fn may_equal(&self, other: &Self) -> bool {
        self.language == other.language && veto::find(&self.parse(), &other.parse()).is_none()
    }

    fn parse(&self) -> Parse {
        let lowercase = self.text.to_lowercase();
        let tokens = lowercase.split(|c: char| !c.is_alphanumeric() && c != '\'');
        let tokens: Vec<&str> = tokens
            .map(|t| t.trim_matches('\''))
            .filter(|t| !t.is_empty())
            .collect();
        let (words, grammar) = match self.language {
            Language::English => english::parse(&tokens),
            Language::Korean => korean::parse(&tokens),
            Language::Other => (
                tokens.iter().map(|stem| Word::new(stem, None)).collect(),
                Grammar::default(),
            ),
        };
        Parse {
            literals: literals::of(&self.text),
            letters: tokens.concat(),
            words,
            grammar,
        }
    }
}

struct Parse {
    literals: Vec<String>,
    /// The text without case, spacing or punctuation.
    letters: String,
    /// The words that carry meaning, in order.
    words: Vec<Word>,
    grammar: Grammar,
}

struct Word {
    stem: String,
    /// The preposition or particle that ties the word into the sentence.
    role: Option<&'static str>,
    /// Whether it can come and go in a rewording, as a preposition can.
    is_light: bool,
}

impl Word {
    fn new(stem: &str, role: Option<&'static str>) -> Self {
        Self {
            stem: stem.to_owned(),
            role,
            is_light: false,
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
}

#[cfg(test)]
mod tests;
