//! What a layer learns when a response ends, which for a stream is long after the call has returned.

use crate::{Failure, Usage};

/// How a response ended.
#[derive(Clone, Copy, Debug)]
pub enum Ending<'a> {
    /// It is whole.
    Completed,
    /// It broke off, or is not what was asked for.
    Failed(&'a Failure),
    /// The reader left first.
    Dropped,
}

/// The facts about an answer that layers count, without its content.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary<'a> {
    /// The provider's id for it.
    pub id: Option<&'a str>,
    /// The model, as the provider named it.
    pub model: Option<&'a str>,
    /// The tokens used, once the provider has said.
    pub usage: Option<Usage>,
    /// The tokens of output so far: an estimate, until the provider has given its final count.
    pub estimated_output: u64,
    /// Whether the provider has said that the answer is over.
    pub is_finished: bool,
    /// Whether the output cap cut it short.
    pub is_truncated: bool,
}

/// What a hook given to [`Protocol::on_end`](crate::Protocol::on_end) is told.
#[derive(Clone, Copy, Debug)]
pub struct End<'a> {
    /// How the response ended.
    pub ending: Ending<'a>,
    /// What arrived; `None` if the response could not be read.
    pub summary: Option<Summary<'a>>,
}
