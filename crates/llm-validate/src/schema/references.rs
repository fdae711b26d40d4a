//! Finds what a `$ref` points to. Nothing is ever fetched.

use std::{collections::HashMap, ptr};

use jsonschema::Draft;
use serde_json::Value;

use super::Uncheckable;

pub(super) struct References<'a> {
    root: &'a Value,
    id_keyword: &'static str,
    /// `None` for a name that several subschemas have.
    anchors: HashMap<&'a str, Option<&'a Value>>,
    /// A subschema's own id changes what the references inside it point to.
    has_nested_id: bool,
}

impl<'a> References<'a> {
    pub(super) fn new(root: &'a Value, draft: Draft) -> Self {
        let mut references = Self {
            root,
            id_keyword: if draft == Draft::Draft4 { "id" } else { "$id" },
            anchors: HashMap::new(),
            has_nested_id: false,
        };
        references.index(root, draft);
        references
    }

    fn index(&mut self, subschema: &'a Value, draft: Draft) {
        let id = subschema[self.id_keyword].as_str();
        let id_as_anchor = id.and_then(|id| id.strip_prefix('#'));
        if id.is_some() && id_as_anchor.is_none() && !ptr::eq(subschema, self.root) {
            self.has_nested_id = true;
        }
        let anchors = ["$anchor", "$dynamicAnchor"].map(|keyword| subschema[keyword].as_str());
        for anchor in anchors.into_iter().flatten().chain(id_as_anchor) {
            self.anchors
                .entry(anchor)
                .and_modify(|repeated| *repeated = None)
                .or_insert(Some(subschema));
        }
        for inner in draft.subresources_of(subschema) {
            self.index(inner, draft);
        }
    }

    pub(super) fn resolve(&self, reference: &str) -> Result<&'a Value, Uncheckable> {
        if self.has_nested_id {
            return Err(Uncheckable::unsupported(
                "it has both a reference and a subschema with an id of its own",
            ));
        }
        let own_id = self.root[self.id_keyword].as_str().unwrap_or_default();
        let (document, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        if !document.is_empty() && document != own_id.strip_suffix('#').unwrap_or(own_id) {
            return Err(Uncheckable::unsupported(
                "a reference points outside the schema, and nothing is ever fetched",
            ));
        }
        let fragment = percent_encoding::percent_decode_str(fragment).decode_utf8_lossy();
        let target = self.root.pointer(&fragment);
        target
            .or_else(|| *self.anchors.get(&*fragment)?)
            .ok_or_else(|| Uncheckable::unsupported("a reference points to nothing"))
    }
}

/// The value at the address `target` within `root`, and its JSON pointer.
pub(super) fn locate(root: &Value, target: *const Value) -> Option<(&Value, String)> {
    if ptr::eq(root, target) {
        return Some((root, String::new()));
    }
    match root {
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            let (found, rest) = locate(item, target)?;
            Some((found, format!("/{index}{rest}")))
        }),
        Value::Object(members) => members.iter().find_map(|(name, member)| {
            let (found, rest) = locate(member, target)?;
            let name = name.replace('~', "~0").replace('/', "~1");
            Some((found, format!("/{name}{rest}")))
        }),
        _ => None,
    }
}
