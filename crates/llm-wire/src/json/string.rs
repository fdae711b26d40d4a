//! JSON's strings, taken 16 bytes at a time.

use wide::u8x16;

use super::{
    Fault,
    simd::{any_of, block_at, escape_starts, mask, within},
};

/// The escapes in a string.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Escapes {
    None,
    /// Only the common ones such as `\n`, which are the shortest way to write their character.
    Shortest,
    /// Also others, such as `\u` or `\/`, whose character may have a shorter spelling.
    Avoidable,
}

/// Scans a string whose content starts at `at`. Returns the position after its closing quote.
#[inline(always)]
pub fn scan(text: &[u8], at: usize) -> Result<(usize, Escapes), Fault> {
    let at = plain_run(text, at);
    if text.get(at) == Some(&b'"') {
        Ok((at + 1, Escapes::None))
    } else {
        scan_escapes(text, at)
    }
}

/// [`scan`], for a member's name. Names repeat, so the processor predicts where a loop over their bytes ends and
/// runs ahead, whereas it has to wait for the result of a test on all bytes at once.
#[inline(always)]
pub(super) fn scan_name(text: &[u8], at: usize) -> Result<(usize, Escapes), Fault> {
    // All that stops a run comes before `_` and the small letters.
    let start = text[at..].first_chunk::<16>().unwrap_or(&[0; 16]);
    match start.iter().position(|byte| *byte < b'_') {
        Some(length) if start[length] == b'"' => Ok((at + length + 1, Escapes::None)),
        _ => scan(text, at),
    }
}

/// The position of the next quote, backslash or control character, or else the end of `text`.
#[inline(always)]
pub fn plain_run(text: &[u8], at: usize) -> usize {
    // Most strings are names, which end within the first step.
    match text[at..]
        .first_chunk()
        .map(|bytes| stops(u8x16::from_array(*bytes)).to_bitmask())
    {
        Some(found @ 1..) => at + found.trailing_zeros() as usize,
        Some(0) => long_plain_run(text, at + 16),
        None => long_plain_run(text, at),
    }
}

#[inline(always)]
fn long_plain_run(text: &[u8], mut at: usize) -> usize {
    while let Some(block) = text[at..].first_chunk() {
        if let found @ 1.. = mask(block, stops) {
            return at + found.trailing_zeros() as usize;
        }
        at += block.len();
    }
    last_plain_run(text, at)
}

fn last_plain_run(text: &[u8], at: usize) -> usize {
    match text.last_chunk().filter(|_| at < text.len()) {
        Some(block) => {
            let found = mask(block, stops) >> (block.len() - (text.len() - at));
            text.len().min(at + found.trailing_zeros() as usize)
        }
        None => {
            at + text[at..]
                .iter()
                .take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' '))
                .count()
        }
    }
}

/// Checks all the escapes of a block at once, since source code has too many to take a branch for each.
fn scan_escapes(text: &[u8], mut at: usize) -> Result<(usize, Escapes), Fault> {
    /// An escape that starts before this ends within the block.
    const STEP: u32 = 58;
    let mut padded = [0; 64];
    let mut escapes = Escapes::Shortest;
    loop {
        let block = block_at(text, at, &mut padded);
        let starts = escape_starts(mask(block, |bytes| any_of(bytes, b"\\")));
        let end = (mask(block, quote_or_control) & !(starts << 1))
            .trailing_zeros()
            .min(STEP);
        let escaped = (starts & ((1 << end) - 1)) << 1;

        // The commonest escapes are ruled out first.
        let mut wrong = escaped & !mask(block, |bytes| any_of(bytes, b"\"\\nrt"));
        if wrong != 0 {
            escapes = Escapes::Avoidable;
            let units = wrong & mask(block, |bytes| any_of(bytes, b"u"));
            let digits = units << 1 | units << 2 | units << 3 | units << 4;
            wrong = wrong & !units | digits & !mask(block, hex_digits);
            if wrong != 0 {
                wrong &= !(escaped & mask(block, |bytes| any_of(bytes, b"/bf")));
            }
        }
        if wrong != 0 {
            return Err(Fault::Syntax(at + wrong.trailing_zeros() as usize));
        }
        at += end as usize;
        if end < STEP {
            return if text.get(at) == Some(&b'"') {
                Ok((at + 1, escapes))
            } else {
                Err(Fault::Syntax(at))
            };
        }
        at += (escaped >> STEP) as usize;
        // Prose has long runs between its escapes.
        if escaped >> 8 == 0 {
            at = long_plain_run(text, at);
        }
    }
}

#[inline(always)]
fn stops(bytes: u8x16) -> u8x16 {
    any_of(bytes, b"\\") | quote_or_control(bytes)
}

#[inline(always)]
fn quote_or_control(bytes: u8x16) -> u8x16 {
    // Flipping one bit puts the quote right after the control characters.
    within(bytes ^ u8x16::splat(2), 0, b' ')
}

#[inline(always)]
fn hex_digits(bytes: u8x16) -> u8x16 {
    within(bytes, b'0', b'9') | within(bytes | u8x16::splat(0x20), b'a', b'f')
}

/// The character of the valid escape that `text` opens with, and the escape's length; `None` for half a surrogate
/// pair.
#[inline]
pub fn escape(text: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits: &[u8; 4] = text.get(at..)?.strip_prefix(b"\\u")?.first_chunk()?;
        // This gives the value of each hex digit in either case without a branch, which could not be predicted.
        let digits = u32::from_be_bytes(*digits);
        let nibbles = (digits & 0x0f0f_0f0f) + (digits >> 6 & 0x0101_0101) * 9;
        let [_, high, _, low] = (nibbles | nibbles >> 4).to_be_bytes();
        Some(u16::from_be_bytes([high, low]))
    };
    let character = match *text.get(1)? {
        b'u' => {
            let first = unit(0)?;
            if let Some(character) = char::from_u32(first.into()) {
                return Some((character, 6));
            }
            let pair = char::decode_utf16([first, unit(6)?]).next()?.ok()?;
            return Some((pair, 12));
        }
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        itself => itself.into(),
    };
    Some((character, 2))
}

/// Decodes a string's content. If it holds a lone surrogate, the text is an `Err`, with U+FFFD in that place.
pub(super) fn unescape(mut rest: &str) -> Result<String, String> {
    let mut text = String::with_capacity(rest.len());
    let mut is_exact = true;
    loop {
        if !rest.starts_with('\\') {
            let (plain, escaped) = rest.split_at(plain_run(rest.as_bytes(), 0));
            text.push_str(plain);
            rest = escaped;
        }
        if rest.is_empty() {
            return if is_exact { Ok(text) } else { Err(text) };
        }
        let (character, length) = escape(rest.as_bytes()).unwrap_or_else(|| {
            is_exact = false;
            (char::REPLACEMENT_CHARACTER, 6)
        });
        text.push(character);
        rest = rest.get(length..).unwrap_or_default();
    }
}

pub(crate) fn unescape_lossy(inner: &str) -> String {
    unescape(inner).unwrap_or_else(|lossy| lossy)
}

/// Appends UTF-8 `text` as a JSON string.
pub fn write_string(out: &mut Vec<u8>, text: impl AsRef<[u8]>) {
    let mut rest = text.as_ref();
    out.reserve(rest.len() + 2);
    out.push(b'"');
    loop {
        let (plain, special) = rest.split_at(plain_run(rest, 0));
        out.extend_from_slice(plain);
        let [byte, after @ ..] = special else {
            return out.push(b'"');
        };
        match byte {
            b'"' | b'\\' => out.extend([b'\\', *byte]),
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            b'\t' => out.extend(b"\\t"),
            0x08 => out.extend(b"\\b"),
            0x0c => out.extend(b"\\f"),
            _ => out.extend(format!("\\u{byte:04x}").bytes()),
        }
        rest = after;
    }
}
