use futures_util::future::BoxFuture;

use crate::{Answer, Failure, Protocol, Request};

/// Judges an answer that no route has just written: a cached, stale or degraded one.
///
/// `llm-validate` implements it, so that the layers which are handed one need no schema validator.
pub trait Contract<P: Protocol>: Send + Sync + 'static {
    /// Whether `response`, which is whole, is an acceptable answer to `request`.
    fn check(
        &self,
        request: &P::Request,
        response: &P::Response,
    ) -> BoxFuture<'static, Result<(), Failure>>;

    /// A number that is the same only for contracts that always judge alike, so that a stored answer which has
    /// passed is not checked again. With `None`, it is checked each time that it is served.
    fn fingerprint(&self) -> Option<u64> {
        None
    }
}

impl Request {
    /// What makes `answer` a poor one to this request: a refusal, an empty turn or unparsable tool arguments.
    pub fn flaw_in(&self, answer: &Answer) -> Option<Failure> {
        match answer.choices.is_empty() {
            true => Some(Failure::from(crate::Kind::Empty).with_is_answer(true)),
            false => answer.flaw(|| self.follows_tool_result()),
        }
    }
}
