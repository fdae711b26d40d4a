//! Transport errors as failures. Neither hyper's nor rustls's messages hold a path, a query or a header.

use std::{error::Error, io, iter};

use llm_core::{Failure, Kind};

type AnyError = dyn Error + 'static;

/// Why no response came.
pub(crate) fn call_failure(error: &AnyError) -> Failure {
    // Only the request's own body fails with a `Failure`.
    if chain(error).any(<dyn Error>::is::<Failure>) {
        return Failure::new(Kind::InvalidRequest, "the request body broke off");
    }
    let kind = if chain(error).any(is_timeout) {
        Kind::Timeout
    } else {
        Kind::Network
    };
    Failure::new(
        kind,
        format!("the provider could not be reached: {}", reasons(error)),
    )
}

/// Why a response's body stopped.
pub(crate) fn body_failure(error: &AnyError) -> Failure {
    Failure::new(
        Kind::Interrupted,
        format!("the answer stopped before its end: {}", reasons(error)),
    )
}

/// Whether an HTTP/2 server said that it did not process the call (RFC 9113, section 8.7).
///
/// h2 fails a stream with the server's GOAWAY only if the stream is past the last one that the server took.
pub(crate) fn is_refusal(error: &AnyError) -> bool {
    chain(error)
        .filter_map(<dyn Error>::downcast_ref::<h2::Error>)
        .filter(|error| error.is_remote())
        .any(|error| error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM))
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
    if let Some(error) = error.downcast_ref::<io::Error>() {
        return error.kind() == io::ErrorKind::TimedOut;
    }
    error
        .downcast_ref::<hyper::Error>()
        .is_some_and(hyper::Error::is_timeout)
}
