use std::{fmt, sync::Arc};

use llm_core::{Failure, Kind};
use llm_wire::Answer;

/// A check that one request brings for its own answer. Insert it as a request extension.
///
/// The validate layer makes an answer that fails it `invalid_output`, so that the next route is
/// tried. A cache neither keeps nor serves such an answer.
#[derive(Clone)]
pub struct AnswerCheck(Arc<CheckFn>);

type CheckFn = dyn Fn(&Answer) -> Result<(), String> + Send + Sync;

impl AnswerCheck {
    /// The error of `check` says what is wrong. It may run more than once on an answer.
    pub fn new(check: impl Fn(&Answer) -> Result<(), String> + Send + Sync + 'static) -> Self {
        Self(Arc::new(check))
    }

    /// Runs the check.
    #[doc(hidden)]
    pub fn run(&self, answer: &Answer) -> Result<(), Failure> {
        self.0(answer).map_err(|objection| {
            let summary = "the request's own check turned the answer down";
            Failure::new(Kind::InvalidOutput, summary).with_message(objection)
        })
    }
}

impl fmt::Debug for AnswerCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AnswerCheck")
    }
}
