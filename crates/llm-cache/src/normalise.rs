use serde::{Deserialize, Serialize};
use unicode_normalization::{UnicodeNormalization, is_nfc};

/// Which differences in the user's text do not make a different request. The provider still gets the text as
/// it was sent.
///
/// Digits, signs and punctuation are never touched, so `1.5`, `1 5` and `15` stay apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Normalise {
    /// Composed and decomposed characters are the same (NFC), such as Hangul typed on different systems.
    pub unicode: bool,
    /// A run of white space is one space, and at either end none. This is wrong for code and tables.
    pub spacing: bool,
    /// Upper and lower case are the same. This is wrong where `mW` and `MW` differ.
    pub case: bool,
}

impl Normalise {
    /// Unicode form, spacing and case.
    pub const ALL: Self = Self {
        unicode: true,
        spacing: true,
        case: true,
    };

    pub(crate) fn flags(self) -> [u8; 3] {
        [self.unicode, self.spacing, self.case].map(u8::from)
    }

    pub(crate) fn apply(self, text: &str) -> String {
        let mut text = if self.case {
            text.to_lowercase()
        } else {
            text.to_owned()
        };
        if self.spacing && !is_plainly_spaced(&text) {
            text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        }
        // Not NFKC, which would make `10²` into `102`.
        if self.unicode && !text.is_ascii() && !is_nfc(&text) {
            text.nfc().collect()
        } else {
            text
        }
    }
}

/// Whether single spaces between words are all its white space, which is much quicker to check than
/// to rewrite the text.
fn is_plainly_spaced(text: &str) -> bool {
    let is_other_space = |character: char| (character != ' ') & character.is_whitespace();
    // A fold has no early exit, which lets the compiler vectorise it.
    let may_have_other = text
        .bytes()
        .fold(false, |found, byte| found | !matches!(byte, b' '..=b'~'));
    text.trim().len() == text.len()
        && !text.contains("  ")
        && !(may_have_other && text.contains(is_other_space))
}
