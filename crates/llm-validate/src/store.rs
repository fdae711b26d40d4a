use std::{fmt, sync::Arc};

use quick_cache::{OptionsBuilder, Weighter, sync::Cache};

use crate::{
    schema::{Author, Meter, Schema, Uncheckable},
    workers::Workers,
};

const CAPACITY_BYTES: u64 = 64 << 20;

/// The schemas that requests have brought, in about 64 MiB, and the threads for costly checks.
///
/// Clones are the same store. Give one to several layers, and a tenant gets one share of the threads
/// over all of them.
#[derive(Clone)]
pub struct SchemaStore(Arc<Inner>);

struct Inner {
    /// By the hash of their text. An unsupported schema is kept too, so that a repeat costs nothing.
    compiled: Cache<blake3::Hash, Compiled, Weight>,
    workers: Workers,
}

type Compiled = Result<Arc<Schema>, Uncheckable>;

impl SchemaStore {
    /// An empty store.
    pub fn new() -> Self {
        // With one shard, the largest schema fits.
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(1024)
            .weight_capacity(CAPACITY_BYTES)
            .build()
            .expect("both capacities are set");
        let compiled = Cache::with_options(options, Weight, <_>::default(), <_>::default());
        Self(Arc::new(Inner {
            compiled,
            workers: Workers::new(),
        }))
    }

    pub(crate) fn workers(&self) -> &Workers {
        &self.0.workers
    }

    /// The compiled form of a schema from a request.
    pub(crate) fn compile(&self, text: &[u8], meter: &mut Meter) -> Compiled {
        meter.charge(text.len() / 16)?;
        let key = blake3::hash(text);
        if let Some(known) = self.0.compiled.get(&key) {
            return known;
        }
        let compiled = Schema::compile(text, Author::Caller, meter).map(Arc::new);
        // Another try may have a larger allowance.
        if !matches!(compiled, Err(Uncheckable::TooCostly)) {
            self.0.compiled.insert(key, compiled.clone());
        }
        compiled
    }
}

impl Default for SchemaStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for SchemaStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SchemaStore")
            .field("schemas", &self.0.compiled.len())
            .finish_non_exhaustive()
    }
}

#[derive(Clone)]
struct Weight;

impl Weighter<blake3::Hash, Compiled> for Weight {
    fn weight(&self, _: &blake3::Hash, compiled: &Compiled) -> u64 {
        (2048 + compiled.as_ref().map_or(0, |schema| schema.weight())) as u64
    }
}
