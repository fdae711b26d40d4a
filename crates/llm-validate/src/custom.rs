//! A user's own types, which only that user's checks can judge.

use std::sync::Arc;

use llm_core::{Failure, Protocol};

use crate::{
    checks::{Checking, run_checks},
    settings::{Expectations, Settings},
};

struct UserChecks<P: Protocol> {
    settings: Arc<Settings<P>>,
    request: P::Request,
}

pub(crate) fn expectations_of<P: Protocol<Request: Clone + Sync>>(
    settings: &Arc<Settings<P>>,
    request: &P::Request,
) -> Result<Option<Arc<dyn Expectations<P>>>, Failure> {
    Ok(Some(Arc::new(UserChecks {
        settings: settings.clone(),
        request: request.clone(),
    })))
}

impl<P: Protocol<Request: Sync>> Expectations<P> for UserChecks<P> {
    fn check_stored(self: Arc<Self>, response: &P::Response) -> Checking {
        run_checks(&self.settings.response_checks, &self.request, response)
    }
}
