//! Whether a request points at something that its provider keeps, going by the members that we know.

use crate::{json::Object, lenient::Raw};

/// The names whose value is a pointer whatever it says.
const POINTERS: [&str; 7] = [
    "container_id",
    "fileSearchStoreNames",
    "file_id",
    "file_ids",
    "file_search_store_names",
    "skill_id",
    "vector_store_ids",
];

/// The other names in [`member_points`] that can make a pointer.
const MAYBE_POINTERS: [&str; 4] = ["audio", "container", "fileUri", "file_uri"];

/// Twice what a document in a tool result in a turn takes.
const MAX_DEPTH: usize = 20;

/// Whether one of `members` points at a stored file, container, vector store or audio answer.
pub(crate) fn is_pointed_at(request: &Object, members: &[&str]) -> bool {
    POINTERS
        .iter()
        .chain(&MAYBE_POINTERS)
        .any(|name| request.may_nest(name))
        && members
            .iter()
            .any(|name| points(request.value(name), Place::Anywhere, 0))
}

/// Whether an item in the `input` of a Responses request stands for a stored one.
pub(crate) fn is_an_item(request: &Object) -> bool {
    request.may_nest("id") && points(request.value("input"), Place::Item, 0)
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Anywhere,
    Audio,
    Item,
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

fn points(value: Raw<'_>, place: Place, depth: usize) -> bool {
    let (mut found, mut item) = (false, Item::default());
    let is_read = match value.json().bytes().next() {
        Some(b'[' | b'{') if depth > MAX_DEPTH => false,
        Some(b'[') => value.visit_items(|value| found = found || points(value, place, depth + 1)),
        Some(b'{') => value.visit_members(|name, value| match place {
            Place::Item => item.note(&name, value),
            _ => found = found || member_points(&name, value, place, depth + 1),
        }),
        _ => true,
    };
    !is_read || found || item.is_stored()
}

fn member_points(name: &str, value: Raw<'_>, place: Place, depth: usize) -> bool {
    match name {
        _ if POINTERS.contains(&name) => value.is_said(),
        "container" if value.is_text() => value.is_said(),
        "fileUri" | "file_uri" => {
            let uri = value.text().to_ascii_lowercase();
            !uri.starts_with("http") || uri.contains("generativelanguage.")
        }
        "id" => place == Place::Audio && value.is_said(),
        "audio" => points(value, Place::Audio, depth),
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
        _ => points(value, Place::Anywhere, depth),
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
                kind => {
                    (self.has_kind, self.is_reasoning) =
                        (true, self.is_reasoning || kind == "reasoning")
                }
            },
            _ => {}
        }
    }

    fn is_stored(&self) -> bool {
        let is_bare_reasoning = self.is_reasoning && (self.is_unsealed || !self.is_sealed);
        self.has_id && (self.is_reference || !self.has_kind || is_bare_reasoning)
    }
}
