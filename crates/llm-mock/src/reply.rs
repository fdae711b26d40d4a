use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use llm_core::{Failure, Kind, Usage};
use llm_http::{Finish, Part, ToolCall};

/// What a [`Mock`](crate::Mock) does with one call.
#[derive(Clone, Debug)]
pub struct Reply {
    pub(crate) content: Content,
    pub(crate) status: Option<u16>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) delay: Duration,
    pub(crate) gap: Duration,
    pub(crate) usage: Usage,
    pub(crate) fault: Option<(usize, Fault)>,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Answer(Vec<Part>, Finish),
    Error(Failure),
    Raw(Vec<Bytes>),
    Disconnect,
}

/// How a body goes wrong.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    Cut,
    End,
    Stall,
}

impl Reply {
    fn new(content: Content) -> Self {
        let usage = Usage {
            input: 12,
            output: 8,
            ..Usage::default()
        };
        Self {
            content,
            status: None,
            headers: Vec::new(),
            delay: Duration::ZERO,
            gap: Duration::ZERO,
            usage,
            fault: None,
        }
    }

    /// An answer made of `parts`, each of which is a chunk when streamed. It uses 12 + 8 tokens.
    pub fn parts(parts: impl IntoIterator<Item = Part>, finish: Finish) -> Self {
        Self::new(Content::Answer(parts.into_iter().collect(), finish))
    }

    /// An answer that says `text`, streamed a word to a chunk.
    pub fn text(text: &str) -> Self {
        Self::parts(
            text.split_inclusive(' ')
                .map(|word| Part::Text(word.into())),
            Finish::Stop,
        )
    }

    /// An answer that calls the tool `name` with `arguments`, which need not be JSON.
    pub fn tool_call(name: &str, arguments: &str) -> Self {
        Self::parts(
            [Part::ToolCall(ToolCall::new("call_1", name, arguments))],
            Finish::ToolCalls,
        )
    }

    /// An answer that declines.
    pub fn refusal() -> Self {
        Self::parts([], Finish::Refused)
    }

    /// An error response that classifies as `kind`.
    pub fn error(kind: Kind) -> Self {
        Self::new(Content::Error(kind.into()))
    }

    /// A response with this status and no body.
    pub fn status(status: u16) -> Self {
        Self::raw(status, "text/plain", "")
    }

    /// A 429 that says to come back after `wait`.
    pub fn rate_limited(wait: Duration) -> Self {
        Self::new(Content::Error(
            Failure::from(Kind::RateLimited).with_wait(wait),
        ))
        .header("retry-after-ms", &wait.as_millis().to_string())
    }

    /// Exactly these bytes.
    pub fn raw(status: u16, content_type: &str, body: impl Into<Bytes>) -> Self {
        let reply = Self {
            status: Some(status),
            ..Self::new(Content::Raw(vec![body.into()]))
        };
        reply.header("content-type", content_type)
    }

    /// An event stream of exactly these chunks.
    pub fn chunks(chunks: impl IntoIterator<Item = impl Into<Bytes>>) -> Self {
        let reply = Self::new(Content::Raw(chunks.into_iter().map(Into::into).collect()));
        reply.header("content-type", "text/event-stream")
    }

    /// No response: the service returns an error, and the server drops the connection.
    pub fn disconnect() -> Self {
        Self::new(Content::Disconnect)
    }

    /// No response, for as long as the caller waits.
    pub fn hang() -> Self {
        Self::disconnect().after(Duration::MAX)
    }

    /// Waits before responding.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Waits between chunks.
    pub fn every(self, gap: Duration) -> Self {
        Self { gap, ..self }
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Reports this usage.
    pub fn usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// Ends the answer at the output cap.
    pub fn truncated(mut self) -> Self {
        if let Content::Answer(_, finish) = &mut self.content {
            *finish = Finish::Truncated;
        }
        self
    }

    /// Breaks the connection after `chunks` chunks, and always before the ending. A whole body breaks halfway.
    pub fn cut_after(self, chunks: usize) -> Self {
        Self {
            fault: Some((chunks, Fault::Cut)),
            ..self
        }
    }

    /// As [`cut_after`](Self::cut_after), but the body ends as if all were well.
    pub fn end_after(self, chunks: usize) -> Self {
        Self {
            fault: Some((chunks, Fault::End)),
            ..self
        }
    }

    /// As [`cut_after`](Self::cut_after), but the body stays open and silent.
    pub fn stall_after(self, chunks: usize) -> Self {
        Self {
            fault: Some((chunks, Fault::Stall)),
            ..self
        }
    }

    pub(crate) fn status_code(&self) -> Option<StatusCode> {
        StatusCode::from_u16(self.status?).ok()
    }
}
