use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, broadcast},
    time::Instant,
};

use crate::{
    Change, CircuitId, Event, Health, RouteStatus,
    machine::{Machine, Ticket},
};

const NOT_SPOTLESS: u64 = u64::MAX;

/// A [`Machine`] shared between threads. While its route is healthy, calls only read it.
#[derive(Debug)]
pub(crate) struct Circuit {
    pub(crate) id: CircuitId,
    /// The machine's epoch while it is spotless.
    spotless_epoch: AtomicU64,
    machine: Mutex<(Machine, Health)>,
    /// Wakes those who wait for a probe to end.
    pub(crate) moved: Notify,
    changes: broadcast::Sender<Change>,
}

impl Circuit {
    pub(crate) fn new(id: CircuitId, changes: broadcast::Sender<Change>) -> Self {
        Self {
            id,
            spotless_epoch: NOT_SPOTLESS.into(),
            machine: Mutex::default(),
            moved: Notify::new(),
            changes,
        }
    }

    /// A ticket that costs no lock, if the route is spotless.
    pub(crate) fn free_ticket(&self) -> Option<Ticket> {
        let epoch = self.spotless_epoch.load(Relaxed);
        (epoch != NOT_SPOTLESS).then_some(Ticket {
            epoch,
            is_pending: false,
            is_probe: false,
        })
    }

    /// Changes the machine and announces what `edit` says happened.
    pub(crate) fn update<T>(
        &self,
        edit: impl FnOnce(&mut Machine, Instant) -> (T, Option<Event>),
    ) -> T {
        let (machine, announced) = &mut *self.machine.lock();
        let now = Instant::now();
        let (output, event) = edit(machine, now);
        self.spotless_epoch.store(
            if machine.is_spotless() {
                machine.epoch()
            } else {
                NOT_SPOTLESS
            },
            Relaxed,
        );
        let health = machine.status(now).health;
        if std::mem::replace(announced, health) != health || event.is_some() {
            // It fails only if nobody is watching.
            let _ = self.changes.send(Change {
                circuit: self.id.clone(),
                health,
                event,
            });
        }
        output
    }

    pub(crate) fn apply(&self, event: Event, announce: bool) {
        self.update(|machine, now| (machine.apply(event, now), announce.then_some(event)));
        self.moved.notify_waiters();
    }

    pub(crate) fn is_forced(&self) -> bool {
        self.machine.lock().0.is_forced()
    }

    pub(crate) fn status(&self) -> RouteStatus {
        RouteStatus {
            route: self.id.route.to_string(),
            ..self.machine.lock().0.status(Instant::now())
        }
    }
}
