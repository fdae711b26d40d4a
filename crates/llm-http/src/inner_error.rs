//! What an inner service's `Err` means to the layers around it.

use std::{any::Any, error::Error, fmt, io, iter};

use llm_core::{Failure, Kind};
use tower::{BoxError, load_shed::error::Overloaded, timeout::error::Elapsed};

/// An inner service's error on its way back to the caller, who gets it with its own type.
pub struct InnerError(Box<dyn Any + Send>);

impl InnerError {
    pub(crate) fn new(error: impl Send + 'static) -> Self {
        Self(Box::new(error))
    }

    /// The failure that it stands for. An error of a type that says nothing is a `network` failure.
    pub(crate) fn classify(&self) -> Failure {
        if let Some(error) = self.0.downcast_ref::<BoxError>() {
            return classify(&**error);
        }
        if let Some(error) = self.0.downcast_ref::<io::Error>() {
            return classify(error);
        }
        let failure = self.0.downcast_ref::<Failure>().cloned();
        failure.unwrap_or_else(|| Kind::Network.into())
    }

    /// The error as the caller's type `E`. One from a route's own service may have another type; it then becomes
    /// the source of `failure`, if it can.
    pub(crate) fn restore<E: 'static>(self, failure: Failure) -> Result<E, Failure> {
        let other = match self.0.downcast::<E>() {
            Ok(error) => return Ok(*error),
            Err(other) => other,
        };
        match other.downcast::<BoxError>() {
            Ok(error) => Err(failure.with_source(*error)),
            Err(other) => match other.downcast::<io::Error>() {
                Ok(error) => Err(failure.with_source(*error)),
                Err(_) => Err(failure),
            },
        }
    }
}

impl fmt::Debug for InnerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("InnerError")
    }
}

/// The failure that `error` stands for, with the error as its source.
pub fn failure_of(error: impl Into<BoxError>) -> Failure {
    match error.into().downcast::<Failure>() {
        Ok(failure) => *failure,
        Err(error) => classify(&*error).with_source(error),
    }
}

/// The first error in the chain of sources whose meaning is known decides.
fn classify(error: &(dyn Error + 'static)) -> Failure {
    let mut chain = iter::successors(Some(error), |&error| {
        // An I/O error skips what it wraps, and gives that error's source.
        match error.downcast_ref::<io::Error>() {
            Some(error) => error.get_ref().map(|wrapped| wrapped as _),
            None => error.source(),
        }
    });
    chain
        .find_map(meaning)
        .unwrap_or_else(|| Kind::Network.into())
}

fn meaning(error: &(dyn Error + 'static)) -> Option<Failure> {
    if error.is::<Elapsed>() || error.is::<tokio::time::error::Elapsed>() {
        return Some(Kind::Timeout.into());
    }
    if error.is::<Overloaded>() {
        return Some(Failure::new(Kind::Throttled, "the service is shedding load").unsent());
    }
    error.downcast_ref().cloned()
}
