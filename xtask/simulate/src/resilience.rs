//! tower-resilience's retry, breaker, time limiter and fallback, set up for these scenarios.
//!
//! Its layers cannot read a body, so each provider is handed to them as a service that reads the whole answer,
//! checks it against the request's schema and classifies the failure.

use std::{error::Error, sync::Arc, time::Duration};

use llm_stack::{Kind, ValidateLayer};
use parking_lot::Mutex;
use tokio::time::Instant;
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn, util::BoxCloneSyncService};
use tower_resilience::{
    circuitbreaker::{CircuitBreakerError, CircuitBreakerLayer, CircuitState},
    fallback::FallbackLayer,
    retry::{FnInterval, RetryLayer},
    timelimiter::{TimeLimiterError, TimeLimiterLayer},
};

use crate::{
    contender::Client,
    provider::{Question, providers},
    scenario::World,
};

const BASE_DELAY: Duration = Duration::from_millis(25);

type Route = BoxCloneSyncService<Question, String, Kind>;

/// How the last route's half-open circuit is tested. The second fails fewer requests, and makes far more calls.
#[derive(Clone, Copy)]
pub(crate) enum Probing {
    OneAtATime,
    AllAtOnce,
}

struct Tuning {
    attempts: usize,
    probes: usize,
    max_delay: Duration,
    cooldown: Duration,
    time_limit: Duration,
}

pub(crate) fn client(
    world: &World,
    probing: Probing,
) -> Result<Client, Box<dyn Error + Send + Sync>> {
    let deadline = Duration::from_secs_f64(world.scenario.deadline.unwrap_or(600.0));
    let probes = match probing {
        Probing::OneAtATime => 1,
        Probing::AllAtOnce => 1000,
    };
    let (max_delay, cooldown) = (deadline / 16, Duration::from_millis(100));
    let last = Tuning {
        attempts: 100,
        probes,
        max_delay,
        cooldown,
        time_limit: deadline,
    };
    let ahead = Tuning {
        attempts: 1,
        probes: 1,
        cooldown: Duration::from_secs(60),
        time_limit: deadline / 2,
        ..last
    };
    let service = match world.scenario.providers.len() {
        1 => route(world, 0, &last)?,
        _ => {
            let spare = route(world, 1, &last)?;
            let fallback = FallbackLayer::service(move |question| spare.clone().oneshot(question));
            Route::new(
                fallback
                    .layer(route(world, 0, &ahead)?)
                    .map_err(|_| Kind::ServerError),
            )
        }
    };
    Ok(Box::new(move |question| {
        let answer = service.clone().oneshot(question);
        Box::pin(async { Some((answer.await.ok()?, None)) })
    }))
}

fn route(
    world: &World,
    route: usize,
    tuning: &Tuning,
) -> Result<Route, Box<dyn Error + Send + Sync>> {
    let Tuning {
        attempts,
        probes,
        max_delay,
        cooldown,
        time_limit,
    } = *tuning;
    let provider = ValidateLayer::new().layer(providers(world, move |_| route));
    let provider = service_fn(move |question: Question| {
        let seen = llm_mock::ask(&provider, question.request());
        async { seen.await.text.map_err(|failure| failure.kind()) }
    });

    // Its breaker reads the system's clock, which does not pause. So it gets no cooldown of its own, and a gate in
    // front of it keeps the cooldown on tokio's clock.
    let opened_at = Arc::new(Mutex::new(None::<Instant>));
    let gate = opened_at.clone();
    let breaker = CircuitBreakerLayer::builder()
        // Its count-based window never forgets a success, so a rate would not open it. 15 is past mere chance.
        .consecutive_failures(15)
        .permitted_calls_in_half_open(probes)
        .wait_duration_in_open(Duration::ZERO)
        .on_state_transition(move |_, to| {
            *opened_at.lock() = (to == CircuitState::Open).then(Instant::now)
        })
        .build()?;
    let guarded = ServiceBuilder::new()
        .map_err(|error| {
            if let CircuitBreakerError::Inner(kind) = error {
                kind
            } else {
                Kind::CircuitOpen
            }
        })
        .layer(breaker)
        .map_err(|error| {
            if let TimeLimiterError::Inner(kind) = error {
                kind
            } else {
                Kind::Timeout
            }
        })
        .layer(
            TimeLimiterLayer::builder()
                .timeout_duration(time_limit)
                .build(),
        )
        .service(provider);
    let gated = service_fn(move |question| {
        let rests = gate.lock().is_some_and(|at| at.elapsed() < cooldown);
        let call = (!rests).then(|| guarded.clone().oneshot(question));
        async { call.ok_or(Kind::CircuitOpen)?.await }
    });

    let jittered = move |retries: usize| {
        (BASE_DELAY * (1 << retries.min(16)))
            .min(max_delay)
            .mul_f64(fastrand::f64())
    };
    let retry = RetryLayer::builder()
        .max_attempts(attempts)
        .backoff(FnInterval::new(jittered))
        .build();
    Ok(Route::new(retry.layer(gated)))
}
