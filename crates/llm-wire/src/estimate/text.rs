//! The weight of text.
//!
//! Each character has a weight by its class. Tokenizers make one token of a common word, but about one of each
//! Korean or Chinese character, and one of every two punctuation marks.

use std::ops::Range;

use wide::u8x16;

use super::TOKEN;
use crate::json::{
    plain_run,
    simd::{block_at, within},
};

/// The weight of the UTF-8 at `place` in `text`. Most texts are short, so the last bytes are weighed together with
/// those after them, which is quicker than one by one.
#[inline(always)]
pub(super) fn weight(text: &[u8], place: Range<usize>) -> u64 {
    const POSITIONS: u8x16 =
        u8x16::from_array([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]);
    let sum =
        |weights: u8x16| u64::from(weights.to_array().into_iter().map(u32::from).sum::<u32>());
    let (whole, rest) = text[place.clone()].as_chunks();
    let mut padded = [0; 16];
    let last = weights(block_at(text, place.end - rest.len(), &mut padded));
    let beyond = within(POSITIONS, rest.len() as u8, 15);
    whole.iter().map(weights).map(sum).sum::<u64>() + sum(last & !beyond)
}

#[inline(always)]
fn weights(bytes: &[u8; 16]) -> u8x16 {
    const PUNCTUATION: u8 = 16;
    const CLASSES: [(u8, u8, u8); 4] = [
        (b'a', b'z', 7),
        (b'0', b'9', 24),
        (0, b' ', 5),
        // A character beyond ASCII is weighed by its other bytes, so longer ones count for more.
        (0xC0, 0xFF, 0),
    ];
    let bytes = u8x16::from_array(*bytes);
    let classes = CLASSES.into_iter();
    classes.fold(u8x16::splat(PUNCTUATION), |all, (first, last, weight)| {
        all ^ (within(bytes, first, last) & u8x16::splat(weight ^ PUNCTUATION))
    })
}

/// The string that `json` starts with, after its opening quote, and its weight.
#[inline(always)]
pub(super) fn read_string(json: &[u8]) -> (&[u8], u64) {
    let mut total = 0;
    let mut at = 0;
    loop {
        let (length, weight) = match json.get(at..).unwrap_or_default() {
            [] => return (json, total),
            [b'"', ..] => return (&json[..at], total),
            // An escaped character weighs what it would in UTF-8, where those from U+0800 take three bytes.
            [b'\\', b'u', b'0', b'0'..=b'7', ..] => (6, TOKEN / 2),
            [b'\\', b'u', ..] => (6, TOKEN),
            [b'\\', ..] => (2, TOKEN / 2),
            _ => {
                let end = plain_run(json, at + 1);
                (end - at, weight(json, at..end))
            }
        };
        at += length;
        total += weight;
    }
}
