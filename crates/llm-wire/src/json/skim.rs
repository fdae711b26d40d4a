//! Finds where a value ends in JSON that has been checked already.
//!
//! Readers go into a request level by level, and so pass over its deepest parts several times. This looks only at
//! quotes, backslashes and brackets, 64 bytes at a time.

use wide::u8x16;

use super::{
    Fault, Scanned,
    simd::{Block, any_of, block_at, escape_starts, mask},
    string::plain_run,
};

/// The position after the value that starts at `at`.
#[inline(always)]
pub(super) fn value(text: &[u8], at: usize) -> Scanned {
    let end = match text.get(at) {
        Some(b'"') => string(text, at + 1),
        Some(b'{' | b'[') => container(text, at),
        Some(_) => Some(scalar(text, at)),
        None => None,
    };
    end.ok_or(Fault::Syntax(text.len()))
}

fn scalar(text: &[u8], at: usize) -> usize {
    let is_within = |byte: &&u8| !matches!(byte, b',' | b'}' | b']' | ..=b' ');
    at + text[at..].iter().take_while(is_within).count()
}

#[inline(always)]
fn string(text: &[u8], at: usize) -> Option<usize> {
    let at = plain_run(text, at);
    match text.get(at)? {
        b'"' => Some(at + 1),
        _ => string_with_escapes(text, at),
    }
}

fn string_with_escapes(text: &[u8], from: usize) -> Option<usize> {
    let mut quotes = Quotes::default();
    let mut padded = [0; 64];
    (from..text.len()).step_by(64).find_map(|at| {
        let found = quotes.in_next(block_at(text, at, &mut padded));
        (found != 0).then(|| at + found.trailing_zeros() as usize + 1)
    })
}

fn container(text: &[u8], mut at: usize) -> Option<usize> {
    let mut quotes = Quotes::default();
    let mut padded = [0; 64];
    let mut in_string = 0_u64;
    let mut depth = 0_usize;
    while at < text.len() {
        let block = block_at(text, at, &mut padded);
        let starts_in_string = (in_string >> 63).wrapping_neg();
        in_string = between(quotes.in_next(block)) ^ starts_in_string;
        if in_string == u64::MAX && quotes.carry == 0 {
            // A long string, such as a file, is quicker to pass by its plain runs.
            at = plain_run(text, text.len().min(at + block.len()));
            continue;
        }
        // Square and curly brackets differ in one bit.
        let mut brackets = mask(block, |bytes| any_of(bytes | u8x16::splat(0x20), b"{}"));
        brackets &= !in_string;
        while brackets != 0 {
            let offset = brackets.trailing_zeros() as usize;
            match block[offset] | 0x20 {
                b'{' => depth += 1,
                _ => depth -= 1,
            }
            if depth == 0 {
                return Some(at + offset + 1);
            }
            brackets &= brackets - 1;
        }
        at += block.len();
    }
    None
}

/// Finds the quotes that open or close a string, in one block after another.
#[derive(Default)]
struct Quotes {
    /// 1 if the last block ended with the backslash of an escape.
    carry: u64,
}

impl Quotes {
    #[inline(always)]
    fn in_next(&mut self, block: &Block) -> u64 {
        let starts = escape_starts(mask(block, |bytes| any_of(bytes, b"\\")) & !self.carry);
        let escaped = starts << 1 | self.carry;
        self.carry = starts >> 63;
        mask(block, |bytes| any_of(bytes, b"\"")) & !escaped
    }
}

/// The bits from the first of `quotes` up to the second, from the third up to the fourth, and so on.
#[inline(always)]
fn between(quotes: u64) -> u64 {
    let shifts = [1, 2, 4, 8, 16, 32].into_iter();
    shifts.fold(quotes, |bits, shift| bits ^ bits << shift)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    fn random(rng: &mut fastrand::Rng, depth: usize) -> Value {
        let text = |rng: &mut fastrand::Rng| -> String {
            let characters = ['\\', '\\', '"', '{', ']', '\n', 'a', '한'];
            let length = rng.usize(..100);
            (0..length).filter_map(|_| rng.choice(characters)).collect()
        };
        let count = rng.usize(..4);
        match rng.usize(..2 + depth.min(2)) {
            0 => json!(text(rng)),
            1 => json!(rng.i32(..)),
            2 => (0..count).map(|_| random(rng, depth - 1)).collect(),
            _ => (0..count)
                .map(|_| (text(rng), random(rng, depth - 1)))
                .collect(),
        }
    }

    #[test]
    fn a_value_ends_where_it_was_written_to_end() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let value = random(&mut rng, 4);
            for json in [format!("{value}"), format!("{value:#}")] {
                for after in ["", ",\"]\"]", " }"] {
                    let end = super::value(format!("{json}{after}").as_bytes(), 0);
                    assert_eq!(end.ok(), Some(json.len()), "{json}");
                }
            }
        }
    }
}
