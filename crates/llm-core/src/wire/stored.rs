//! Whether a request points at something that its provider keeps.
//!
//! A gateway keeps tenants apart by this, so it goes by members' names wherever they stand, however they are
//! spelt or repeated, and takes what it cannot read for a pointer.

use std::fmt;

use memchr::memmem;
use serde::{
    Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};

use super::{facts::mentions, lenient::Raw};
use crate::json::{Object, Text};

/// Every name in [`Search::member`] that can make a pointer begins with one of these.
const CLUES: [&str; 5] = ["file", "vector_store_ids\"", "container", "skill_id\"", "audio\""];

/// Twice what a document in a tool result in a turn takes.
const MAX_DEPTH: usize = 20;

/// Whether one of `members` points at a stored file, container, vector store or audio answer.
pub(super) fn is_pointed_at(request: &Object, members: &[&str]) -> bool {
    let has_clue = |json: &[u8]| {
        let opens_a_name = |at: usize| json[..at].ends_with(b"\"");
        CLUES.iter().any(|clue| memmem::find_iter(json, clue).any(opens_a_name)) || escapes_a_letter(json)
    };
    let mut suspects = members.iter().filter(|name| request.raw(name).is_some_and(|json| has_clue(json)));
    suspects.any(|name| request.get(name).is_none_or(|value| Search::new(Place::Anywhere, 0).finds(value)))
}

/// Whether an item in the `input` of a Responses request stands for a stored one.
pub(super) fn is_an_item(request: &Object) -> bool {
    request.raw("input").is_some_and(|json| mentions(json, "\"id\"") || escapes_a_letter(json))
        && request.get("input").is_none_or(|items| Search::new(Place::Item, 0).finds(items))
}

fn escapes_a_letter(json: &[u8]) -> bool {
    memmem::find_iter(json, "\\u00").any(|at| matches!(json.get(at + 4), Some(b'4'..=b'7')))
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Anywhere,
    Audio,
    Item,
}

/// The search of one value.
struct Search {
    place: Place,
    depth: usize,
}

/// What an item has said of itself.
#[derive(Default)]
struct Item {
    has_id: bool,
    has_kind: bool,
    is_reference: bool,
    is_reasoning: bool,
    is_sealed: bool,
    is_unsealed: bool,
}

impl Search {
    fn new(place: Place, depth: usize) -> Self {
        Self { place, depth }
    }

    fn finds(self, value: Raw<'_>) -> bool {
        value.json().starts_with(['{', '['])
            && (self.depth > MAX_DEPTH
                || serde_json::Deserializer::from_str(value.json()).deserialize_any(self).unwrap_or(true))
    }

    fn member(&self, name: &str, value: Raw<'_>) -> bool {
        match name {
            "file_id" | "file_ids" | "vector_store_ids" | "container_id" | "skill_id" => value.is_said(),
            "fileSearchStoreNames" | "file_search_store_names" => value.is_said(),
            "container" if value.is_text() => value.is_said(),
            "fileUri" | "file_uri" => {
                let uri = value.text().to_ascii_lowercase();
                !uri.starts_with("http") || uri.contains("generativelanguage.")
            }
            "id" => self.place == Place::Audio && value.is_said(),
            "audio" => Self::new(Place::Audio, self.depth + 1).finds(value),
            // The caller's own schemas and data, in which a name means nothing to the provider.
            "parameters"
            | "parametersJsonSchema"
            | "parameters_json_schema"
            | "input_schema"
            | "input_examples"
            | "output_schema"
            | "responseJsonSchema"
            | "response_json_schema"
            | "input"
            | "args"
            | "response" => false,
            _ => Self::new(Place::Anywhere, self.depth + 1).finds(value),
        }
    }
}

impl Item {
    fn note(&mut self, name: &str, value: Raw<'_>) {
        match name {
            "id" => self.has_id |= value.is_said(),
            "role" => self.has_kind |= value.is_said(),
            "encrypted_content" if value.is_said() => self.is_sealed = true,
            "encrypted_content" => self.is_unsealed = true,
            "type" => match &*value.text() {
                "" | "item_reference" | "image_generation_call" => self.is_reference = true,
                kind => (self.has_kind, self.is_reasoning) = (true, self.is_reasoning || kind == "reasoning"),
            },
            _ => {}
        }
    }

    fn is_stored(&self) -> bool {
        let is_bare_reasoning = self.is_reasoning && (self.is_unsealed || !self.is_sealed);
        self.has_id && (self.is_reference || !self.has_kind || is_bare_reasoning)
    }
}

impl<'de> Visitor<'de> for Search {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<bool, A::Error> {
        let (mut found, mut item) = (false, Item::default());
        while let Some((name, value)) = map.next_entry::<Text, Raw>()? {
            match self.place {
                Place::Item => item.note(&name, value),
                _ => found = found || self.member(&name, value),
            }
        }
        Ok(found || item.is_stored())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<bool, A::Error> {
        let mut found = false;
        while let Some(value) = list.next_element()? {
            found = found || Self::new(self.place, self.depth + 1).finds(value);
        }
        Ok(found)
    }
}
