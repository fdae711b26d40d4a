use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex},
};

use llm_core::lock;
use tokio::sync::broadcast::{self, error::RecvError};

use crate::{
    blame::Source,
    circuit::Circuit,
    partitions::Partitions,
    status::{Change, CircuitId, Event, Health, RouteStatus, State},
};

const CHANGES_KEPT: usize = 256;

/// The circuits behind one or more [`BreakerLayer`](crate::BreakerLayer)s: read them, watch them, steer them.
///
/// Clones share the circuits. Routes are told apart by name.
#[derive(Clone)]
pub struct Circuits(Arc<Shared>);

struct Shared {
    routes: Mutex<BTreeMap<Arc<str>, Arc<Circuit>>>,
    partitions: Mutex<Partitions>,
    changes: broadcast::Sender<Change>,
}

impl Circuits {
    /// No circuits yet; each is made by its first call.
    pub fn new() -> Self {
        Self(Arc::new(Shared {
            routes: Mutex::default(),
            partitions: Mutex::default(),
            changes: broadcast::Sender::new(CHANGES_KEPT),
        }))
    }

    /// How `route` is doing. One that has had no call is healthy.
    pub fn health(&self, route: &str) -> Health {
        self.status(route).health
    }

    /// The state of `route`.
    pub fn status(&self, route: &str) -> RouteStatus {
        summarise(route, &self.of_route(route))
    }

    /// The state of every route that has had a call, by name.
    pub fn statuses(&self) -> Vec<RouteStatus> {
        let mut by_route = BTreeMap::<_, Vec<_>>::new();
        for circuit in self.all() {
            let route = circuit.id.route.clone();
            by_route.entry(route).or_default().push(circuit);
        }
        let routes = by_route.iter();
        routes.map(|(route, all)| summarise(route, all)).collect()
    }

    /// Every change from now on.
    pub fn watch(&self) -> Changes {
        Changes(self.0.changes.subscribe())
    }

    /// Refuses every call to `route`, probes too, until [`reset`](Self::reset).
    pub fn force_open(&self, route: &str) {
        self.route(route).apply(Event::ForcedOpen, None, true);
    }

    /// Closes the circuits of `route` and forgets its failures and pauses.
    pub fn reset(&self, route: &str) {
        for circuit in self.of_route(route) {
            circuit.apply(Event::Reset, None, true);
        }
    }

    /// Takes over an event from another instance. It is not announced as an event again.
    #[doc(hidden)]
    pub fn apply(&self, circuit: &CircuitId, event: Event) {
        self.get(circuit).apply(event, None, false);
    }

    /// Takes over the news that another instance opened a circuit for the calls of `source`.
    #[doc(hidden)]
    pub fn open_for(&self, circuit: &CircuitId, source: Source) {
        self.get(circuit).apply(Event::Opened, Some(source), false);
    }

    /// The circuit for a call to `route`. The `partition` can hold a credential, so only its digest is kept.
    pub(crate) fn for_call(&self, route: &str, partition: Option<&[u8]>) -> Arc<Circuit> {
        let whole = self.route(route);
        match partition {
            Some(partition) if !whole.with(|machine, _| machine.is_forced()) => {
                self.partition(&CircuitId {
                    route: whole.id.route.clone(),
                    partition: blake3::hash(partition).as_bytes().first_chunk().copied(),
                })
            }
            _ => whole,
        }
    }

    fn get(&self, id: &CircuitId) -> Arc<Circuit> {
        match id.partition {
            Some(_) => self.partition(id),
            None => self.route(&id.route),
        }
    }

    fn all(&self) -> Vec<Arc<Circuit>> {
        let mut all: Vec<_> = lock(&self.0.routes).values().cloned().collect();
        all.extend(lock(&self.0.partitions).iter().cloned());
        all
    }

    fn of_route(&self, route: &str) -> Vec<Arc<Circuit>> {
        let mut circuits = self.all();
        circuits.retain(|circuit| *circuit.id.route == *route);
        circuits
    }

    fn route(&self, name: &str) -> Arc<Circuit> {
        let mut routes = lock(&self.0.routes);
        if let Some(circuit) = routes.get(name) {
            return circuit.clone();
        }
        let circuit = self.make(CircuitId {
            route: name.into(),
            partition: None,
        });
        routes.insert(circuit.id.route.clone(), circuit.clone());
        circuit
    }

    fn partition(&self, id: &CircuitId) -> Arc<Circuit> {
        lock(&self.0.partitions).get_or_insert(id, || self.make(id.clone()))
    }

    fn make(&self, id: CircuitId) -> Arc<Circuit> {
        Arc::new(Circuit::new(id, self.0.changes.clone()))
    }
}

/// The status of the worst of a route's `circuits`, with the waiting calls of all.
fn summarise(route: &str, circuits: &[Arc<Circuit>]) -> RouteStatus {
    let statuses: Vec<_> = circuits
        .iter()
        .map(|circuit| circuit.with(|machine, now| machine.status(now)))
        .collect();
    let worst = statuses
        .iter()
        .max_by_key(|it| (it.health, it.state, it.is_silent, it.time_open));
    let mut status = RouteStatus {
        route: route.to_owned(),
        waiting: statuses.iter().map(|it| it.waiting).sum(),
        longest_wait: statuses.iter().filter_map(|it| it.longest_wait).max(),
        ..worst.cloned().unwrap_or_default()
    };
    let works =
        |circuit: &Arc<Circuit>| circuit.with(|machine, now| machine.works_for_someone(now));
    if status.state == State::Open && circuits.iter().any(works) {
        status.health = Health::Degraded;
        status.state = State::HalfOpen;
    }
    status
}

impl Default for Circuits {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Circuits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.statuses()).finish()
    }
}

/// The changes to a set of [`Circuits`]. A reader that falls 256 behind misses the oldest.
#[derive(Debug)]
pub struct Changes(broadcast::Receiver<Change>);

impl Changes {
    /// The next change; `None` once the circuits are gone.
    pub async fn next(&mut self) -> Option<Change> {
        loop {
            match self.0.recv().await {
                Ok(change) => return Some(change),
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return None,
            }
        }
    }
}
