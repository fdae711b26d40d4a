//! Has every stream report its tokens, on the wires where that must be asked for.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use llm_core::{Call, Kind, Next, Outcome, Step, lock};

use crate::{Http, Request};

/// How many routes are remembered as rejecting the option. Further ones cost a second call each time.
const MAX_ROUTES: usize = 1024;

/// Asks for a stream's usage on the caller's behalf, and does without it on a route that rejects the option.
#[derive(Clone, Debug, Default)]
pub struct StreamUsage {
    rejecting_routes: Arc<Mutex<HashSet<String>>>,
}

impl Step<Http> for StreamUsage {
    async fn run(&self, call: Call<Http>, next: &impl Next<Http>) -> Outcome<Http> {
        let asking = call.request.asking_for_usage();
        let is_welcome = |_: &Request| !lock(&self.rejecting_routes).contains(route_name(&call));
        let Some(asking) = asking.filter(is_welcome) else {
            return next.run(call).await;
        };
        let mut first = call.clone();
        first.request = asking;
        let mut outcome = next.run(first).await;
        if !rejects_option(&mut outcome, &call.request) {
            return outcome;
        }
        let route = route_name(&call).to_owned();
        let outcome = Box::pin(next.run(call)).await;
        let mut routes = lock(&self.rejecting_routes);
        if outcome.is_ok() && routes.len() < MAX_ROUTES {
            routes.insert(route);
        }
        outcome
    }
}

fn route_name(call: &Call<Http>) -> &str {
    call.cx.route().map_or("", |route| route.name())
}

fn rejects_option(outcome: &mut Outcome<Http>, request: &Request) -> bool {
    let (Err(failed), Some(wire)) = (outcome, request.wire()) else {
        return false;
    };
    failed.failure.kind() == Kind::InvalidRequest
        && failed
            .response_mut()
            .and_then(|response| response.body().as_bytes())
            .is_some_and(|error| wire.format().names_usage_option(error))
}
