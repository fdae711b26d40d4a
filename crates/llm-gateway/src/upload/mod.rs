//! Reads request bodies, within limits on their size, their pace and their total.

mod decompress;
mod paced;

use std::time::Duration;

use bytes::Bytes;
use llm_stack::{Body, Failure, MemoryBudget};

pub(crate) use self::decompress::{ContentCoding, Decompressor};
use self::paced::Paced;

/// A request body that has not been read yet.
pub(crate) struct Upload(Paced);

impl Upload {
    /// The sender may pause for `timeout`, and after as long must keep up a minimum pace.
    pub(crate) fn new(body: Body, timeout: Duration) -> Self {
        Self(Paced::new(body, timeout))
    }

    /// The whole body, which counts against `budget` for as long as any part of it is held.
    pub(crate) async fn read(self, limit: usize, budget: &MemoryBudget) -> Result<Bytes, Failure> {
        Body::new(self.0).read_request(limit, budget).await
    }
}
