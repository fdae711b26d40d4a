use std::sync::Arc;

use llm_core::Kind;

use super::evidence::Evidence;

/// A user's own error signals. Insert them as a request extension; clones are cheap.
///
/// Codes and phrases ignore case and go before the built-in ones, in the order given.
///
/// ```
/// use llm_core::Kind;
/// use llm_wire::Signals;
///
/// let signals = Signals::new()
///     .code("gpu_pool_*", Kind::Overloaded)
///     .phrase("trial has ended", Kind::QuotaExhausted)
///     .status(418, Kind::RateLimited);
/// let request = http::Request::post("/v1/chat/completions").extension(signals);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Signals(Arc<Vec<(Signal, Kind)>>);

#[derive(Clone, Debug, PartialEq)]
enum Signal {
    Code(String),
    Phrase(String),
    Status(u16),
}

impl Signals {
    /// No signals beyond the built-in ones.
    pub fn new() -> Self {
        Self::default()
    }

    /// An error with this code, type or reason is a `kind`. A `*` at either end stands for any text.
    pub fn code(self, code: &str, kind: Kind) -> Self {
        self.with(Signal::Code(code.to_lowercase()), kind)
    }

    /// An error whose message holds this phrase, outside quotation marks, is a `kind`.
    pub fn phrase(self, phrase: &str, kind: Kind) -> Self {
        self.with(Signal::Phrase(phrase.to_lowercase()), kind)
    }

    /// An error with this status is a `kind`, unless a code or a phrase says otherwise.
    pub fn status(self, status: u16, kind: Kind) -> Self {
        self.with(Signal::Status(status), kind)
    }

    fn with(mut self, signal: Signal, kind: Kind) -> Self {
        Arc::make_mut(&mut self.0).push((signal, kind));
        self
    }

    pub(super) fn by_signal(&self, evidence: &Evidence) -> Option<Kind> {
        self.find(|signal| match signal {
            Signal::Code(code) => evidence.has_code(code),
            Signal::Phrase(phrase) => !phrase.is_empty() && evidence.says(phrase),
            Signal::Status(_) => false,
        })
    }

    pub(super) fn by_status(&self, status: u16) -> Option<Kind> {
        self.find(|signal| *signal == Signal::Status(status))
    }

    fn find(&self, matches: impl Fn(&Signal) -> bool) -> Option<Kind> {
        self.0
            .iter()
            .find(|(signal, _)| matches(signal))
            .map(|(_, kind)| *kind)
    }
}
