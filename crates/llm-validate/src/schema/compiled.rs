use std::sync::Arc;

use llm_core::{Failure, Kind};
use quick_cache::{OptionsBuilder, Weighter, sync::Cache};

use super::{Schema, off_thread, refuse_huge};

const CAPACITY_BYTES: u64 = 64 << 20;

/// A refusal is kept too, so that sending a bad schema again costs nothing.
type Compiled = Result<Arc<Schema>, Arc<str>>;

/// The schemas that requests have brought, by their text.
pub(crate) struct Schemas(Cache<Vec<u8>, Compiled, Weight>);

#[derive(Clone)]
struct Weight;

impl Weighter<Vec<u8>, Compiled> for Weight {
    fn weight(&self, text: &Vec<u8>, compiled: &Compiled) -> u64 {
        (2048 + text.len() + compiled.as_ref().map_or(0, |schema| schema.weight)) as u64
    }
}

impl Schemas {
    pub(crate) fn new() -> Self {
        // One shard, so that the largest schema fits.
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(1024)
            .weight_capacity(CAPACITY_BYTES)
            .build();
        let options = options.expect("both capacities are set");
        Self(Cache::with_options(
            options,
            Weight,
            <_>::default(),
            <_>::default(),
        ))
    }

    /// The schema that `text` spells, or the 400 for one that cannot be checked.
    pub(crate) async fn get(&self, text: &[u8]) -> Result<Arc<Schema>, Failure> {
        refuse_huge(text).map_err(|cause| refusal(&cause))?;
        let compile = async {
            let text = text.to_vec();
            off_thread(move || Schema::compile(&text).map(Arc::new).map_err(Arc::from)).await
        };
        let compiled = match self.0.get(text) {
            Some(compiled) => compiled,
            None => Box::pin(self.0.get_or_insert_async(text, compile)).await?,
        };
        compiled.map_err(|cause| refusal(&cause))
    }
}

fn refusal(cause: &str) -> Failure {
    const SUMMARY: &str = "a JSON Schema in the request cannot be checked";
    Failure::new(Kind::InvalidRequest, SUMMARY).with_message(format!("{SUMMARY}: {cause}"))
}
