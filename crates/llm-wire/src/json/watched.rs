//! What layers look for deep in a request: some names, and JSON that is not compact. The one scan notes them, so
//! that no layer has to search a request that has none.

use super::{Escapes, Scanner};

const NAMES: [&str; 18] = [
    "audio",
    "cache_control",
    "container",
    "container_id",
    "encrypted_content",
    "fileSearchStoreNames",
    "fileUri",
    "file_id",
    "file_ids",
    "file_search_store_names",
    "file_uri",
    "id",
    "reasoning_details",
    "signature",
    "skill_id",
    "strict",
    "thought_signature",
    "vector_store_ids",
];

/// For each length, a bit for each letter that begins a name of that length.
static INITIALS: [u32; 32] = {
    let (mut table, mut at) = ([0; 32], 0);
    while at < NAMES.len() {
        table[NAMES[at].len()] |= 1 << (NAMES[at].as_bytes()[0] % 32);
        at += 1;
    }
    table
};

/// Which of the watched things have been seen.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Watched(u32);

impl Watched {
    pub(super) const ALL: Self = Self(u32::MAX);
    /// White space between tokens, or an avoidable escape.
    const SLACK: u32 = 1 << NAMES.len();

    #[inline(always)]
    pub(super) fn note_space(&mut self) {
        self.0 |= Self::SLACK;
    }

    #[inline(always)]
    pub(super) fn note_escapes(&mut self, escapes: Escapes) {
        if escapes == Escapes::Avoidable {
            self.0 |= Self::SLACK;
        }
    }

    pub(super) fn is_compact(self) -> bool {
        self.0 & Self::SLACK == 0
    }

    /// What there is to see in the value `json`.
    pub(super) fn of(json: &[u8]) -> Self {
        let text = simdutf8::basic::from_utf8(json).unwrap_or_default();
        Scanner::run(text, Scanner::skip).unwrap_or(Self::ALL)
    }

    #[inline(always)]
    pub(super) fn note(&mut self, name: &[u8]) {
        if name
            .first()
            .is_some_and(|first| INITIALS[name.len() % 32] >> (first % 32) & 1 == 1)
        {
            self.0 |= bit(name).unwrap_or(0);
        }
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// A name that is not watched may always be there.
    #[inline]
    pub(super) fn may_hold(self, name: &str) -> bool {
        bit(name.as_bytes()).is_none_or(|bit| self.0 & bit != 0)
    }
}

#[inline]
fn bit(name: &[u8]) -> Option<u32> {
    NAMES
        .iter()
        .position(|known| known.as_bytes() == name)
        .map(|at| 1 << at)
}
