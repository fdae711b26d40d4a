//! Checks JSON's grammar and depth in one pass, building nothing.
//!
//! serde_json can skip a value too, but at any depth, and several times more slowly. Each function here takes the
//! position at which something starts, and returns the position after it.

use std::ops::Range;

use wide::u8x16;

/// The outermost object is the first level.
const MAX_DEPTH: usize = 128;
pub(crate) const TOO_DEEP: &str = "the request body is nested more than 128 levels deep";

pub(super) enum Fault {
    /// The byte at this position cannot stand there, or the text ends there too soon.
    Syntax(usize),
    TooDeep,
    /// A member was turned down, for this reason.
    Member(&'static str),
}

type Scanned = Result<usize, Fault>;

/// Checks that `text` is one object, and gives `member` the place of each name, with its quotes, and value.
pub(super) fn members(
    text: &[u8],
    mut member: impl FnMut(Range<usize>, Range<usize>) -> Result<(), &'static str>,
) -> Result<(), Fault> {
    let end =
        object(text, token(text, 0, b'{')?, 1, |name, value| member(name, value).map_err(Fault::Member))?;
    match next(text, end) {
        (_, None) => Ok(()),
        (at, _) => Err(Fault::Syntax(at)),
    }
}

/// The first byte from `at` on that is not a space, with its position.
#[inline(always)]
fn next(text: &[u8], mut at: usize) -> (usize, Option<u8>) {
    loop {
        match text.get(at) {
            Some(b' ' | b'\n' | b'\r' | b'\t') => at += 1,
            byte => return (at, byte.copied()),
        }
    }
}

#[inline(always)]
fn token(text: &[u8], at: usize, token: u8) -> Scanned {
    if text.get(at) == Some(&token) {
        return Ok(at + 1);
    }
    let (at, found) = next(text, at);
    if found == Some(token) { Ok(at + 1) } else { Err(Fault::Syntax(at)) }
}

/// The place of the next value, within `depth` objects and lists.
#[inline(always)]
fn value(text: &[u8], at: usize, depth: usize) -> Result<Range<usize>, Fault> {
    match next(text, at) {
        (at, Some(b'"')) => Ok(at..string(text, at + 1)?),
        (at, _) => Ok(at..other_value(text, at, depth)?),
    }
}

fn other_value(text: &[u8], at: usize, depth: usize) -> Scanned {
    match text[at..] {
        [b'{' | b'[', ..] if depth == MAX_DEPTH => Err(Fault::TooDeep),
        [b'{', ..] => object(text, at + 1, depth + 1, |_, _| Ok(())),
        [b'[', ..] => list(text, at + 1, b']', |at| Ok(value(text, at, depth + 1)?.end)),
        [b'n', b'u', b'l', b'l', ..] | [b't', b'r', b'u', b'e', ..] => Ok(at + 4),
        [b'f', b'a', b'l', b's', b'e', ..] => Ok(at + 5),
        _ => number(text, at),
    }
}

#[inline(always)]
fn object(
    text: &[u8],
    at: usize,
    depth: usize,
    mut member: impl FnMut(Range<usize>, Range<usize>) -> Result<(), Fault>,
) -> Scanned {
    list(text, at, b'}', |at| {
        let opened = token(text, at, b'"')?;
        let closed = string(text, opened)?;
        let value = value(text, token(text, closed, b':')?, depth)?;
        member(opened - 1..closed, value.clone()).map(|()| value.end)
    })
}

/// Items between commas, up to `close`.
#[inline(always)]
fn list(text: &[u8], mut at: usize, close: u8, mut item: impl FnMut(usize) -> Scanned) -> Scanned {
    if let Ok(end) = token(text, at, close) {
        return Ok(end);
    }
    loop {
        match next(text, item(at)?) {
            (comma, Some(b',')) => at = comma + 1,
            (end, _) => return token(text, end, close),
        }
    }
}

fn number(text: &[u8], start: usize) -> Scanned {
    let maybe = |at: usize, any: &[u8]| text.get(at).is_some_and(|byte| any.contains(byte)).then_some(at + 1);
    let digits = |at: usize| match text[at..].iter().take_while(|byte| byte.is_ascii_digit()).count() {
        0 => Err(Fault::Syntax(at)),
        count => Ok(at + count),
    };
    let at = maybe(start, b"-").unwrap_or(start);
    let at = maybe(at, b"0").map_or_else(|| digits(at), Ok)?;
    let at = maybe(at, b".").map_or(Ok(at), digits)?;
    maybe(at, b"eE").map_or(Ok(at), |at| digits(maybe(at, b"+-").unwrap_or(at)))
}

/// From after the opening quote.
#[inline(always)]
fn string(text: &[u8], mut at: usize) -> Scanned {
    loop {
        at = plain_run(text, at);
        if text.get(at) == Some(&b'"') {
            return Ok(at + 1);
        }
        at = escapes(text, at)?;
    }
}

/// One or more escapes in a row.
fn escapes(text: &[u8], mut at: usize) -> Scanned {
    loop {
        at += match text[at..] {
            [b'\\', b'n' | b'"' | b'\\' | b't' | b'r' | b'/' | b'b' | b'f', ..] => 2,
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(|&it| IS_HEX[usize::from(it)]) => 6,
            _ => return Err(Fault::Syntax(at)),
        };
        if text.get(at) != Some(&b'\\') {
            return Ok(at);
        }
    }
}

/// A table, since a branch between digits and letters cannot be predicted.
static IS_HEX: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0_u8);
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_hexdigit();
        byte += 1;
    }
    table
};

/// Up to the next quote, backslash or control character.
#[inline(always)]
pub(crate) fn plain_run(text: &[u8], mut at: usize) -> usize {
    let stops = |bytes: [u8; 16]| {
        // Flipping one bit puts the quote right after the control characters.
        let (bytes, flipped) = (u8x16::from_array(bytes), u8x16::from_array(bytes) ^ u8x16::splat(2));
        bytes.simd_eq(u8x16::splat(b'\\')) | flipped.min(u8x16::splat(b' ')).simd_eq(flipped)
    };
    // Most strings are names, which end within the first step.
    if let Some(bytes) = text[at..].first_chunk()
        && let found @ 1.. = stops(*bytes).to_bitmask()
    {
        return at + found.trailing_zeros() as usize;
    }
    while let Some(block) = text[at..].first_chunk::<64>() {
        let masks = block.as_chunks().0.iter().rev().map(|bytes| u64::from(stops(*bytes).to_bitmask()));
        if let found @ 1.. = masks.fold(0, |all, mask| all << 16 | mask) {
            return at + found.trailing_zeros() as usize;
        }
        at += block.len();
    }
    at + text[at..].iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')).count()
}
