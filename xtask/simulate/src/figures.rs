//! From requests' fates to figures.

use crate::{
    run::{Fate, Trip},
    scenario::{Traffic, World},
};

/// How many slices a timeline has.
pub(crate) const SLICES: usize = 120;

/// Requests by fate, and the calls made for them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub(crate) requests: u64,
    pub(crate) right: u64,
    /// Of the right ones, those for which a spare route was called.
    pub(crate) by_spare: u64,
    pub(crate) stale: u64,
    pub(crate) degraded: u64,
    pub(crate) wrong: u64,
    pub(crate) touched_primary: u64,
    pub(crate) calls: u64,
    pub(crate) rate_limited: u64,
}

impl Counts {
    fn of(trip: &Trip) -> Self {
        let is = |fate| u64::from(trip.fate == fate);
        Self {
            requests: 1,
            right: is(Fate::Right),
            by_spare: is(Fate::Right) * u64::from(trip.spare_calls > 0),
            stale: is(Fate::Stale),
            degraded: is(Fate::Degraded),
            wrong: is(Fate::Wrong),
            touched_primary: u64::from(trip.primary_calls > 0),
            calls: u64::from(trip.primary_calls + trip.spare_calls),
            rate_limited: trip.rate_limited.into(),
        }
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            requests: self.requests + other.requests,
            right: self.right + other.right,
            by_spare: self.by_spare + other.by_spare,
            stale: self.stale + other.stale,
            degraded: self.degraded + other.degraded,
            wrong: self.wrong + other.wrong,
            touched_primary: self.touched_primary + other.touched_primary,
            calls: self.calls + other.calls,
            rate_limited: self.rate_limited + other.rate_limited,
        }
    }

    /// `count` as a percentage of the requests.
    pub(crate) fn percent(&self, count: u64) -> f64 {
        100.0 * count as f64 / self.requests.max(1) as f64
    }

    pub(crate) fn success(&self) -> f64 {
        self.percent(self.right)
    }

    pub(crate) fn calls_per_request(&self) -> f64 {
        self.percent(self.calls) / 100.0
    }
}

/// One contender in one scenario, over its seeds.
#[derive(Default)]
pub(crate) struct Figures {
    /// The requests that arrived during the outage, or all of them where there is none.
    pub(crate) counted: Counts,
    pub(crate) all: Counts,
    /// Requests that got no right answer although a route was up before their deadline.
    pub(crate) avoidable: u64,
    /// Requests that got no right answer, on the worst seed.
    pub(crate) most_lost: u64,
    /// On the worst seed, the seconds from the outage's end until the primary answers most requests again.
    pub(crate) back_after: Option<f64>,
    latencies: Vec<f32>,
    /// The first seed's requests, by when they arrived, and the seconds that they span.
    pub(crate) timeline: (Vec<Counts>, f64),
}

impl Figures {
    pub(crate) fn of(world: &World, trips: &[Trip]) -> Self {
        let scenario = &world.scenario;
        let sum = |keep: &dyn Fn(&Trip) -> bool| {
            trips
                .iter()
                .filter(|trip| keep(trip))
                .map(Counts::of)
                .fold(Counts::default(), Counts::plus)
        };
        let all_down = scenario
            .outage
            .clone()
            .filter(|_| scenario.providers.iter().all(|it| it.outage.is_some()));
        let hopeless = |trip: &Trip| {
            let due = trip.arrived + scenario.deadline.unwrap_or(f64::INFINITY);
            all_down
                .as_ref()
                .is_some_and(|outage| outage.contains(&trip.arrived) && due <= outage.end)
        };
        let hopeful = sum(&|trip| !hopeless(trip));
        let is_counted = |trip: &Trip| {
            let outage = scenario.outage.as_ref();
            outage.is_none_or(|outage| outage.contains(&trip.arrived))
        };
        let all = sum(&|_| true);
        Self {
            counted: sum(&is_counted),
            all,
            most_lost: all.requests - all.right,
            avoidable: hopeful.requests - hopeful.right,
            back_after: scenario
                .outage
                .as_ref()
                .map(|outage| back_after(trips, outage.end)),
            latencies: trips
                .iter()
                .filter(|trip| trip.fate == Fate::Right && is_counted(trip))
                .map(|trip| trip.took as f32)
                .collect(),
            timeline: timeline(scenario.traffic, trips),
        }
    }

    pub(crate) fn merge(mut self, mut other: Self) -> Self {
        self.latencies.append(&mut other.latencies);
        Self {
            counted: self.counted.plus(other.counted),
            all: self.all.plus(other.all),
            most_lost: self.most_lost.max(other.most_lost),
            avoidable: self.avoidable + other.avoidable,
            back_after: self.back_after.zip(other.back_after).map(|(a, b)| a.max(b)),
            ..self
        }
    }

    /// Of the right answers that are counted, in seconds.
    pub(crate) fn p99(&self) -> f64 {
        let (mut latencies, rank) = (self.latencies.clone(), self.latencies.len() * 99 / 100);
        if latencies.is_empty() {
            f64::NAN
        } else {
            (*latencies.select_nth_unstable_by(rank, f32::total_cmp).1).into()
        }
    }
}

/// Until the arrival that ends the first 50 in a row of which 45 are answered with no call to a spare route.
fn back_after(trips: &[Trip], recovery: f64) -> f64 {
    let since = &trips[trips.partition_point(|trip| trip.arrived < recovery)..];
    let is_back = |trips: &&[Trip]| {
        trips
            .iter()
            .filter(|it| it.fate == Fate::Right && it.spare_calls == 0)
            .count()
            >= 45
    };
    since
        .windows(50)
        .find(is_back)
        .map_or(f64::INFINITY, |trips| trips[49].arrived - recovery)
}

/// Where all arrive at once, by when they ended.
fn timeline(traffic: Traffic, trips: &[Trip]) -> (Vec<Counts>, f64) {
    let (span, time): (_, fn(&Trip) -> f64) = match traffic {
        Traffic::Poisson { length, .. } => (length, |trip| trip.arrived),
        Traffic::AtOnce(_) => (60.0, |trip| trip.took),
    };
    let mut slices = vec![Counts::default(); SLICES];
    for trip in trips {
        let slice = &mut slices[((time(trip) / span * SLICES as f64) as usize).min(SLICES - 1)];
        *slice = slice.plus(Counts::of(trip));
    }
    (slices, span)
}
