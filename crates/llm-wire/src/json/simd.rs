//! Tests that look at many bytes of text at once.

use wide::u8x16;

/// As many bytes as a mask has bits.
pub(super) type Block = [u8; 64];

/// The bytes of `text` from `at` on. Where it has too few, they are copied to `padded` and followed by zeros.
#[inline(always)]
pub(crate) fn block_at<'a, const N: usize>(
    text: &'a [u8],
    at: usize,
    padded: &'a mut [u8; N],
) -> &'a [u8; N] {
    text[at..].first_chunk().unwrap_or_else(|| {
        *padded = [0; N];
        padded[..text.len() - at].copy_from_slice(&text[at..]);
        padded
    })
}

/// A bit for each byte that `test` picks.
#[inline(always)]
pub(super) fn mask(block: &Block, test: impl Fn(u8x16) -> u8x16) -> u64 {
    let masks = block
        .as_chunks()
        .0
        .iter()
        .rev()
        .map(|bytes| test(u8x16::from_array(*bytes)).to_bitmask());
    masks.fold(0, |all, mask| all << 16 | u64::from(mask))
}

#[inline(always)]
pub(crate) fn any_of<const N: usize>(bytes: u8x16, wanted: &[u8; N]) -> u8x16 {
    wanted.iter().fold(u8x16::splat(0), |found, byte| {
        found | bytes.simd_eq(u8x16::splat(*byte))
    })
}

#[inline(always)]
pub(crate) fn within(bytes: u8x16, first: u8, last: u8) -> u8x16 {
    let offsets = bytes - u8x16::splat(first);
    offsets.min(u8x16::splat(last - first)).simd_eq(offsets)
}

/// The backslashes that start an escape, which in a run of them is every second one.
#[inline(always)]
pub(super) fn escape_starts(backslashes: u64) -> u64 {
    const ODD_BITS: u64 = 0xAAAA_AAAA_AAAA_AAAA;
    // The subtraction finds them by its borrows, as in Langdale and Lemire's simdjson.
    ((backslashes << 1 | ODD_BITS).wrapping_sub(backslashes) ^ ODD_BITS) & backslashes
}
