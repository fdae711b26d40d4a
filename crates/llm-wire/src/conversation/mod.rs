//! A request in no particular format: the one model that translation, shrinking, re-asking and `Chat` use.
//!
//! A conversation borrows from the request that it was read from. Its texts stay escaped, and its turns and
//! blocks remember where they stood, so that an edit can leave the rest of the request's bytes alone.

pub(crate) mod edit;
pub(crate) mod fields;
mod file;
pub(crate) mod fitter;
pub(crate) mod format;
pub(crate) mod losses;
pub(crate) mod openai;
pub(crate) mod schema;
pub(crate) mod target;

use serde_json::Number;

use crate::{
    answer::Signature,
    json::{
        Raw,
        compose::object,
        verbatim::{Json, Text},
    },
    models::profile::Effort,
    restore::ToolInput,
};

pub(crate) use self::file::{File, FileData, IMAGE, PDF};
#[derive(Default)]
pub(crate) struct Conversation<'a> {
    pub(crate) turns: Vec<Turn<'a>>,
    /// The caller's own tools, also those that the history declares.
    pub(crate) tools: Vec<Tool<'a>>,
    /// The names of the tools that only the caller's vendor runs or defines.
    pub(crate) hosted_tools: Vec<String>,
    /// The names of the only tools that the model may call.
    pub(crate) allowed_tools: Option<Vec<Text<'a>>>,
    pub(crate) tool_choice: ToolChoice<'a>,
    pub(crate) one_call_at_a_time: bool,
    pub(crate) output: Output<'a>,
    pub(crate) max_tokens: Option<u32>,
    /// The members of [`SAMPLING`] that the caller set.
    pub(crate) sampling: Vec<(&'static str, Number)>,
    pub(crate) stop: Vec<Text<'a>>,
    pub(crate) thinking: Thinking,
    pub(crate) cache_key: Option<Text<'a>>,
    /// Anthropic's `cache_control` for the whole request.
    pub(crate) cache_mark: Option<Raw<'a>>,
}

/// Claude Code starts its system prompt with this line, which changes with every request.
pub(crate) const BILLING_LINE: &str = "x-anthropic-billing-header";

/// The numbers that steer sampling, each under its usual name and Gemini's.
pub(crate) const SAMPLING: [(&str, &str); 6] = [
    ("temperature", "temperature"),
    ("top_p", "topP"),
    ("top_k", "topK"),
    ("seed", "seed"),
    ("frequency_penalty", "frequencyPenalty"),
    ("presence_penalty", "presencePenalty"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    System,
    /// The user, or the tools that the caller ran.
    User,
    Assistant,
}

/// A message, or an item of a Responses request.
#[derive(Clone)]
pub(crate) struct Turn<'a> {
    pub(crate) role: Role,
    /// Who speaks, where several share a role.
    pub(crate) speaker: Option<Text<'a>>,
    pub(crate) blocks: Vec<Block<'a>>,
    /// Absent unless it stood in the request's list of turns.
    pub(crate) source: Raw<'a>,
}

#[derive(Clone)]
pub(crate) struct Block<'a> {
    pub(crate) content: Content<'a>,
    /// Anthropic's `cache_control`.
    pub(crate) cache_mark: Option<Raw<'a>>,
    /// What to remove from the request to remove the block.
    pub(crate) source: Raw<'a>,
}

#[derive(Clone)]
pub(crate) enum Content<'a> {
    Text(Text<'a>),
    File(File<'a>),
    Reasoning(Text<'a>, Option<Signature>),
    Call(Call<'a>),
    Result(ToolResult<'a>),
    /// What only its own API can hold, such as a hosted tool's past work. Other routes get it as text.
    Record(String, Raw<'a>),
    /// Content of a type that is not known, by that type. It is history in any turn but the last.
    Unknown(String, Raw<'a>),
}

#[derive(Clone)]
pub(crate) struct Call<'a> {
    /// It may be empty or repeated.
    pub(crate) id: Text<'a>,
    pub(crate) name: Text<'a>,
    pub(crate) namespace: Option<Text<'a>>,
    pub(crate) arguments: Arguments<'a>,
}

#[derive(Clone)]
pub(crate) enum Arguments<'a> {
    Json(Raw<'a>),
    /// JSON in a string, unless a model got it wrong.
    Encoded(Text<'a>),
    FreeText(Text<'a>),
}

#[derive(Clone, Default)]
pub(crate) struct ToolResult<'a> {
    /// The id of its call. Without one, the tool's name tells the call.
    pub(crate) id: Text<'a>,
    pub(crate) name: Text<'a>,
    pub(crate) blocks: Vec<Block<'a>>,
    pub(crate) is_error: bool,
}

#[derive(Clone)]
pub(crate) struct Tool<'a> {
    pub(crate) name: Text<'a>,
    pub(crate) namespace: Option<Text<'a>>,
    pub(crate) description: Option<Text<'a>>,
    pub(crate) input: ToolInput,
    pub(crate) schema: Option<Json<'a>>,
    pub(crate) strict: bool,
    pub(crate) cache_mark: Option<Raw<'a>>,
}

#[derive(Default, PartialEq, Eq)]
pub(crate) enum ToolChoice<'a> {
    #[default]
    Auto,
    None,
    Required,
    Named(Text<'a>),
}

/// The form that the answer must have.
#[derive(Default)]
pub(crate) enum Output<'a> {
    #[default]
    Text,
    Json,
    Schema(OutputSchema<'a>),
}

pub(crate) struct OutputSchema<'a> {
    pub(crate) schema: Json<'a>,
    pub(crate) name: Option<Text<'a>>,
    pub(crate) description: Option<Text<'a>>,
    pub(crate) strict: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Thinking {
    pub(crate) effort: Option<Effort>,
    /// The most tokens to think with.
    pub(crate) budget: Option<u32>,
    /// Whether the caller turned thinking on, with or without saying how much.
    pub(crate) is_on: bool,
    /// Whether the caller wants to read the reasoning.
    pub(crate) is_shown: bool,
}

impl Conversation<'_> {
    pub(crate) fn forces_tool(&self) -> bool {
        matches!(
            self.tool_choice,
            ToolChoice::Required | ToolChoice::Named(_)
        )
    }
}

impl<'a> Turn<'a> {
    pub(crate) fn new(role: Role, blocks: Vec<Block<'a>>) -> Self {
        Self {
            role,
            speaker: None,
            blocks,
            source: Raw::default(),
        }
    }

    pub(crate) fn of(role: Role, content: Content<'a>) -> Self {
        Self::new(role, vec![content.into()])
    }

    pub(crate) fn saying(role: Role, text: &str) -> Self {
        Self::of(role, Content::Text(Text::new(text)))
    }

    pub(crate) fn contents(&self) -> impl Iterator<Item = &Content<'a>> {
        self.blocks.iter().map(|block| &block.content)
    }

    pub(crate) fn calls(&self) -> impl Iterator<Item = &Call<'a>> {
        self.contents().filter_map(|content| match content {
            Content::Call(call) => Some(call),
            _ => None,
        })
    }

    pub(crate) fn signatures(&self) -> impl Iterator<Item = &Signature> {
        self.contents().filter_map(|content| match content {
            Content::Reasoning(_, signature) => signature.as_ref(),
            _ => None,
        })
    }

    pub(crate) fn has_result(&self) -> bool {
        self.contents()
            .any(|content| matches!(content, Content::Result(_)))
    }
}

impl<'a> From<Content<'a>> for Block<'a> {
    fn from(content: Content<'a>) -> Self {
        Self {
            content,
            cache_mark: None,
            source: Raw::default(),
        }
    }
}

impl<'a> Block<'a> {
    pub(crate) fn text(&self) -> Option<&Text<'a>> {
        match &self.content {
            Content::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn file(&self) -> Option<&File<'a>> {
        match &self.content {
            Content::File(file) => Some(file),
            _ => None,
        }
    }
}

/// The texts among `blocks`, as paragraphs.
pub(crate) fn joined_text<'b>(blocks: &'b [Block<'_>]) -> Text<'b> {
    Text::paragraphs(blocks.iter().filter_map(Block::text))
}

impl<'a> Arguments<'a> {
    /// Arguments that are JSON, or JSON in a string.
    pub(crate) fn of(raw: Option<Raw<'a>>) -> Self {
        let raw = raw.unwrap_or_default();
        Text::of(raw).map_or(Self::Json(raw), Self::Encoded)
    }

    /// The arguments as an object. What is not one gets a stand-in, since a past call must not block a route.
    pub(crate) fn object(&self) -> Json<'a> {
        let from_json = |json: &str| match Raw::parse(json).map(Raw::json) {
            Some(object) if object.starts_with('{') => Json::Written(object.into()),
            _ if matches!(json.trim(), "" | "null") => Json::of(object! {}),
            _ => Json::of(object! { "invalid_arguments": json }),
        };
        match self {
            Self::Json(object) if object.json().starts_with('{') => Json::Read(*object),
            Self::Json(other) => from_json(other.json()),
            Self::Encoded(text) => from_json(&text.decode()),
            Self::FreeText(text) => Json::of(object! { "input": text }),
        }
    }

    /// That object in a string.
    pub(crate) fn encoded(&self) -> Text<'a> {
        let is_object = |json: &str| Raw::parse(json).is_some_and(|it| it.json().starts_with('{'));
        match self {
            Self::Encoded(text) if is_object(&text.decode()) => text.clone(),
            _ => Text::new(self.object().raw().json()),
        }
    }
}

impl ToolResult<'_> {
    /// Its text, for APIs that have no mark for an error.
    pub(crate) fn marked_text(&self) -> Text<'_> {
        let text = joined_text(&self.blocks);
        if self.is_error {
            return Text::concat(&["Error: ", text.escaped()]);
        }
        text
    }
}

impl<'a> Tool<'a> {
    pub(crate) fn new(name: Text<'a>, description: Option<Text<'a>>) -> Self {
        Self {
            name,
            namespace: None,
            description,
            input: ToolInput::Json,
            schema: None,
            strict: false,
            cache_mark: None,
        }
    }

    /// Adds a paragraph to the description.
    pub(crate) fn explain(&mut self, more: &Text<'_>) {
        let description = self.description.get_or_insert_default();
        if !description.is_empty() {
            description.push("\\n\\n");
        }
        description.push(more.escaped());
    }
}

impl Thinking {
    /// The effort, also where the caller gave a budget.
    pub(crate) fn level(self) -> Option<Effort> {
        self.effort.or(self.budget.map(|budget| match budget {
            0 => Effort::None,
            1..4096 => Effort::Low,
            4096..16384 => Effort::Medium,
            _ => Effort::High,
        }))
    }

    /// The budget for `level`, unless the caller gave one.
    pub(crate) fn tokens(self, level: Effort) -> u32 {
        self.budget.unwrap_or(match level {
            Effort::None => 0,
            Effort::Minimal | Effort::Low => 1024,
            Effort::Medium => 8192,
            Effort::High | Effort::XHigh | Effort::Max => 24_576,
        })
    }
}
