//! Tool calls, and how a stream's fragments add up to them.

use serde::de::IgnoredAny;

/// What servers write for a call that has no arguments, or none yet.
const NO_ARGUMENTS: [&str; 3] = ["", "{}", "null"];

/// A call to one of the caller's tools.
#[derive(Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct ToolCall {
    /// The provider's id for it, which may be empty.
    pub id: String,
    /// The tool.
    pub name: String,
    /// The namespace in which the tool was declared, if any.
    pub namespace: Option<String>,
    /// The arguments as the provider wrote them. [`arguments_json`](Self::arguments_json) is never empty.
    pub arguments: String,
    /// Whether the tool takes free text instead of JSON.
    pub freeform: bool,
    /// Whether it asks the caller to search its own tools, for which Responses has an item of its own.
    pub(crate) is_tool_search: bool,
    /// The number by which a stream's events refer to it.
    pub(crate) index: Option<usize>,
}

/// A fragment of a call on the chat wire, where any member may be missing, repeated or split.
#[derive(Clone, Copy)]
pub(crate) struct CallFragment<'a> {
    pub(crate) index: Option<usize>,
    pub(crate) id: &'a str,
    pub(crate) name: &'a str,
    pub(crate) arguments: &'a str,
    pub(crate) freeform: bool,
}

impl ToolCall {
    /// A call to the tool `name` with `arguments` as JSON text.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            arguments: arguments.into(),
            ..Self::default()
        }
    }

    /// The arguments as JSON text, with `{}` for none.
    pub fn arguments_json(&self) -> &str {
        if is_none(&self.arguments) {
            "{}"
        } else {
            &self.arguments
        }
    }

    /// Whether it has a name, and arguments that its tool could take.
    #[doc(hidden)]
    pub fn is_well_formed(&self) -> bool {
        !self.name.trim().is_empty() && (self.freeform || is_object(self.arguments_json()))
    }

    pub(super) fn has_arguments(&self) -> bool {
        if self.freeform {
            return !self.arguments.is_empty();
        }
        !is_none(&self.arguments)
    }

    /// Whether the arguments so far are more than the start of a placeholder, so that they can only grow.
    pub(super) fn has_begun_arguments(&self) -> bool {
        if self.freeform {
            return self.has_arguments();
        }
        let so_far = self.arguments.trim();
        !NO_ARGUMENTS.iter().any(|none| none.starts_with(so_far))
    }

    /// Whether the arguments are a whole JSON object, to which nothing can be added.
    pub(super) fn is_complete(&self) -> bool {
        !self.freeform && is_object(&self.arguments)
    }

    /// Appends to the arguments, allowing for servers that send a placeholder first or everything again at the end.
    pub(super) fn push_arguments(&mut self, more: &str) {
        if !self.freeform && !more.trim().is_empty() {
            if is_none(&self.arguments) {
                self.arguments.clear();
            } else if (is_none(more) || more == self.arguments) && self.is_complete() {
                return;
            }
        }
        self.arguments.push_str(more);
    }

    /// Takes the arguments as a stream states them once more at the end of the call.
    pub(super) fn complete_arguments(&mut self, all: &str) {
        if !self.has_begun_arguments() || all.starts_with(&self.arguments) {
            all.clone_into(&mut self.arguments);
        }
    }

    /// Whether `fragment`, which has this call's index, belongs to this call and does not begin another.
    pub(super) fn is_continued_by(&self, fragment: &CallFragment<'_>) -> bool {
        let has_both_ids = !fragment.id.is_empty() && !self.id.is_empty();
        if has_both_ids && fragment.id == self.id {
            // Some servers give every call the same id, so another name after the arguments begins another call.
            let is_renamed = !self.name.is_empty() && !["", &self.name].contains(&fragment.name);
            return !is_renamed || self.arguments.is_empty();
        }
        // Some servers make up a new id for each fragment.
        if fragment.name.is_empty() {
            return !has_both_ids || !self.is_complete();
        }
        if self.name.is_empty() {
            return true;
        }
        if self.arguments.is_empty() {
            return !has_both_ids;
        }
        // Gemini streams each call whole, with no id, and can give them all the same index.
        let may_begin_call = has_both_ids || !fragment.arguments.is_empty();
        fragment.name == self.name && !(may_begin_call && self.is_complete())
    }

    pub(super) fn push_fragment(&mut self, fragment: &CallFragment<'_>) {
        if self.id.is_empty() {
            fragment.id.clone_into(&mut self.id);
        }
        // The name comes before the arguments. It is either repeated with each fragment, or split among them.
        if self.name.is_empty() || self.arguments.is_empty() {
            if fragment.name.starts_with(&self.name) {
                self.name.clear();
            }
            self.name.push_str(fragment.name);
        }
        self.push_arguments(fragment.arguments);
    }
}

fn is_none(arguments: &str) -> bool {
    NO_ARGUMENTS.contains(&arguments.trim())
}

fn is_object(json: &str) -> bool {
    let json = json.trim();
    json.starts_with('{') && json.ends_with('}') && serde_json::from_str::<IgnoredAny>(json).is_ok()
}
