//! The JSON scan: it takes what serde_json takes, reads the same from it, and misses no watched name.
#![no_main]

use bytes::Bytes;
use llm_wire::json::{self, Object, Raw};
use serde_json::{Value, value::RawValue};

llm_stack_fuzz::target!(check);

fn read(raw: Raw<'_>, names: &mut Vec<String>) -> Option<Value> {
    if let Some(members) = raw.members() {
        names.extend(members.iter().map(|(name, _)| name.to_string()));
        return members
            .into_iter()
            .map(|(name, value)| Some((name, read(value, names)?)))
            .collect();
    }
    if let Some(items) = raw.items() {
        return items.into_iter().map(|item| read(item, names)).collect();
    }
    let Some(text) = raw.exact_text() else {
        return raw.get();
    };
    let mut written = Vec::new();
    json::write_string(&mut written, &*text);
    serde_json::from_slice(&written).ok()
}

async fn check(_: u8, _: u8, bytes: Bytes) {
    let text = String::from_utf8_lossy(&bytes);
    let found = Raw::parse(&text);
    let may_be_too_deep = text.matches(['[', '{']).count() > 128;
    assert!(
        found.is_some() == serde_json::from_str::<&RawValue>(&text).is_ok() || may_be_too_deep,
        "{text}"
    );
    let Ok(expected) = serde_json::from_str::<Value>(&text) else {
        return;
    };

    let mut names = Vec::new();
    assert_eq!(
        found.and_then(|raw| read(raw, &mut names)),
        Some(expected),
        "{text}"
    );
    if let Ok(object) = Object::parse(&format!(r#"{{"a":{text}}}"#).into()) {
        assert!(names.iter().all(|name| object.may_nest(name)), "{text}");
    }
}
