//! Transport errors as failures. Neither hyper's nor rustls's messages hold a path, a query or a header.

use std::{error::Error, io, iter};

use llm_core::{Failure, Kind};

type AnyError = dyn Error + 'static;

/// Why no response came.
pub(crate) fn of_call(error: &AnyError) -> Failure {
    if chain(error).any(<dyn Error>::is::<Failure>) {
        return Failure::new(Kind::InvalidRequest, "the request body broke off");
    }
    let kind = if chain(error).any(is_timeout) {
        Kind::Timeout
    } else {
        Kind::Network
    };
    // The outermost message only says which of the client's functions failed.
    let reasons = reasons(error.source().unwrap_or(error));
    Failure::new(
        kind,
        format!("the provider could not be reached: {reasons}"),
    )
}

/// Why a response's body stopped.
pub(crate) fn of_body(error: &AnyError) -> Failure {
    Failure::new(
        Kind::Interrupted,
        format!("the answer stopped before its end: {}", reasons(error)),
    )
}

fn chain(error: &AnyError) -> impl Iterator<Item = &AnyError> {
    iter::successors(Some(error), |&error| error.source())
}

fn reasons(error: &AnyError) -> String {
    chain(error)
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

fn is_timeout(error: &AnyError) -> bool {
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::TimedOut)
        || error
            .downcast_ref::<hyper::Error>()
            .is_some_and(hyper::Error::is_timeout)
}
