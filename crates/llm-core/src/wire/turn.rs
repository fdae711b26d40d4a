//! A turn of a conversation, on any wire. The wires' member names do not clash, so one reading serves all.

use std::borrow::Cow;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use crate::{
    Api, Wire,
    json::{Object, Text},
    signed,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    System,
    User,
    Assistant,
    ToolResult,
}

/// A turn, with slices of the request's own text.
pub(super) struct Turn<'a> {
    pub(super) json: &'a str,
    pub(super) role: Role,
    /// Its texts, as JSON strings.
    pub(super) texts: Vec<&'a str>,
    /// Whether it holds more than text and reasoning: an image, a file, a tool call.
    pub(super) has_more: bool,
}

/// A message, an input item or a content block.
#[derive(Default, Deserialize)]
struct Item<'a> {
    #[serde(borrow)]
    role: Option<Text<'a>>,
    r#type: Option<Text<'a>>,
    #[serde(alias = "parts")]
    content: Option<&'a RawValue>,
    text: Option<&'a RawValue>,
    #[serde(alias = "functionResponse")]
    function_response: Option<&'a RawValue>,
    signature: Option<Text<'a>>,
    format: Option<Text<'a>>,
}

impl<'a> Item<'a> {
    fn of(json: &'a RawValue) -> Self {
        match json.get().starts_with('"') {
            true => Self { text: Some(json), ..Self::default() },
            false => serde_json::from_str(json.get()).unwrap_or_default(),
        }
    }

    fn kind(&self) -> &str {
        self.r#type.as_deref().unwrap_or_default()
    }

    fn is_signed_by_anthropic(&self) -> bool {
        let signer = match self.kind() {
            "redacted_thinking" => Some(Api::Anthropic),
            "thinking" => {
                self.signature.as_deref().and_then(signed::read_thinking_signature).map(|(signer, _)| signer)
            }
            _ => self.format.as_deref().and_then(signed::signer_of_format),
        };
        signer == Some(Api::Anthropic)
    }

    fn is_tool_result(&self) -> bool {
        matches!(self.role.as_deref(), Some("tool" | "function"))
            || matches!(self.kind(), "tool_result" | "mcp_approval_response" | "tool_search_output")
            || self.kind().ends_with("_call_output")
            || self.function_response.is_some()
    }
}

impl<'a> Turn<'a> {
    pub(super) fn of(json: &'a RawValue) -> Self {
        let item = Item::of(json);
        let role = match (item.role.as_deref(), item.kind()) {
            _ if item.is_tool_result() => Role::ToolResult,
            (Some("system" | "developer"), _) => Role::System,
            (Some("user" | ""), _) | (None, "") => Role::User,
            _ => Role::Assistant,
        };
        let mut turn = Self { json: json.get(), role, texts: Vec::new(), has_more: false };
        let content = item.content.or(item.text).map_or("[]", RawValue::get);
        for block in elements(content.as_bytes()).into_iter().map(Item::of) {
            match block.text.map(RawValue::get).filter(|text| text.starts_with('"')) {
                _ if block.is_tool_result() => turn.role = Role::ToolResult,
                Some(text) => turn.texts.push(text),
                None => {
                    turn.has_more |= !matches!(block.kind(), "thinking" | "redacted_thinking" | "refusal")
                }
            }
        }
        turn
    }

    /// The turn without the reasoning that Anthropic signed; `None` if that was all it held.
    pub(super) fn without_bound_reasoning(&self) -> Option<Cow<'a, str>> {
        let may_be_signed = self.role == Role::Assistant
            && (self.json.contains("thinking\"") || self.json.contains(signed::ANTHROPIC_FORMAT));
        let turn = may_be_signed.then(|| Object::parse(&Bytes::copy_from_slice(self.json.as_bytes())).ok());
        let Some(mut turn) = turn.flatten() else { return Some(self.json.into()) };
        for member in ["content", "reasoning_details"] {
            let Some(list) = turn.raw(member).cloned() else { continue };
            let (signed, kept): (Vec<_>, Vec<_>) =
                elements(&list).into_iter().partition(|block| Item::of(block).is_signed_by_anthropic());
            match (&signed[..], &kept[..]) {
                ([], _) => {}
                (_, []) if member == "content" => return None,
                _ => turn.set(member, &kept),
            }
        }
        Some(String::from_utf8_lossy(&turn.to_bytes()).into_owned().into())
    }
}

/// The elements of a list, where a lone value stands for a list of one.
pub(super) fn elements(json: &[u8]) -> Vec<&RawValue> {
    match json.first() {
        Some(b'[') => serde_json::from_slice(json).unwrap_or_default(),
        _ => serde_json::from_slice(json).into_iter().collect(),
    }
}

impl Wire {
    /// The member of a request that holds its turns.
    pub(super) fn turns_member(self) -> Option<&'static str> {
        match self {
            Self::OpenAiChat | Self::AnthropicMessages => Some("messages"),
            Self::OpenAiResponses => Some("input"),
            Self::Gemini => Some("contents"),
            Self::OpenAiEmbeddings => None,
        }
    }

    /// The turns of `request`, unread.
    pub(super) fn turns(self, request: &Object) -> Vec<&RawValue> {
        self.turns_member().and_then(|member| request.raw(member)).map_or_else(Vec::new, |all| elements(all))
    }

    /// What every request of one conversation starts with: a system prompt long enough for providers to
    /// cache, or else the turns up to the user's first.
    pub(crate) fn prompt_prefix(self, request: &Object) -> Option<Bytes> {
        // About the 1,024 tokens from which providers cache.
        const LENGTH: usize = 4096;
        let systems = ["system", "instructions", "systemInstruction", "system_instruction"];
        if let Some(system) =
            systems.iter().find_map(|name| request.raw(name)).filter(|it| it.len() >= LENGTH)
        {
            return Some(system.slice(..LENGTH));
        }
        let all = request.raw(self.turns_member()?)?;
        let first = elements(all).into_iter().map(Turn::of).find(|turn| turn.role != Role::System)?.json;
        let end = first.as_ptr().addr() - all.as_ptr().addr() + first.len();
        Some(all.slice(..end.min(LENGTH)))
    }

    pub(crate) fn follows_tool_result(self, request: &Object) -> bool {
        self.turns(request).last().is_some_and(|last| Turn::of(last).role == Role::ToolResult)
    }

    /// A turn of the user's or the model's that says `text`.
    pub(super) fn write_turn(self, role: Role, text: &str) -> String {
        let turn = match (self, role) {
            (Self::Gemini, Role::Assistant) => json!({ "role": "model", "parts": [{ "text": text }] }),
            (Self::Gemini, _) => json!({ "role": "user", "parts": [{ "text": text }] }),
            (_, Role::Assistant) => json!({ "role": "assistant", "content": text }),
            _ => json!({ "role": "user", "content": text }),
        };
        turn.to_string()
    }
}
