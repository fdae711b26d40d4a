use llm_core::{Failure, Kind};

use crate::json::Fault;

/// Why a body or an event could not be read as part of an answer.
pub(crate) enum ReadError<'a> {
    /// It is not what the wire sends.
    Malformed,
    /// It reports an error, in this JSON text, for the classifier to read.
    Reported(&'a str),
    Failed(Failure),
}

impl From<Failure> for ReadError<'_> {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Fault> for ReadError<'_> {
    fn from(fault: Fault) -> Self {
        let too_much = |cause| Self::Failed(Failure::new(Kind::InvalidOutput, cause));
        match fault {
            Fault::Syntax(_) => Self::Malformed,
            Fault::TooDeep => too_much("the answer is nested more than 128 levels deep"),
            Fault::Refused => too_much("the answer's lists have more than 32,768 objects"),
        }
    }
}
