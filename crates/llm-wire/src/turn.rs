//! A turn of a conversation, on any wire. The wires' member names do not clash, so one reading serves all.

use std::borrow::{Borrow, Cow};

use bytes::Bytes;
use serde_json::json;

use crate::{
    Api, Wire,
    json::Object,
    lenient::{self, Raw, members},
    signed,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    System,
    User,
    Assistant,
    ToolResult,
}

/// A turn, with slices of the request's own text.
pub struct Turn<'a> {
    pub json: &'a str,
    pub role: Role,
    pub texts: Vec<Raw<'a>>,
    /// Whether it holds more than text and reasoning: an image, a file, a tool call.
    pub has_more: bool,
}

members! {
    /// A message, an input item or a content block.
    struct Item<'a> {
        role: Raw<'a>,
        r#type: Raw<'a>,
        content | "parts": Raw<'a>,
        text: Raw<'a>,
        function_response | "functionResponse": Raw<'a>,
        signature: Raw<'a>,
        format: Raw<'a>,
    }
}

impl<'a> Item<'a> {
    fn of(json: Raw<'a>) -> Self {
        let mut item = Self::default();
        if json.is_text() {
            item.text = json;
        } else {
            // Anything but an object has no members.
            drop(lenient::parse(json.json(), &mut item));
        }
        item
    }

    fn is_signed_by_anthropic(&self) -> bool {
        let signer = match &*self.r#type.text() {
            "redacted_thinking" => Some(Api::Anthropic),
            "thinking" => {
                signed::read_thinking_signature(&self.signature.text()).map(|(signer, _)| signer)
            }
            _ => signed::signer_of_format(&self.format.text()),
        };
        signer == Some(Api::Anthropic)
    }

    fn is_tool_result(&self) -> bool {
        let kind = self.r#type.text();
        matches!(&*self.role.text(), "tool" | "function")
            || matches!(
                &*kind,
                "tool_result" | "mcp_approval_response" | "tool_search_output"
            )
            || kind.ends_with("_call_output")
            || !self.function_response.json().is_empty()
    }
}

impl<'a> Turn<'a> {
    pub fn of(json: Raw<'a>) -> Self {
        let item = Item::of(json);
        let role = match &*item.role.text() {
            _ if item.is_tool_result() => Role::ToolResult,
            "system" | "developer" => Role::System,
            "user" => Role::User,
            "" if item.role.is_text() || !item.r#type.is_said() => Role::User,
            _ => Role::Assistant,
        };
        let content = if item.content.json().is_empty() {
            item.text
        } else {
            item.content
        };
        let mut turn = Self {
            json: json.json(),
            role,
            texts: content.elements(),
            has_more: false,
        };
        turn.texts.retain_mut(|text| {
            let block = Item::of(*text);
            match block.text {
                _ if block.is_tool_result() => turn.role = Role::ToolResult,
                said if said.is_text() => {
                    *text = said;
                    return true;
                }
                _ => {
                    turn.has_more |= !matches!(
                        &*block.r#type.text(),
                        "thinking" | "redacted_thinking" | "refusal"
                    )
                }
            }
            false
        });
        turn
    }

    /// The turn without the reasoning that Anthropic signed; `None` if that was all it held.
    pub fn without_bound_reasoning(&self) -> Option<Cow<'a, str>> {
        let may_be_signed = self.role == Role::Assistant
            && (self.json.contains("thinking\"")
                || self.json.contains(signed::format_of(Api::Anthropic)));
        let turn = may_be_signed
            .then(|| Object::parse(&Bytes::copy_from_slice(self.json.as_bytes())).ok());
        let Some(mut turn) = turn.flatten() else {
            return Some(self.json.into());
        };
        for member in ["content", "reasoning_details"] {
            let (signed, kept): (Vec<_>, Vec<_>) = turn
                .value(member)
                .elements()
                .into_iter()
                .partition(|block| Item::of(*block).is_signed_by_anthropic());
            match (&signed[..], &kept[..]) {
                ([], _) => {}
                (_, []) if member == "content" => return None,
                _ => turn.set_raw(member, list(kept.into_iter().map(Raw::json)).into()),
            }
        }
        Some(
            String::from_utf8_lossy(&turn.to_bytes())
                .into_owned()
                .into(),
        )
    }
}

/// A JSON list of these JSON texts.
pub fn list<T: Borrow<str>>(items: impl Iterator<Item = T>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(","))
}

impl Wire {
    /// The member of a request that holds its turns.
    #[doc(hidden)]
    pub fn turns_member(self) -> Option<&'static str> {
        match self {
            Self::OpenAiChat | Self::AnthropicMessages => Some("messages"),
            Self::OpenAiResponses => Some("input"),
            Self::Gemini => Some("contents"),
            _ => None,
        }
    }

    /// The turns of `request`, unread.
    #[doc(hidden)]
    pub fn turns(self, request: &Object) -> Vec<Raw<'_>> {
        self.turns_member()
            .map_or_else(Vec::new, |member| request.value(member).elements())
    }

    /// What every request of one conversation starts with: a system prompt long enough for providers to
    /// cache, or else the turns up to the user's first.
    #[doc(hidden)]
    pub fn prompt_prefix(self, request: &Object) -> Option<Bytes> {
        // About the 1,024 tokens from which providers cache.
        const LENGTH: usize = 4096;
        let systems = [
            "system",
            "instructions",
            "systemInstruction",
            "system_instruction",
        ];
        if let Some(system) = systems
            .iter()
            .find_map(|name| request.shared(name))
            .filter(|it| it.len() >= LENGTH)
        {
            return Some(system.slice(..LENGTH));
        }
        let all = request.shared(self.turns_member()?)?;
        let first = self
            .turns(request)
            .into_iter()
            .map(Turn::of)
            .find(|turn| turn.role != Role::System)?
            .json;
        let end = first.as_ptr().addr() - all.as_ptr().addr() + first.len();
        Some(all.slice(..end.min(LENGTH)))
    }

    #[doc(hidden)]
    pub fn follows_tool_result(self, request: &Object) -> bool {
        self.turns(request)
            .last()
            .is_some_and(|last| Turn::of(*last).role == Role::ToolResult)
    }

    /// A turn of the user's or the model's that says `text`.
    #[doc(hidden)]
    pub fn write_turn(self, role: Role, text: &str) -> String {
        let turn = match (self, role) {
            (Self::Gemini, Role::Assistant) => {
                json!({ "role": "model", "parts": [{ "text": text }] })
            }
            (Self::Gemini, _) => json!({ "role": "user", "parts": [{ "text": text }] }),
            (_, Role::Assistant) => json!({ "role": "assistant", "content": text }),
            _ => json!({ "role": "user", "content": text }),
        };
        turn.to_string()
    }
}
