//! Finds the `model` of a large request without reading all of it, which would cost more than a cache hit.

use llm_core::json::Object;
use memchr::memmem;

const NAME: &[u8] = b"\"model\"";

/// Below this, reading the whole body is cheap.
const WORTH_PEEKING: usize = 4 << 10;

/// The top-level `model`, if it stands near either end of `body`. The rest of the body is not checked.
///
/// A member is at the top level if the text before it, or from it on, needs one brace to become an object.
pub(super) fn model(body: &[u8]) -> Option<String> {
    if body.len() < WORTH_PEEKING {
        return None;
    }
    let (head, tail) = (
        &body[..body.len() / 4],
        &body[body.len() - body.len() / 4..],
    );
    let near_start = || {
        let value = memmem::find(head, NAME)? + NAME.len();
        let end = value + memchr::memchr2(b',', b'}', &head[value..])?;
        member(&[&head[..end], b"}"])
    };
    let near_end = || {
        let start = memmem::rfind(tail, NAME)?;
        tail[..start]
            .trim_ascii_end()
            .ends_with(b",")
            .then(|| member(&[b"{", &tail[start..]]))?
    };
    near_start().or_else(near_end)
}

fn member(pieces: &[&[u8]]) -> Option<String> {
    Object::parse(&pieces.concat().into()).ok()?.get("model")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_top_level_model_is_found() {
        let long = format!(
            r#""messages":[{{"content":"{}"}}]"#,
            "x".repeat(WORTH_PEEKING)
        );
        let cases = [
            (r#"{"model":"a",LONG}"#, Some("a")),
            (r#"{ "n": 1, "model" : "a" , LONG}"#, Some("a")),
            (r#"{LONG, "model": "a"}"#, Some("a")),
            (r#"{LONG,"model":"a","tools":[{"x":{}}]}"#, Some("a")),
            (r#"{"extra":{"model":"b"},LONG,"model":"a"}"#, Some("a")),
            (r#"{"extra":{"n":1,"model":"b"},LONG}"#, None),
            (r#"{LONG,"extra":{"n":1,"model":"b"}}"#, None),
            (r#"{LONG,"x\"model":"b"}"#, None),
            (r#"{"x\"model":"b",LONG}"#, None),
            (r#"{LONG,"user":"model"}"#, None),
            (r#"{"model":"a,b",LONG}"#, None),
        ];
        for (body, expected) in cases {
            assert_eq!(
                model(body.replace("LONG", &long).as_bytes()).as_deref(),
                expected,
                "{body}"
            );
        }
    }
}
