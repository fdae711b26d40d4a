use std::{
    borrow::Cow,
    sync::{Arc, OnceLock},
    time::Duration,
};

use llm_core::{Call, Ending, Next, Outcome, Protocol, RouteInfo, Step};

use crate::{
    Circuits,
    circuit::Circuit,
    machine::Signal,
    permit::{self, Permit},
    record,
    settings::Settings,
};

/// Stops calling a route that is down, and holds back every caller when a provider asks for a pause.
///
/// A circuit opens on 5 failures in a row, unless the route's recent record makes that streak mere chance, or
/// when nearly all calls fail. After 60 s one call at a time probes it, and 2 successes close it. The last usable
/// route is probed every second, and its callers wait for a probe that looks promising.
///
/// Clones share the circuits.
#[derive(Clone, Debug)]
pub struct BreakerLayer(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    settings: Settings,
    circuits: Circuits,
    /// The first route seen, which is usually the only one, so that its calls need no look-up.
    usual: OnceLock<Arc<Circuit>>,
}

llm_core::layer!(BreakerLayer);
llm_http::layer!(BreakerLayer => Breaker);

impl BreakerLayer {
    /// The defaults, with circuits of its own.
    pub fn new() -> Self {
        Self::with(Settings::DEFAULT, Circuits::new())
    }

    /// Uses `circuits`, so that several layers learn from each other's calls.
    pub fn sharing(self, circuits: &Circuits) -> Self {
        Self::with(self.0.settings, circuits.clone())
    }

    /// The circuits, to read, watch or steer.
    pub fn circuits(&self) -> &Circuits {
        &self.0.circuits
    }

    /// How many failures in a row open the circuit; at least 1.
    pub fn failures(self, failures: u32) -> Self {
        self.change(|settings| settings.failures = failures.max(1))
    }

    /// Where another route remains, also opens it when this share of the latest calls failed; 0.9 by default.
    pub fn failure_rate(self, share: f64) -> Self {
        self.change(|settings| settings.failure_rate = share)
    }

    /// How many calls `failure_rate` looks at, from 1 to 128; 40 by default.
    pub fn window(self, calls: u32) -> Self {
        self.change(|settings| settings.window = calls.clamp(1, record::CAPACITY))
    }

    /// How long an open circuit rests before a probe.
    pub fn cooldown(self, cooldown: Duration) -> Self {
        self.change(|settings| settings.cooldown = cooldown)
    }

    /// The cooldown for a request that has no other route, which is every request when the layer is used alone.
    pub fn last_route_cooldown(self, cooldown: Duration) -> Self {
        self.change(|settings| settings.last_route_cooldown = cooldown)
    }

    /// Has requests with no other route wait for an open circuit, up to their deadline or `max_pause`, instead of
    /// failing at once. They all go through once a probe has run three times as long as the last one took to fail.
    pub fn wait_for_recovery(self, waits: bool) -> Self {
        self.change(|settings| settings.waits_for_recovery = waits)
    }

    /// How many probes may run at once; at least 1.
    pub fn probes(self, probes: u32) -> Self {
        self.change(|settings| settings.probes = probes.max(1))
    }

    /// How many good probes close the circuit.
    pub fn successes(self, successes: u32) -> Self {
        self.change(|settings| settings.successes = successes)
    }

    /// The pause after a rate limit that states no wait; 500 ms by default.
    pub fn pause(self, pause: Duration) -> Self {
        self.change(|settings| settings.pause = pause)
    }

    /// The longest pause before a probe, whatever the provider states; 60 s by default.
    pub fn max_pause(self, max_pause: Duration) -> Self {
        self.change(|settings| settings.max_pause = max_pause)
    }

    fn change(self, edit: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = self.0.settings;
        edit(&mut settings);
        Self::with(settings, self.0.circuits.clone())
    }

    fn with(settings: Settings, circuits: Circuits) -> Self {
        Self(Arc::new(Shared {
            settings,
            circuits,
            usual: OnceLock::new(),
        }))
    }

    fn circuit(
        &self,
        route: Option<&RouteInfo>,
        partition: Option<[u8; 16]>,
    ) -> Cow<'_, Arc<Circuit>> {
        let (
            Shared {
                circuits, usual, ..
            },
            name,
        ) = (&*self.0, route.map_or(RouteInfo::UNNAMED, RouteInfo::name));
        let usual = usual.get_or_init(|| circuits.route(name));
        let whole = if *usual.id.route == *name {
            Cow::Borrowed(usual)
        } else {
            Cow::Owned(circuits.route(name))
        };
        match partition {
            Some(partition) if !whole.is_forced() => {
                Cow::Owned(circuits.partition(&whole, partition))
            }
            _ => whole,
        }
    }
}

impl Default for BreakerLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<P: Protocol> Step<P> for BreakerLayer {
    async fn run(&self, call: Call<P>, next: &impl Next<P>) -> Outcome<P> {
        let settings = &self.0.settings;
        let partition = P::partition(&call.request)
            .and_then(|parts| blake3::hash(&parts).as_bytes().first_chunk().copied());
        let circuit = self.circuit(call.cx.route(), partition);
        let ticket = match circuit.free_ticket() {
            Some(ticket) => ticket,
            None => Box::pin(permit::admit(&circuit, settings, &call.cx))
                .await
                .map_err(|no| call.cx.refuse(no))?,
        };
        let permit = Permit::new(circuit, Cow::Borrowed(settings), call.cx.clone(), ticket);
        let mut outcome = next.run(call).await;
        match &mut outcome {
            Err(failed) => permit.settle(Signal::of(&failed.failure)),
            // Those who wait on a last route's probe should not wait for a long stream to end.
            Ok(response) if P::is_whole(response) || permit.holds_others_back() => {
                permit.settle(Signal::Success)
            }
            Ok(response) => {
                let permit = permit.into_owned();
                P::on_end(response, move |end| match end.ending {
                    Ending::Completed => permit.settle(Signal::Success),
                    Ending::Failed(failure) => permit.settle(Signal::of(failure)),
                    Ending::Dropped => drop(permit),
                });
            }
        }
        outcome
    }
}
