//! The async checks that a user supplies.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use llm_core::{Failure, Kind};
use tokio::time::timeout;

/// A stream has no deadline once it has begun, so its check needs a limit of its own.
pub(crate) const CHECK_TIMEOUT: Duration = Duration::from_secs(60);

/// A check that is running. Its error is an `invalid_output` failure.
pub(crate) type Checking = BoxFuture<'static, Result<(), Failure>>;

pub(crate) type Check<Request, Answer> =
    Arc<dyn Fn(&Request, &Answer) -> BoxFuture<'static, Result<(), String>> + Send + Sync>;

/// `summary` goes into logs. `detail` may quote the request, so only the caller gets it.
pub(crate) fn breach(summary: &'static str, detail: String) -> Failure {
    Failure::new(Kind::InvalidOutput, summary).with_message(detail)
}

/// Runs the checks in turn. One that does not finish has not passed.
pub(crate) fn run_checks<R, A>(checks: &[Check<R, A>], request: &R, answer: &A) -> Checking {
    let checks: Vec<_> = checks.iter().map(|check| check(request, answer)).collect();
    Box::pin(async move {
        for check in checks {
            let result = timeout(CHECK_TIMEOUT, check).await.map_err(|_| {
                Failure::new(
                    Kind::InvalidOutput,
                    "the check of the answer did not finish",
                )
            })?;
            result.map_err(|objection| breach("a check turned the answer down", objection))?;
        }
        Ok(())
    })
}
