//! Names that some server takes for the same name.
//!
//! Go's JSON decoder ignores case, by Unicode's simple folding, and lets the last member win. So
//! `"Model"` could undo what was checked or set for `"model"`.

/// The members by which requests are admitted, limited and charged.
const GOVERNED: [&str; 17] = [
    "background",
    "best_of",
    "generationConfig",
    "generation_config",
    "input",
    "max_completion_tokens",
    "max_output_tokens",
    "max_tokens",
    "messages",
    "model",
    "n",
    "n_predict",
    "service_tier",
    "speed",
    "stream",
    "stream_options",
    "tools",
];

/// Only two letters outside ASCII fold into it: the long s and the Kelvin sign.
fn fold_case(mut name: &[u8]) -> impl Iterator<Item = u8> {
    std::iter::from_fn(move || {
        let (letter, rest) = match name {
            [0xc5, 0xbf, rest @ ..] => (b's', rest),
            [0xe2, 0x84, 0xaa, rest @ ..] => (b'k', rest),
            [byte, rest @ ..] => (byte.to_ascii_lowercase(), rest),
            [] => return None,
        };
        name = rest;
        Some(letter)
    })
}

/// `name` without case and without separators, which protobuf's decoders and others also ignore.
pub(crate) fn fold_name(name: &[u8]) -> impl Iterator<Item = u8> {
    fold_case(name).filter(|byte| !matches!(byte, b'_' | b'-'))
}

/// Whether two names are the same but for case. No server knows a long name, so those must be equal.
pub(super) fn is_same_name(one: &[u8], other: &[u8]) -> bool {
    const MAX_KNOWN_BYTES: usize = 256;
    one == other || (one.len() <= MAX_KNOWN_BYTES && fold_case(one).eq(fold_case(other)))
}

/// Whether `name` is another spelling of `wanted`, such as `maxTokens` of `max_tokens`.
pub(super) fn is_other_spelling(name: &[u8], wanted: &str) -> bool {
    name != wanted.as_bytes() && fold_name(name).eq(fold_name(wanted.as_bytes()))
}

/// Whether `name` is a governed member in another case, which one server would obey and another not.
pub(super) fn is_miscased(name: &[u8]) -> bool {
    let mut governed = GOVERNED.iter().map(|governed| governed.as_bytes());
    governed.any(|governed| name != governed && is_same_name(name, governed))
}

#[cfg(test)]
mod tests {
    use crate::json::Object;

    fn parse(json: &'static str) -> Option<Object> {
        Object::parse(&json.into()).ok()
    }

    #[test]
    fn a_name_that_servers_would_read_differently_is_refused() {
        let requests = [
            r#"{"model":"a","Model":"b"}"#,
            r#"{"Max_Tokens":9}"#,
            r#"{"max_toKenſ":9}"#,
            r#"{"\u004e":9}"#,
            r#"{"seed":1,"SEED":2}"#,
        ];
        for request in requests {
            assert!(parse(request).is_none(), "{request}");
        }
        assert!(parse(r#"{"generationConfig":{},"Custom":1,"top_p":1,"topP":1}"#).is_some());
    }

    #[test]
    fn setting_or_removing_a_member_removes_its_other_spellings() {
        let mut object = parse(r#"{"topP":1,"Seed":2,"top_p":3,"topK":4}"#).unwrap();
        object.set("top_p", &0);
        object.remove("seed");
        assert_eq!(object.to_bytes(), r#"{"top_p":0,"topK":4}"#);
    }
}
