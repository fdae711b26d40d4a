//! Sends one world's traffic through one contender.

use std::{
    error::Error,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use fastrand::Rng;
use llm_stack::Served;
use tokio::time::{Instant, sleep_until, timeout};

use crate::{
    contender::{Contender, Delivery},
    provider::Question,
    scenario::{Questions, Traffic, World},
};

const ZIPF_QUESTIONS: f64 = 10_000.0;
/// How long a caller with no deadline or timeout waits.
const PATIENCE: f64 = 600.0;
/// Lets the stack's own deadline end a request before its caller does.
const GRACE: Duration = Duration::from_millis(2);

/// What became of a request, judged by the answer's text and not by any layer's word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Right,
    Stale,
    Degraded,
    Wrong,
    Failed,
}

/// Times are in seconds.
pub(crate) struct Trip {
    pub(crate) arrived: f64,
    pub(crate) took: f64,
    pub(crate) fate: Fate,
    pub(crate) primary_calls: u32,
    pub(crate) spare_calls: u32,
    pub(crate) rate_limited: u32,
}

pub(crate) fn run(
    world: &World,
    contender: &Contender,
) -> Result<Vec<Trip>, Box<dyn Error + Send + Sync>> {
    // The layers draw their jitter from this thread's generator.
    fastrand::seed(world.seed);
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()?
        .block_on(async {
            let (started, client) = (Instant::now(), contender.client(world)?);
            let mut rng = Rng::with_seed(!world.seed);
            let limits = [world.scenario.deadline, world.scenario.timeout];
            let patience = limits.into_iter().flatten().fold(PATIENCE, f64::min);
            let mut trips = Vec::new();
            for (count, arrived) in (0..).zip(arrivals(world.scenario.traffic, rng.fork())) {
                sleep_until(started + Duration::from_secs_f64(arrived)).await;
                let question = question(world.scenario.questions, count, &mut rng);
                trips.push(tokio::spawn(follow(
                    question.clone(),
                    client(question),
                    arrived,
                    patience,
                )));
            }
            let mut ended = Vec::with_capacity(trips.len());
            for trip in trips {
                ended.push(trip.await?);
            }
            Ok(ended)
        })
}

fn arrivals(traffic: Traffic, mut rng: Rng) -> Vec<f64> {
    match traffic {
        Traffic::AtOnce(requests) => vec![0.0; requests],
        Traffic::Poisson { rate, length } => {
            let times =
                std::iter::successors(Some(0.0), |last| Some(last - (1.0 - rng.f64()).ln() / rate));
            times.take_while(|time| *time < length).collect()
        }
    }
}

fn question(kind: Questions, count: u64, rng: &mut Rng) -> Question {
    let (number, streams) = match kind {
        Questions::Distinct => (count, false),
        Questions::Structured => (count / 1000 * 500 + count % 500, rng.bool()),
        // Log-uniform ranks: the nth question is asked about 1/n as often as the first.
        Questions::Zipf => (ZIPF_QUESTIONS.powf(rng.f64()) as u64, false),
    };
    Question {
        number,
        luck: rng.u64(..),
        streams,
        kind,
        tally: Arc::default(),
    }
}

async fn follow(
    question: Question,
    delivery: impl Future<Output = Delivery>,
    arrived: f64,
    patience: f64,
) -> Trip {
    let sent = Instant::now();
    let fate = match timeout(Duration::from_secs_f64(patience) + GRACE, delivery)
        .await
        .ok()
        .flatten()
    {
        None => Fate::Failed,
        Some((_, Some(Served::Degraded))) => Fate::Degraded,
        Some((text, _)) if text != question.right_answer() => Fate::Wrong,
        Some((_, Some(Served::Stale))) => Fate::Stale,
        Some(_) => Fate::Right,
    };
    let tally = &question.tally;
    Trip {
        arrived,
        took: sent.elapsed().as_secs_f64(),
        fate,
        primary_calls: tally.primary.load(Relaxed),
        spare_calls: tally.spare.load(Relaxed),
        rate_limited: tally.rate_limited.load(Relaxed),
    }
}
