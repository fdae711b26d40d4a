//! The parts of a question that have no synonyms: numbers, ids, addresses, symbols and quotations.

use super::korean::is_syllable;

/// The literals of `text`: quotations first, then the rest in the order written.
pub(super) fn of(text: &str) -> Vec<String> {
    let quotations = text
        .split(['"', '“', '”', '`'])
        .skip(1)
        .step_by(2)
        .map(str::to_owned);
    // Korean attaches counters and particles to a number or an id without a space.
    let pieces = text
        .split(|c: char| c.is_whitespace() || is_syllable(c))
        .map(without_punctuation);
    quotations
        .chain(pieces.filter(|piece| !is_word(piece)).map(canonical))
        .collect()
}

fn without_punctuation(piece: &str) -> &str {
    piece
        .trim_start_matches(['#', '"', '“', '\'', '‘', '`'])
        .trim_end_matches(['.', ',', '?', '!', ':', ';', '~', '…', '"', '”', '\'', '`'])
}

fn is_word(piece: &str) -> bool {
    piece.is_empty()
        || piece
            .split(['-', '\''])
            .all(|part| !part.is_empty() && part.chars().all(char::is_alphabetic))
}

/// Drops what is mere spelling in a number: an ordinal's ending and the commas between thousands.
fn canonical(piece: &str) -> String {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let cardinal = ["st", "nd", "rd", "th"]
        .iter()
        .find_map(|ending| piece.strip_suffix(ending));
    let piece = cardinal.filter(|number| is_digits(number)).unwrap_or(piece);
    let whole_part = piece.split('.').next().unwrap_or(piece);
    if whole_part
        .split(',')
        .skip(1)
        .all(|group| group.len() == 3 && is_digits(group))
    {
        whole_part.replace(',', "") + &piece[whole_part.len()..]
    } else {
        piece.to_owned()
    }
}
