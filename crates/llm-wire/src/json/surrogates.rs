//! Halves of surrogate pairs. Clients make these by cutting a string within an emoji, and some vendors reject them.

use wide::u8x16;

use super::{
    escape,
    simd::{any_of, block_at, within},
};

/// Replaces each lone surrogate in `json` with U+FFFD, whose escape is as long.
pub(crate) fn replace_lone_surrogates(json: &mut [u8]) {
    const REPLACEMENT: &[u8] = br"\ufffd";
    let mut from = 0;
    while let Some(at) = lone_surrogate(&json[from..]) {
        json[from + at..][..REPLACEMENT.len()].copy_from_slice(REPLACEMENT);
        from += at + REPLACEMENT.len();
    }
}

/// Where `json` holds its first lone surrogate.
pub(crate) fn lone_surrogate(json: &[u8]) -> Option<usize> {
    let mut from = memchr::memmem::find(json, br"\u")?;
    loop {
        let at = candidate(json, from)?;
        let backslashes_before = json[..at].iter().rev().take_while(|it| **it == b'\\');
        if backslashes_before.count() % 2 == 1 {
            from = at + 1;
        } else if let Some((_, length)) = escape(&json[at..]) {
            from = at + length;
        } else {
            return Some(at);
        }
    }
}

/// The next place that looks like an escape from `\ud800` to `\udfff`. Escaped Korean or Chinese has too many other
/// escapes to stop at each.
fn candidate(json: &[u8], from: usize) -> Option<usize> {
    let mut padded = [0; 19];
    (from..json.len()).step_by(16).find_map(|at| {
        let block = block_at(json, at, &mut padded);
        let shifted = |by: usize| u8x16::from_array(std::array::from_fn(|at| block[at + by]));
        let found = any_of(shifted(0), b"\\") & any_of(shifted(2), b"dD");
        let found = (found & within(shifted(3), b'8', b'f')).to_bitmask();
        (found != 0).then(|| at + found.trailing_zeros() as usize)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_lone_surrogates_are_replaced_wherever_they_stand() {
        let sound = r"\ud55c\uD83D\uDE00\\ud83d\nda";
        for padding in (0..20).map(|length| " ".repeat(length)) {
            let text = |high, low| format!(r#""\u00e9{padding}{high}{sound}\\{low}""#);
            let mut json = text(r"\uD83D", r"\udc00").into_bytes();
            super::replace_lone_surrogates(&mut json);
            assert_eq!(json, text(r"\ufffd", r"\ufffd").as_bytes());
        }
    }
}
