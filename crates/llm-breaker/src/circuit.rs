use std::sync::Mutex;

use llm_core::{CircuitView, lock};
use tokio::{
    sync::{Notify, broadcast},
    time::Instant,
};

use crate::{
    blame::Source,
    machine::Machine,
    status::{Change, CircuitId, Event, Health},
};

/// A [`Machine`] that is shared between threads, and announces its changes.
#[derive(Debug)]
pub(crate) struct Circuit {
    pub(crate) id: CircuitId,
    inner: Mutex<Inner>,
    /// Wakes the calls that wait for the circuit to let them through.
    pub(crate) moved: Notify,
    changes: broadcast::Sender<Change>,
}

#[derive(Debug, Default)]
struct Inner {
    machine: Machine,
    announced: Health,
}

impl Circuit {
    pub(crate) fn new(id: CircuitId, changes: broadcast::Sender<Change>) -> Self {
        Self {
            id,
            inner: Mutex::default(),
            moved: Notify::new(),
            changes,
        }
    }

    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut Machine, Instant) -> T) -> T {
        let machine = &mut lock(&self.inner).machine;
        work(machine, Instant::now())
    }

    /// Changes the machine on behalf of `source`. Announces and returns the change, if there is one to tell.
    pub(crate) fn update(
        &self,
        source: Option<Source>,
        edit: impl FnOnce(&mut Machine, Instant) -> Option<Event>,
    ) -> Option<Change> {
        let mut inner = lock(&self.inner);
        let now = Instant::now();
        let event = edit(&mut inner.machine, now);
        let health = inner.machine.health(now);
        let before = std::mem::replace(&mut inner.announced, health);
        if event.is_none() && health == before {
            return None;
        }
        let change = Change {
            circuit: self.id.clone(),
            health,
            event,
            source: source.filter(|_| event == Some(Event::Opened)),
        };
        // Sent under the lock, so that watchers see changes in order. It fails only if nobody is watching.
        self.changes.send(change.clone()).ok();
        drop(inner);
        trace(&change, before);
        Some(change)
    }

    /// Applies an event that no call caused. Only one that happened here is announced as an event.
    pub(crate) fn apply(&self, event: Event, source: Option<Source>, happened_here: bool) {
        self.update(source, |machine, now| {
            machine.apply(event, source, now);
            happened_here.then_some(event)
        });
        self.moved.notify_waiters();
    }
}

impl CircuitView for Circuit {
    fn paused_until(&self) -> Option<Instant> {
        self.with(|machine, now| machine.paused_until(now))
    }

    fn is_open(&self) -> bool {
        self.with(|machine, now| machine.is_down(now))
    }
}

fn trace(change: &Change, before: Health) {
    let route = &*change.circuit.route;
    match change.event {
        Some(Event::ForcedOpen) => tracing::warn!(route, "the circuit was forced open"),
        _ if change.health == Health::Unhealthy && before != Health::Unhealthy => {
            tracing::warn!(route, "the circuit opened");
        }
        Some(Event::Opened) => tracing::debug!(route, "the circuit stays open"),
        Some(Event::Paused(pause)) => tracing::debug!(route, ?pause, "the route is paused"),
        Some(Event::Closed | Event::Reset) => tracing::info!(route, "the circuit closed"),
        None => {}
    }
}
