use std::{collections::HashMap, mem, sync::Arc};

use crate::{circuit::Circuit, status::CircuitId};

/// Requests choose their host, model and credential, so the circuits for those are capped.
const CAPACITY: usize = 10_000;

/// The most recently used circuits behind routes. When the newer half is full, the older half is forgotten.
#[derive(Default)]
pub(crate) struct Partitions {
    newer: HashMap<CircuitId, Arc<Circuit>>,
    older: HashMap<CircuitId, Arc<Circuit>>,
}

impl Partitions {
    pub(crate) fn get_or_insert(
        &mut self,
        id: &CircuitId,
        make: impl FnOnce() -> Arc<Circuit>,
    ) -> Arc<Circuit> {
        if let Some(circuit) = self.newer.get(id) {
            return circuit.clone();
        }
        let circuit = self.older.remove(id).unwrap_or_else(make);
        if self.newer.len() == CAPACITY / 2 {
            self.older = mem::take(&mut self.newer);
        }
        self.newer.insert(id.clone(), circuit.clone());
        circuit
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Circuit>> {
        self.newer.values().chain(self.older.values())
    }
}
