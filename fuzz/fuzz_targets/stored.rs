//! Mentions of stored things: each is a value of the body, spelling hides none, and replacing them leaves JSON.
#![no_main]

use bytes::Bytes;
use llm_stack_fuzz::{assert_json, pick};
use llm_wire::stored::{self, Mention, Role};
use serde_json::Value;

llm_stack_fuzz::target!(check);

type Find = fn(&str) -> Option<Vec<Mention>>;

fn roles(find: Find, json: &str) -> Option<Vec<Role>> {
    Some(find(json)?.iter().map(|mention| mention.role).collect())
}

async fn check(direction: u8, _: u8, bytes: Bytes) {
    let find = pick::<Find>(&[stored::in_request, stored::in_answer], direction);
    let text = String::from_utf8_lossy(&bytes);
    let Some(mentions) = find(&text) else { return };
    for mention in &mentions {
        assert_json(text[mention.span.clone()].as_bytes());
    }
    let marked = stored::replace(&text, &mentions, |_, id| Some(format!("{id}\"mark")));

    let Ok(value) = serde_json::from_str::<Value>(&text) else {
        return;
    };
    if let Some(marked) = marked {
        assert_json(marked.as_bytes());
    }
    let respelt = format!("{value:#}")
        .replace('_', "\\u005f")
        .replace('/', "\\/");
    assert_eq!(
        roles(find, &value.to_string()),
        roles(find, &respelt),
        "{value}"
    );
}
