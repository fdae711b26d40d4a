//! Counts the pages of an inline PDF, by which providers charge for it.

#[cfg(feature = "pdf")]
mod packed;

use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use memchr::memmem;

use crate::{Api, json::unescape_lossy};

/// How `%PDF` begins in base64.
const SIGNATURE: &[u8] = b"JVBER";
/// What a page is taken to need in a file whose pages cannot be found, such as an encrypted one.
const BASE64_BYTES_PER_PAGE: usize = 40_000;

/// What a page of dense text counts for. Anthropic and OpenAI charge for its text and for a picture of it, and
/// Gemini only for the picture.
pub(super) fn tokens_per_page(api: Api) -> u64 {
    match api {
        Api::Anthropic => 3000,
        Api::Gemini => 560,
        _ => 1200,
    }
}

/// The pages of the file in a JSON string, which holds base64 or a `data:` URL; `None` if it is no PDF.
pub(super) fn pages(string: &[u8]) -> Option<u64> {
    let start = match string.starts_with(b"data:") {
        true => memchr::memchr(b',', string)? + 1,
        false => 0,
    };
    let escaped = Some(&string[start..]).filter(|it| it.starts_with(SIGNATURE))?;
    let base64 = unescape_lossy(str::from_utf8(escaped).ok()?);
    let alphabet = match memchr::memchr2(b'-', b'_', base64.as_bytes()) {
        Some(_) => BASE64_URL_SAFE_NO_PAD,
        None => BASE64_STANDARD_NO_PAD,
    };
    let file = alphabet.decode(base64.trim_end_matches('='));
    let file = file.unwrap_or_default();
    let found = page_objects(&file);
    #[cfg(feature = "pdf")]
    let found = found + packed::page_objects_in_streams(&file);
    let pages = match found {
        0 => base64.len().div_ceil(BASE64_BYTES_PER_PAGE),
        found => found,
    };
    Some(pages as u64)
}

/// How often `/Type /Page` stands in `objects`.
fn page_objects(objects: &[u8]) -> usize {
    const NAME: &[u8] = b"/Page";
    let is_type_of_page = |&at: &usize| {
        let goes_on = objects
            .get(at + NAME.len())
            .is_some_and(u8::is_ascii_alphanumeric);
        !goes_on && objects[..at].trim_ascii_end().ends_with(b"/Type")
    };
    memmem::find_iter(objects, NAME)
        .filter(is_type_of_page)
        .count()
}

#[cfg(all(test, feature = "pdf"))]
mod tests {
    use std::io::Write;

    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};
    use flate2::{Compression, write::ZlibEncoder};

    use super::*;

    const TREE: &str = "%PDF-1.7\n<< /Type /Pages /PageMode /Page >>\n%???>>>\n";

    fn object_stream(objects: &str) -> Vec<u8> {
        let head = b"<</Type/ObjStm/Filter/FlateDecode>>\nstream\r\n".to_vec();
        let mut encoder = ZlibEncoder::new(head, Compression::default());
        encoder.write_all(objects.as_bytes()).unwrap();
        [&encoder.finish().unwrap(), &b"\nendstream\n"[..]].concat()
    }

    #[test]
    fn pages_are_found_whether_packed_or_not_and_however_the_file_is_encoded() {
        let plain = format!("{TREE}{}", "<< /Type\n/Page >>".repeat(40));
        let packed = object_stream(&"<</Type/Page/Parent 1 0 R>>".repeat(30));
        let file = [plain.as_bytes(), &packed, &packed].concat();
        let standard = BASE64_STANDARD.encode(&file);
        for string in [
            format!("data:application/pdf;base64,{standard}"),
            standard.replace('/', r"\/").replace('+', r"\u002B"),
            BASE64_URL_SAFE.encode(&file),
            standard,
        ] {
            assert_eq!(pages(string.as_bytes()), Some(100));
        }
    }

    #[test]
    fn a_file_whose_pages_are_hidden_goes_by_its_size() {
        let file = format!("{TREE}/ObjStm stream {}", "x".repeat(290_000));
        assert_eq!(pages(BASE64_STANDARD.encode(file).as_bytes()), Some(10));
        assert_eq!(pages(b"iVBORw0K"), None);
    }

    #[test]
    fn no_more_is_unpacked_than_a_few_times_the_size_of_the_file() {
        let page = "<</Type/Page>>";
        let file = object_stream(&page.repeat(100_000));
        assert!(
            packed::page_objects_in_streams(&file)
                <= packed::MAX_EXPANSION * file.len() / page.len() + 1
        );
    }
}
