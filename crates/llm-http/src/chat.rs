//! A request for callers who have no SDK to write one.

use std::{fmt, time::Duration};

use bytes::Bytes;
use http::{Extensions, Method, Uri};
use llm_core::{Deadline, Failure, Kind, Scope};
use llm_wire::{
    Wire,
    compose::object,
    json::{self, Object},
};
use serde::Serialize;

use crate::{Body, conversation::CONTINUE};

/// A conversation to answer, as an OpenAI chat request, which a stack translates for routes on other APIs.
///
/// It has no host, key or model of its own: a [`Route`](crate::Route) brings those. A string converts into a
/// chat of one user turn.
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
#[derive(Clone, Default)]
pub struct Chat {
    messages: Vec<Message>,
    members: Object,
    extensions: Extensions,
    /// The first member that could not be written.
    unwritable: Option<String>,
}

#[derive(Clone, Serialize)]
struct Message {
    role: &'static str,
    content: String,
}

impl Chat {
    /// No turn yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds instructions.
    pub fn system(self, text: impl Into<String>) -> Self {
        self.turn("system", text.into())
    }

    /// Adds a turn of the user's.
    pub fn user(self, text: impl Into<String>) -> Self {
        self.turn("user", text.into())
    }

    /// Adds a turn of the model's.
    pub fn assistant(self, text: impl Into<String>) -> Self {
        self.turn("assistant", text.into())
    }

    /// Asks for the rest of an answer that broke off after `partial_text`.
    pub fn continuing(self, partial_text: &str) -> Self {
        if partial_text.trim_start().is_empty() {
            self
        } else {
            self.assistant(partial_text).user(CONTINUE)
        }
    }

    /// Sets a top-level member, such as `model`, `temperature`, `max_completion_tokens` or `tools`.
    pub fn set(mut self, member: &str, value: impl Serialize) -> Self {
        match serde_json::to_vec(&value) {
            Ok(json) => self.members.set_raw(member, json.into()),
            Err(_) => drop(self.unwritable.get_or_insert_with(|| member.to_owned())),
        }
        self
    }

    /// Asks for a stream.
    pub fn stream(self) -> Self {
        self.set("stream", true)
    }

    /// Asks for JSON that fits `schema`. A stack holds the answer to it.
    pub fn schema(self, schema: &impl Serialize) -> Self {
        let format = object! { "type": "json_schema", "json_schema": object! { "name": "answer", "schema": schema } };
        self.set("response_format", format)
    }

    /// Asks for JSON that fits the schema of `T`.
    #[cfg(feature = "schemars")]
    pub fn schema_of<T: schemars::JsonSchema>(self) -> Self {
        self.schema(&schemars::schema_for!(T))
    }

    /// Says whose request this is.
    pub fn scope(mut self, scope: Scope) -> Self {
        self.extensions.insert(scope);
        self
    }

    /// Shortens the stack's deadline to `limit`, counted from when the chat is sent.
    pub fn deadline(mut self, limit: Duration) -> Self {
        self.extensions.insert(limit);
        self
    }

    /// The request. It fails only if a value that was [`set`](Self::set) cannot be JSON.
    pub fn into_request(self) -> Result<http::Request<Body>, Failure> {
        let Self {
            messages,
            mut members,
            mut extensions,
            unwritable,
        } = self;
        if let Some(member) = unwritable {
            return Err(Failure::new(
                Kind::InvalidRequest,
                format!("the value of {member:?} is not JSON"),
            ));
        }
        if !messages.is_empty() {
            members.set_raw("messages", Bytes::from(json::to_bytes(&messages)));
        }
        if let Some(limit) = extensions.remove::<Duration>() {
            extensions.insert(Deadline::after(limit));
        }
        let mut request = http::Request::new(Body::from(members.to_bytes()));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = Uri::from_static("/v1/chat/completions");
        *request.extensions_mut() = extensions;
        Wire::OpenAiChat.complete_headers(request.headers_mut());
        Ok(request)
    }

    fn turn(mut self, role: &'static str, content: String) -> Self {
        self.messages.push(Message { role, content });
        self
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
            .field("turns", &self.messages.len())
            .finish_non_exhaustive()
    }
}
