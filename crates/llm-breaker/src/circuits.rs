use std::{collections::BTreeMap, fmt, sync::Arc};

use parking_lot::RwLock;
use quick_cache::sync::Cache;
use tokio::sync::broadcast::{self, error::RecvError};

use crate::{Change, CircuitId, Event, Health, RouteStatus, circuit::Circuit};

/// Requests choose their host, model and credential, so the circuits for those are capped.
const MAX_PARTITIONS: usize = 10_000;
const CHANGES_KEPT: usize = 256;

/// The circuits behind one or more [`BreakerLayer`](crate::BreakerLayer)s: read them, watch them, steer them.
///
/// Clones share the circuits. Routes are told apart by name.
#[derive(Clone)]
pub struct Circuits(Arc<Shared>);

struct Shared {
    routes: RwLock<BTreeMap<Arc<str>, Arc<Circuit>>>,
    partitions: Cache<CircuitId, Arc<Circuit>>,
    changes: broadcast::Sender<Change>,
}

impl Circuits {
    /// No circuits yet; each is made by its first call.
    pub fn new() -> Self {
        let (partitions, changes) = (
            Cache::new(MAX_PARTITIONS),
            broadcast::Sender::new(CHANGES_KEPT),
        );
        Self(Arc::new(Shared {
            routes: RwLock::default(),
            partitions,
            changes,
        }))
    }

    /// How `route` is doing. One that has had no call is healthy.
    pub fn health(&self, route: &str) -> Health {
        self.status(route).health
    }

    /// The state of `route`.
    pub fn status(&self, route: &str) -> RouteStatus {
        let statuses = self
            .of_route(route)
            .into_iter()
            .map(|circuit| circuit.status());
        let worst = statuses.max_by_key(|status| (status.health, status.state, status.time_open));
        worst.unwrap_or_else(|| RouteStatus {
            route: route.into(),
            ..RouteStatus::default()
        })
    }

    /// The state of every route that has had a call, by name.
    pub fn statuses(&self) -> Vec<RouteStatus> {
        let routes: Vec<_> = self.0.routes.read().keys().cloned().collect();
        routes.iter().map(|route| self.status(route)).collect()
    }

    /// Every change from now on.
    pub fn watch(&self) -> Changes {
        Changes(self.0.changes.subscribe())
    }

    /// Refuses every call to `route`, probes too, until [`reset`](Self::reset).
    pub fn force_open(&self, route: &str) {
        self.route(route).apply(Event::ForcedOpen, true);
    }

    /// Closes the circuits of `route` and forgets its failures and pauses.
    pub fn reset(&self, route: &str) {
        self.of_route(route)
            .iter()
            .for_each(|circuit| circuit.apply(Event::Reset, true));
    }

    /// Takes over an event from another instance. It is not announced as an event again.
    pub fn apply(&self, circuit: &CircuitId, event: Event) {
        let route = self.route(&circuit.route);
        circuit
            .partition
            .map_or(route.clone(), |partition| self.partition(&route, partition))
            .apply(event, false);
    }

    fn of_route(&self, route: &str) -> Vec<Arc<Circuit>> {
        let partitions = self
            .0
            .partitions
            .iter()
            .filter(|(id, _)| *id.route == *route);
        let own = self.0.routes.read().get(route).cloned();
        partitions.map(|(_, circuit)| circuit).chain(own).collect()
    }

    pub(crate) fn route(&self, name: &str) -> Arc<Circuit> {
        let known = self.0.routes.read().get(name).cloned();
        known.unwrap_or_else(|| {
            let id = CircuitId {
                route: name.into(),
                partition: None,
            };
            self.0
                .routes
                .write()
                .entry(id.route.clone())
                .or_insert_with(|| self.make(id))
                .clone()
        })
    }

    pub(crate) fn partition(&self, route: &Circuit, partition: [u8; 16]) -> Arc<Circuit> {
        let id = CircuitId {
            route: route.id.route.clone(),
            partition: Some(partition),
        };
        let Ok(circuit) = self.0.partitions.get_or_insert_with(&id, || {
            Ok::<_, std::convert::Infallible>(self.make(id.clone()))
        });
        circuit
    }

    fn make(&self, id: CircuitId) -> Arc<Circuit> {
        Arc::new(Circuit::new(id, self.0.changes.clone()))
    }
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
