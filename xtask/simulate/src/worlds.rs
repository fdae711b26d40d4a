//! Seeded random worlds, in which the stack must never do worse than a simpler set-up.

use std::{error::Error, fmt, ops::Range};

use fastrand::Rng;

use crate::{
    contender::{Contender, Plain},
    parallel,
    provider::{Behaviour, Outage},
    run::{self, Fate, Trip},
    scenario::{Questions, Scenario, Traffic, World},
};

/// With no fault, the stack may make this many calls a request.
const MOST_CALLS: f64 = 1.02;
/// A net loss of less than this share of the requests is noise, however certain it is.
const NOISE_SHARE: f64 = 0.005;

/// How many requests a world has: about 40 answers' time of traffic, within these bounds.
const REQUESTS: Range<f64> = 400.0..6000.0;

/// What the SDK, a stack with one route and a stack with two did in one world.
struct Trial {
    world: World,
    sdk: Vec<Trip>,
    one_route: Vec<Trip>,
    two_routes: Vec<Trip>,
}

/// The findings of one trial.
struct Findings {
    summary: String,
    is_faultless: bool,
    /// The most calls a request that either stack made.
    calls: f64,
    /// The share of right answers of the SDK, one route and two.
    success: [f64; 3],
    misses: Vec<&'static str>,
}

/// The findings of all trials.
pub(crate) struct Survey(Vec<Findings>);

impl Survey {
    pub(crate) fn run(seeds: Range<u64>) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let seeds: Vec<u64> = seeds.collect();
        let findings = parallel::map(&seeds, |seed| Ok(Trial::run(*seed)?.findings()));
        findings.into_iter().collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn is_met(&self) -> bool {
        self.0.iter().all(|findings| findings.misses.is_empty())
    }
}

impl fmt::Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.0.len();
        writeln!(f, "worlds: {count} random worlds")?;
        for (index, name) in ["official SDK", "one route", "two routes"]
            .iter()
            .enumerate()
        {
            let sum: f64 = self.0.iter().map(|it| it.success[index]).sum();
            writeln!(f, "  {name:<22} {:>9.3} mean success %", sum / count as f64)?;
        }
        let worst = |worse: usize, better: usize| {
            let losses = self
                .0
                .iter()
                .map(|it| it.success[better] - it.success[worse]);
            losses.fold(0.0, f64::max)
        };
        writeln!(
            f,
            "  one route is at worst {:.2} points below the SDK",
            worst(1, 0)
        )?;
        writeln!(
            f,
            "  two routes are at worst {:.2} points below one",
            worst(2, 1)
        )?;
        let faultless = self.0.iter().filter(|it| it.is_faultless);
        let calls = faultless.clone().map(|it| it.calls).fold(0.0, f64::max);
        let faultless = faultless.count();
        writeln!(
            f,
            "  at most {calls:.4} calls a request in the {faultless} with no fault"
        )?;
        for findings in self.0.iter().filter(|it| !it.misses.is_empty()) {
            writeln!(
                f,
                "  MISSED {}: {}",
                findings.misses.join(", "),
                findings.summary
            )?;
        }
        writeln!(f)
    }
}

impl Trial {
    fn run(seed: u64) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let world = random_world(seed);
        let mut lone = World {
            scenario: world.scenario.clone(),
            seed,
        };
        lone.scenario.providers.truncate(1);
        Ok(Self {
            sdk: run::run(&lone, &Contender::Plain(Plain::Sdk))?,
            one_route: run::run(&lone, &Contender::Defaults)?,
            two_routes: run::run(&world, &Contender::Defaults)?,
            world,
        })
    }

    fn findings(&self) -> Findings {
        let scenario = &self.world.scenario;
        let is_faultless = scenario.providers.iter().all(Behaviour::is_faultless);
        let calls = calls_per_request(&self.one_route).max(calls_per_request(&self.two_routes));
        let success = [&self.sdk, &self.one_route, &self.two_routes].map(|trips| success(trips));
        let checks = [
            (
                is_worse(&self.one_route, &self.sdk),
                "one route answers less than the SDK",
            ),
            (
                is_worse(&self.two_routes, &self.sdk),
                "two routes answer less than the SDK",
            ),
            (
                is_worse(&self.two_routes, &self.one_route),
                "two routes answer less than one",
            ),
            (
                is_faultless && calls > MOST_CALLS,
                "too many calls with no fault",
            ),
        ];
        let misses = checks.iter().filter(|(is_missed, _)| *is_missed);
        Findings {
            summary: format!(
                "seed {}, success {success:.2?}, {calls:.3} calls, {:.1?}, deadline {:.1?}, timeout {:.1?}, \
                 outage {:.0?}, {:.2?}",
                self.world.seed,
                scenario.traffic,
                scenario.deadline,
                scenario.timeout,
                scenario.outage,
                scenario.providers,
            ),
            is_faultless,
            calls,
            success,
            misses: misses.map(|(_, what)| *what).collect(),
        }
    }
}

fn success(trips: &[Trip]) -> f64 {
    let right = trips.iter().filter(|trip| trip.fate == Fate::Right);
    100.0 * right.count() as f64 / trips.len() as f64
}

fn calls_per_request(trips: &[Trip]) -> f64 {
    let calls = trips.iter().map(|it| it.primary_calls + it.spare_calls);
    f64::from(calls.sum::<u32>()) / trips.len() as f64
}

/// Whether `ours` answers less than `theirs` beyond noise, by McNemar's test at three standard deviations.
fn is_worse(ours: &[Trip], theirs: &[Trip]) -> bool {
    let only = |these: &[Trip], those: &[Trip]| {
        let pairs = these.iter().zip(those);
        let wins =
            pairs.filter(|(this, that)| this.fate == Fate::Right && that.fate != Fate::Right);
        wins.count() as f64
    };
    let lost = only(theirs, ours);
    let gained = only(ours, theirs);
    let noise = (3.0 * (lost + gained).sqrt()).max(NOISE_SHARE * ours.len() as f64);
    lost - gained > noise
}

fn random_world(seed: u64) -> World {
    let rng = &mut Rng::with_seed(Rng::with_seed(seed).u64(..));
    let median = log_uniform(rng, 0.3..60.0);
    let rate = log_uniform(rng, 0.1..50.0);
    let length = (rate * (40.0 * median).max(300.0)).clamp(REQUESTS.start, REQUESTS.end) / rate;

    let healthy = Behaviour {
        median,
        long_share: pick(rng, [0.0, 0.02, 0.1, 0.3]),
        fails_after: pick(rng, [0.05, 0.05, 0.3, median]),
        ..Behaviour::default()
    };
    let mut primary = healthy;
    let mut spare = Behaviour {
        median: median * log_uniform(rng, 0.3..1.25),
        ..healthy
    };
    match rng.u8(..8) {
        0 | 1 => {}
        2..=4 => add_fault(&mut primary, rng),
        5 => add_fault(&mut spare, rng),
        _ => {
            add_fault(&mut primary, rng);
            add_fault(&mut spare, rng);
        }
    }

    let start = pick(rng, [0.0, 0.2, 0.3, 0.5]) * length;
    let outage = start..start + log_uniform(rng, 2.0..length / 2.0);
    let mut limit = || {
        rng.bool()
            .then(|| (median * log_uniform(rng, 1.5..30.0)).min(600.0))
    };
    let scenario = Scenario {
        name: "world",
        title: "A random world",
        traffic: Traffic::Poisson { rate, length },
        questions: Questions::Distinct,
        deadline: limit(),
        timeout: limit(),
        providers: vec![primary, spare],
        outage: Some(outage),
        settings: |_, _| {},
        targets: Vec::new(),
    };
    World { scenario, seed }
}

fn add_fault(behaviour: &mut Behaviour, rng: &mut Rng) {
    let share = 0.05 + 0.85 * rng.f64();
    match rng.u8(..9) {
        0 => behaviour.fails = share,
        1 => behaviour.hangs = share / 3.0,
        2 => behaviour.outage = Some(Outage::Down),
        3 => behaviour.outage = Some(Outage::Hangs),
        4 => behaviour.outage = Some(Outage::TimesOut),
        5 => behaviour.outage = Some(Outage::Flaky(share)),
        6 => behaviour.outage = Some(Outage::RateLimited),
        7 => behaviour.outage = Some(Outage::KeyRevoked),
        _ => behaviour.outage = Some(Outage::Slow),
    }
}

fn pick<const N: usize>(rng: &mut Rng, choices: [f64; N]) -> f64 {
    choices[rng.usize(..N)]
}

fn log_uniform(rng: &mut Rng, range: Range<f64>) -> f64 {
    range.start * (range.end / range.start).powf(rng.f64())
}
