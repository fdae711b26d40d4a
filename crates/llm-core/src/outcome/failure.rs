use std::{borrow::Cow, error::Error, fmt, sync::Arc, time::Duration};

use http::StatusCode;

use crate::{ConfigError, Kind, Report, Usage};

/// A classified failure. Every failed response carries one as an extension.
///
/// `Display` and `Debug` are safe to log: they leave out [`message`](Self::message) and
/// [`partial_text`](Self::partial_text), which can echo a prompt or an answer.
#[derive(Clone)]
pub struct Failure(Box<Facts>);

#[derive(Clone)]
struct Facts {
    kind: Kind,
    cause: Cow<'static, str>,
    detail: Option<String>,
    partial_text: Option<String>,
    status: Option<StatusCode>,
    wait: Option<Duration>,
    should_retry: Option<bool>,
    is_answer: bool,
    blocks_provider: bool,
    is_unsent: bool,
    report: Option<Report>,
    usage: Option<Usage>,
    source: Option<Arc<dyn Error + Send + Sync>>,
}

impl Failure {
    /// A failure with a cause in our own words, which must hold no prompt, answer or key.
    pub fn new(kind: Kind, cause: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::new(Facts {
            kind,
            cause: cause.into(),
            detail: None,
            partial_text: None,
            status: None,
            wait: None,
            should_retry: None,
            is_answer: false,
            blocks_provider: false,
            is_unsent: false,
            report: None,
            usage: None,
            source: None,
        }))
    }

    /// The failure of a stream that made no progress for `limit`.
    #[doc(hidden)]
    pub fn stalled(limit: Duration) -> Self {
        Self::new(Kind::Timeout, format!("the answer stalled for {limit:?}"))
    }

    /// The 413 for a request of more than `limit` bytes.
    #[doc(hidden)]
    pub fn request_too_large(limit: usize) -> Self {
        Self::new(
            Kind::InvalidRequest,
            format!("the request is larger than {limit} bytes"),
        )
        .with_status(StatusCode::PAYLOAD_TOO_LARGE)
    }

    /// Adds a message for the caller's eyes only, such as the provider's own.
    pub fn with_message(mut self, message: impl Into<String>) -> Self {
        self.0.detail = Some(message.into());
        self
    }

    /// Replaces the status that the kind implies.
    pub fn with_status(mut self, status: StatusCode) -> Self {
        self.0.status = Some(status);
        self
    }

    /// States how long to wait before the next call.
    pub fn with_wait(mut self, wait: impl Into<Option<Duration>>) -> Self {
        self.0.wait = wait.into();
        self
    }

    /// States whether the same route is worth another call, whatever the kind.
    pub fn with_should_retry(mut self, should_retry: impl Into<Option<bool>>) -> Self {
        self.0.should_retry = should_retry.into();
        self
    }

    /// States whether the reply is still an answer. See [`is_answer`](Self::is_answer).
    #[doc(hidden)]
    pub fn with_is_answer(mut self, is_answer: bool) -> Self {
        self.0.is_answer = is_answer;
        self
    }

    /// States whether the provider turns this account away. See [`blocks_provider`](Self::blocks_provider).
    #[doc(hidden)]
    pub fn with_blocks_provider(mut self, blocks: bool) -> Self {
        self.0.blocks_provider = blocks;
        self
    }

    /// Adds the text that a stream had delivered when it failed.
    #[doc(hidden)]
    pub fn with_partial_text(mut self, text: impl Into<String>) -> Self {
        self.0.partial_text = Some(text.into()).filter(|text| !text.is_empty());
        self
    }

    /// Adds the error that caused it, for [`Error::source`].
    pub fn with_source(mut self, source: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        self.0.source = Some(source.into().into());
        self
    }

    /// States that the request never reached the provider, so that it cannot have been billed.
    pub fn unsent(mut self) -> Self {
        self.0.is_unsent = true;
        self
    }

    /// Whether the request is known never to have reached the provider.
    #[doc(hidden)]
    pub fn is_unsent(&self) -> bool {
        self.0.is_unsent
    }

    /// Adds the usage that the provider reported with its failure, which it bills.
    pub fn with_usage(mut self, usage: impl Into<Option<Usage>>) -> Self {
        self.0.usage = usage.into();
        self
    }

    /// The usage that the provider reported with this failure.
    #[doc(hidden)]
    pub fn usage(&self) -> Option<Usage> {
        self.0.usage
    }

    #[doc(hidden)]
    pub fn with_report(mut self, report: Option<Report>) -> Self {
        self.0.report = report;
        self
    }

    /// What happened to the request: its trail, its cost and the provider's request id. A failure has one once it
    /// has left the layers.
    pub fn report(&self) -> Option<&Report> {
        self.0.report.as_ref()
    }

    /// What went wrong.
    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    /// The fullest explanation. It can quote the prompt or the answer, so keep it out of logs.
    pub fn message(&self) -> &str {
        self.0.detail.as_deref().unwrap_or(&self.0.cause)
    }

    /// The text that a stream had delivered when it failed.
    pub fn partial_text(&self) -> Option<&str> {
        self.0.partial_text.as_deref()
    }

    /// The status to report.
    pub fn status(&self) -> StatusCode {
        self.0.status.unwrap_or_else(|| self.kind().status())
    }

    /// The stated wait.
    pub fn wait(&self) -> Option<Duration> {
        self.0.wait
    }

    /// The provider's own word on retrying, which overrides the kind.
    pub fn should_retry(&self) -> Option<bool> {
        self.0.should_retry
    }

    /// Whether the reply is a poor answer (a refusal, an empty turn, unparsable tool arguments) that the
    /// caller gets as it came if no route does better.
    pub fn is_answer(&self) -> bool {
        self.0.is_answer
    }

    /// Whether the account or region is turned away (a 403, an account on hold), so that only another
    /// provider can help.
    #[doc(hidden)]
    pub fn blocks_provider(&self) -> bool {
        self.0.blocks_provider
    }

    /// Whether sending the request again soon would fail the same way, although its status invites a retry. The
    /// response then says `x-should-retry: false`.
    #[doc(hidden)]
    pub fn is_futile_to_retry(&self) -> bool {
        let is_spent = matches!(self.kind(), Kind::QuotaExhausted | Kind::OverBudget);
        self.should_retry().map_or(is_spent, |should| !should)
    }
}

impl From<Kind> for Failure {
    fn from(kind: Kind) -> Self {
        Self::new(kind, kind.meaning())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.0.kind, self.0.cause)
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Facts {
            kind, cause, wait, ..
        } = &*self.0;
        f.debug_struct("Failure")
            .field("kind", kind)
            .field("cause", cause)
            .field("wait", wait)
            .finish_non_exhaustive()
    }
}

impl Error for Failure {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

/// What a request gets from a layer whose settings cannot work.
impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        let cause = format!("a layer has a wrong setting: {error}");
        Self::new(Kind::InvalidRequest, cause)
            .with_status(StatusCode::INTERNAL_SERVER_ERROR)
            .with_source(error)
    }
}
