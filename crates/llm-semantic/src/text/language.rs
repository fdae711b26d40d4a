use super::korean::is_syllable;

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

    pub(super) fn of(text: &str) -> Self {
        let words = || {
            text.split_whitespace()
                .filter(|word| word.chars().any(char::is_alphabetic))
        };
        let korean = words().filter(|word| word.chars().any(is_syllable)).count();
        let latin = || words().count() > 0 && text.chars().all(|c| !c.is_alphabetic() || c <= 'ÿ');
        if korean > 0 && 2 * korean >= words().count() {
            Self::Korean
        } else if latin()
            && whichlang::detect_language(&text.to_lowercase()) == whichlang::Lang::Eng
        {
            Self::English
        } else {
            Self::Other
        }
    }
}
