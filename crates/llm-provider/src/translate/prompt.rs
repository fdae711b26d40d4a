//! A request in no particular wire format.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet, VecDeque},
};

use llm_core::Failure;
use llm_http::Api;
use llm_wire::json::Raw;

use super::unsupported;

pub(super) type Str<'a> = Cow<'a, str>;

#[derive(Default)]
pub(super) struct Prompt<'a> {
    /// Every system message, wherever it stood.
    pub(super) system: Vec<Block<'a>>,
    /// The user's and the assistant's turns, alternating. The last is the user's.
    pub(super) turns: Vec<Turn<'a>>,
    /// Every call in the history. Blocks refer to them by position.
    pub(super) calls: Vec<ToolCall<'a>>,
    pub(super) tools: Vec<Tool<'a>>,
    pub(super) tool_choice: ToolChoice<'a>,
    pub(super) one_call_at_a_time: bool,
    pub(super) format: Format<'a>,
    pub(super) max_tokens: Option<u32>,
    pub(super) sampling: Sampling,
    pub(super) stop: Vec<Str<'a>>,
    pub(super) effort: Option<Effort>,
    pub(super) shows_reasoning: bool,
    pub(super) streams: bool,
    pub(super) cache_mark: Option<Raw<'a>>,
    /// The calls with no result yet, by the caller's id, which may be empty or repeated.
    unanswered: HashMap<Str<'a>, VecDeque<usize>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    System,
    User,
    Assistant,
}

pub(super) struct Turn<'a> {
    pub(super) role: Role,
    /// Tool results come first, in the order of their calls.
    pub(super) blocks: Vec<Block<'a>>,
}

pub(super) struct Block<'a> {
    pub(super) content: Content<'a>,
    /// The caller's `cache_control`.
    pub(super) cache_mark: Option<Raw<'a>>,
}

pub(super) enum Content<'a> {
    Text(Str<'a>),
    Media(Media<'a>),
    Reasoning {
        text: Str<'a>,
        seal: Option<Seal<'a>>,
    },
    ToolCall(usize),
    ToolResult {
        call: usize,
        blocks: Vec<Block<'a>>,
        is_error: bool,
    },
}

/// A provider's signature on reasoning.
pub(super) struct Seal<'a> {
    pub(super) signer: Api,
    pub(super) token: Str<'a>,
    pub(super) redacted: bool,
}

pub(super) enum Media<'a> {
    Inline {
        media_type: Str<'a>,
        base64: Str<'a>,
    },
    ImageUrl(Str<'a>),
    PdfUrl(Str<'a>),
}

pub(super) const PDF: &str = "application/pdf";

pub(super) struct ToolCall<'a> {
    pub(super) id: Str<'a>,
    pub(super) name: Str<'a>,
    /// JSON text, unless a model got it wrong.
    pub(super) arguments: Str<'a>,
    pub(super) gemini_signature: Option<Str<'a>>,
}

pub(super) struct Tool<'a> {
    pub(super) name: Str<'a>,
    pub(super) description: Option<Str<'a>>,
    pub(super) schema: Option<Raw<'a>>,
    pub(super) strict: bool,
    pub(super) cache_mark: Option<Raw<'a>>,
}

#[derive(Default, PartialEq, Eq)]
pub(super) enum ToolChoice<'a> {
    #[default]
    Auto,
    None,
    Any,
    Named(Str<'a>),
}

#[derive(Default)]
pub(super) enum Format<'a> {
    #[default]
    Text,
    Json,
    Schema {
        schema: Raw<'a>,
        description: Option<Str<'a>>,
        strict: bool,
    },
}

#[derive(Clone, Copy, Default)]
pub(super) struct Sampling {
    pub(super) temperature: Option<f64>,
    pub(super) top_p: Option<f64>,
    pub(super) top_k: Option<u32>,
    pub(super) seed: Option<i32>,
}

/// How hard to think, in the steps that every vendor has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effort {
    Off,
    Low,
    Medium,
    High,
}

impl<'a> From<Content<'a>> for Block<'a> {
    fn from(content: Content<'a>) -> Self {
        Self {
            content,
            cache_mark: None,
        }
    }
}

impl Block<'_> {
    pub(super) fn text(&self) -> Option<&str> {
        if let Content::Text(text) = &self.content {
            Some(text)
        } else {
            None
        }
    }

    pub(super) fn media(&self) -> Option<&Media<'_>> {
        if let Content::Media(media) = &self.content {
            Some(media)
        } else {
            None
        }
    }

    /// Anthropic and Gemini reject a text with nothing in it.
    pub(super) fn is_blank(&self) -> bool {
        self.text().is_some_and(|text| text.trim_start().is_empty())
    }
}

/// The texts among `blocks`, as paragraphs.
pub(super) fn joined_text(blocks: &[Block<'_>]) -> String {
    blocks
        .iter()
        .filter_map(Block::text)
        .collect::<Vec<_>>()
        .join("\n\n")
}

impl ToolCall<'_> {
    /// The arguments, for APIs that take them as an object.
    pub(super) fn arguments_object(&self) -> Result<Raw<'_>, Failure> {
        let json = if self.arguments.trim_start().is_empty() {
            "{}"
        } else {
            &self.arguments
        };
        let object = Raw::parse(json).filter(|it| it.json().starts_with('{'));
        object.ok_or_else(|| {
            unsupported("an earlier tool call whose `arguments` are not a JSON object")
        })
    }
}

impl Effort {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Off | Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }
}

impl<'a> Prompt<'a> {
    pub(super) fn call(&mut self, call: ToolCall<'a>) -> Content<'a> {
        let position = self.calls.len();
        self.unanswered
            .entry(call.id.clone())
            .or_default()
            .push_back(position);
        self.calls.push(call);
        Content::ToolCall(position)
    }

    pub(super) fn result(
        &mut self,
        id: &str,
        blocks: Vec<Block<'a>>,
        is_error: bool,
    ) -> Result<Content<'a>, Failure> {
        let call = self.unanswered.get_mut(id).and_then(VecDeque::pop_front);
        let call =
            call.ok_or_else(|| unsupported("a tool result that follows no call with its id"))?;
        Ok(Content::ToolResult {
            call,
            blocks,
            is_error,
        })
    }

    /// Adds a message, to the turn before it if that has the same role.
    pub(super) fn push(&mut self, role: Role, mut blocks: Vec<Block<'a>>) -> Result<(), Failure> {
        let fits = |block: &Block<'_>| match block.content {
            Content::Text(_) => true,
            Content::Media(_) | Content::ToolResult { .. } => role == Role::User,
            Content::Reasoning { .. } | Content::ToolCall(_) => role == Role::Assistant,
        };
        if !blocks.iter().all(fits) {
            return Err(unsupported(
                "a message whose `content` does not suit its `role`",
            ));
        }
        blocks.retain(|block| !block.is_blank());
        let says_nothing = blocks
            .iter()
            .all(|block| matches!(block.content, Content::Reasoning { .. }));
        match self.turns.last_mut() {
            _ if says_nothing => {}
            _ if role == Role::System => self.system.extend(blocks),
            Some(turn) if turn.role == role => turn.blocks.extend(blocks),
            _ => self.turns.push(Turn { role, blocks }),
        }
        Ok(())
    }

    /// Puts a prompt that has been read into the form that writers rely on.
    pub(super) fn finish(mut self) -> Result<Self, Failure> {
        if self.turns.is_empty() && !self.system.is_empty() {
            self.turns.push(Turn {
                role: Role::User,
                blocks: std::mem::take(&mut self.system),
            });
        }
        match self.turns.last().map(|turn| turn.role) {
            Some(Role::User) => {}
            // One API goes on with that text, another starts anew, and a third rejects it.
            Some(_) => return Err(unsupported("`messages` that end with the assistant's turn")),
            None => return Err(unsupported("`messages` with no content")),
        }
        if self.tools.is_empty() && self.forces_tool() {
            return Err(unsupported("a `tool_choice` with no `tools`"));
        }
        for turn in &mut self.turns {
            turn.blocks.sort_by_key(|block| match block.content {
                Content::ToolResult { call, .. } => call,
                _ => usize::MAX,
            });
        }
        self.one_call_at_a_time &= !self.tools.is_empty() && self.tool_choice != ToolChoice::None;
        Ok(self)
    }

    pub(super) fn forces_tool(&self) -> bool {
        matches!(self.tool_choice, ToolChoice::Any | ToolChoice::Named(_))
    }

    /// An id for each call: the caller's if it is new and `acceptable`, else nine letters and digits. A call
    /// keeps its id as the conversation grows, so that prompt caches and signatures hold.
    pub(super) fn call_ids(&self, acceptable: impl Fn(&str) -> bool) -> Vec<Str<'_>> {
        let (mut taken, mut made) = (HashSet::new(), 0);
        let ids = self.calls.iter().map(|call| {
            let mut id = Cow::Borrowed(&*call.id);
            let mut usable = !id.is_empty() && acceptable(&id);
            while !usable || !taken.insert(id.clone()) {
                made += 1;
                (id, usable) = (format!("c{made:08}").into(), true);
            }
            id
        });
        ids.collect()
    }
}
