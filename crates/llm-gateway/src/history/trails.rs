//! The ways that a policy's latest requests went.

use std::collections::VecDeque;

use llm_stack::{Attempt, Finished, Served};
use serde::Serialize;
use tokio::time::Instant;

use super::counts::{Ending, WINDOW};

/// Requests that went the same way share a trail, so that a flood of them hides no rare one.
const TRAILS_KEPT: usize = 16;

/// The one that was last added to comes last.
#[derive(Clone, Default)]
pub(super) struct Trails(pub(super) VecDeque<Trail>);

/// Requests that went the same way. `ended` and `duration_ms` are the latest one's.
#[derive(Clone, Serialize)]
pub(crate) struct Trail {
    #[serde(flatten)]
    pub(crate) way: Way,
    #[serde(skip)]
    pub(crate) first_ended: Instant,
    #[serde(skip)]
    pub(crate) ended: Instant,
    times: u64,
    duration_ms: f64,
}

#[derive(Clone, PartialEq, Serialize)]
pub(crate) struct Way {
    pub(crate) ending: Ending,
    tenant: Option<String>,
    served: Option<&'static str>,
    outcome: &'static str,
    /// Each attempt's route and verdict, in the order in which they began.
    attempts: Vec<(String, &'static str)>,
}

impl Trails {
    pub(super) fn record(&mut self, request: &Finished<'_>, attempts: &[Attempt], ending: Ending) {
        let mut attempts: Vec<_> = attempts.iter().collect();
        attempts.sort_by_key(|attempt| attempt.started);
        let describe = |it: &Attempt| (it.route_name().to_owned(), it.verdict.as_str());
        let way = Way {
            ending,
            tenant: request.tenant.map(str::to_owned),
            served: request.served.map(Served::as_str),
            outcome: request.outcome.as_str(),
            attempts: attempts.into_iter().map(describe).collect(),
        };

        let now = Instant::now();
        let position = self.0.iter().rposition(|trail| trail.way == way);
        let earlier = position.and_then(|position| self.0.remove(position));
        let earlier = earlier.filter(|trail| now - trail.ended < WINDOW);
        if self.0.len() == TRAILS_KEPT {
            self.0.pop_front();
        }
        self.0.push_back(Trail {
            way,
            first_ended: earlier.as_ref().map_or(now, |trail| trail.first_ended),
            ended: now,
            times: earlier.map_or(1, |trail| trail.times + 1),
            duration_ms: request.duration.as_secs_f64() * 1e3,
        });
    }
}
