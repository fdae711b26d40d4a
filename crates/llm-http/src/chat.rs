//! A request for callers who have no SDK to write one.

use std::{fmt, time::Duration};

use http::{HeaderValue, Method, Uri, header};
use llm_core::{Deadline, Failure, Kind, Scope};
use llm_wire::{
    Answer, CONTINUE, Draft, ToolCall, Wire,
    json::{Object, compose::object},
};
use serde::Serialize;

use crate::{Body, RequestedModel};

/// A conversation to answer, as an OpenAI chat request, which a stack translates for routes on other APIs.
///
/// It has no host or key of its own: a [`Route`](crate::Route) brings those. A string converts into a chat of one
/// user turn.
///
/// ```
/// use llm_core::Scope;
/// use llm_http::Chat;
///
/// let chat = Chat::new().system("Be brief.").user("Hi").set("temperature", 0.2);
/// let request = chat.scope(Scope::new().tenant("acme")).into_request()?;
/// assert_eq!(request.uri(), "/v1/chat/completions");
/// # Ok::<(), llm_core::Failure>(())
/// ```
///
/// An agent adds each answer and the results of its calls, and sends the chat again:
///
/// ```
/// use llm_http::{Answer, Chat};
///
/// fn next_turn(chat: Chat, answer: &Answer) -> Chat {
///     let mut chat = chat.answer(answer);
///     for call in answer.choices[0].tool_calls() {
///         chat = chat.tool_result(call, "18 °C and clear");
///     }
///     chat
/// }
/// ```
#[derive(Clone, Default)]
pub struct Chat {
    draft: Draft,
    members: Object,
    scope: Option<Scope>,
    deadline: Option<Duration>,
    skips_cache: bool,
    /// What is wrong with the first value that could not be taken.
    error: Option<String>,
}

impl Chat {
    /// No turn yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds instructions.
    pub fn system(mut self, text: impl Into<String>) -> Self {
        self.draft.system(&text.into());
        self
    }

    /// Adds a turn of the user's.
    pub fn user(mut self, text: impl Into<String>) -> Self {
        self.draft.user(&text.into());
        self
    }

    /// Adds a turn of the model's.
    pub fn assistant(mut self, text: impl Into<String>) -> Self {
        self.draft.assistant(&text.into());
        self
    }

    /// Attaches an image, such as an `image/png`, to the user's turn or the tool result just before.
    pub fn image(self, media_type: &str, content: impl AsRef<[u8]>) -> Self {
        self.file(media_type, content)
    }

    /// Attaches an image that the provider fetches from `url`.
    pub fn image_url(mut self, url: &str) -> Self {
        self.draft.attach_image_url(url);
        self
    }

    /// Attaches a file, such as an `application/pdf`, to the user's turn or the tool result just before.
    pub fn file(mut self, media_type: &str, content: impl AsRef<[u8]>) -> Self {
        self.draft.attach(media_type, content.as_ref());
        self
    }

    /// Offers the model a tool whose arguments fit the JSON Schema `parameters`.
    pub fn tool(mut self, name: &str, description: &str, parameters: &impl Serialize) -> Self {
        if let Some(schema) = self.json_of(name, parameters) {
            self.draft.tool(name, description, schema);
        }
        self
    }

    /// Offers the model a tool whose arguments are a `T`.
    #[cfg(feature = "schemars")]
    pub fn tool_of<T: schemars::JsonSchema>(self, name: &str, description: &str) -> Self {
        self.tool(name, description, &schemars::schema_for!(T))
    }

    /// Adds `answer` as the model's turn, with its tool calls and its reasoning. Signed reasoning goes back only to
    /// the vendor that signed it, so the next turn may go to any route.
    pub fn answer(mut self, answer: &Answer) -> Self {
        self.draft.answer(answer);
        self
    }

    /// Adds what a tool gave for `call`, which is one of the last answer's.
    pub fn tool_result(mut self, call: &ToolCall, result: impl Into<String>) -> Self {
        self.draft.result(call, &result.into(), false);
        self
    }

    /// Tells the model that `call` failed, and why.
    pub fn tool_error(mut self, call: &ToolCall, error: impl fmt::Display) -> Self {
        self.draft.result(call, &error.to_string(), true);
        self
    }

    /// Asks for the rest of an answer that broke off after `partial_text`.
    pub fn continuing(self, partial_text: &str) -> Self {
        if partial_text.trim_start().is_empty() {
            return self;
        }
        self.assistant(partial_text).user(CONTINUE)
    }

    /// Asks for this model. The chain starts at the route that serves it, and fails if none does.
    pub fn model(self, model: &str) -> Self {
        self.set("model", model)
    }

    /// Sets a top-level member, such as `temperature` or `max_completion_tokens`. The turns and tools that other
    /// methods add follow those in `messages` and `tools`.
    pub fn set(mut self, member: &str, value: impl Serialize) -> Self {
        let Some(json) = self.json_of(member, &value) else {
            return self;
        };
        if matches!(member, "messages" | "tools") && !json.starts_with(b"[") && json != b"null" {
            self.error
                .get_or_insert(format!("the value of {member:?} is not a list"));
        }
        self.members.set_raw(member, json.into());
        self
    }

    /// Asks for a stream.
    pub fn stream(self) -> Self {
        self.set("stream", true)
    }

    /// Asks for JSON that fits `schema`. A stack holds the answer to it.
    pub fn schema(self, schema: &impl Serialize) -> Self {
        let named = object! { "name": "answer", "schema": schema };
        self.set(
            "response_format",
            object! { "type": "json_schema", "json_schema": named },
        )
    }

    /// Asks for JSON that fits the schema of `T`.
    #[cfg(feature = "schemars")]
    pub fn schema_of<T: schemars::JsonSchema>(self) -> Self {
        self.schema(&schemars::schema_for!(T))
    }

    /// Says whose request this is.
    pub fn scope(mut self, scope: Scope) -> Self {
        self.scope = Some(scope);
        self
    }

    /// Shortens the stack's deadline to `limit`, counted from when the chat is sent.
    pub fn deadline(mut self, limit: Duration) -> Self {
        self.deadline = Some(limit);
        self
    }

    /// Asks for a fresh answer, which no cache gives or keeps.
    pub fn skip_cache(mut self) -> Self {
        self.skips_cache = true;
        self
    }

    /// The request. It fails only if it was given a value that cannot be JSON, or `messages` or `tools` that are no list.
    pub fn into_request(mut self) -> Result<http::Request<Body>, Failure> {
        if let Some(error) = self.error {
            return Err(Failure::new(Kind::InvalidRequest, error));
        }
        self.draft.write(&mut self.members);
        let mut request = http::Request::new(Body::from(self.members.to_bytes()));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = Uri::from_static("/v1/chat/completions");

        let headers = request.headers_mut();
        Wire::OpenAiChat.complete_headers(headers);
        if self.skips_cache {
            headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        }
        let extensions = request.extensions_mut();
        if let Some(scope) = self.scope {
            extensions.insert(scope);
        }
        if let Some(limit) = self.deadline {
            extensions.insert(Deadline::after(limit));
        }
        if self.members.raw("model").is_some() {
            extensions.insert(RequestedModel);
        }
        Ok(request)
    }

    fn json_of(&mut self, name: &str, value: &impl Serialize) -> Option<Vec<u8>> {
        let json = serde_json::to_vec(value).ok();
        if json.is_none() {
            self.error
                .get_or_insert(format!("the value of {name:?} is not JSON"));
        }
        json
    }
}

impl<T: Into<String>> From<T> for Chat {
    fn from(text: T) -> Self {
        Self::new().user(text)
    }
}

impl fmt::Debug for Chat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chat")
            .field("turns", &self.draft.turn_count())
            .finish_non_exhaustive()
    }
}
