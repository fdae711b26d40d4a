//! Each client's share of what the gateway has only so much of: memory, connections and CPU.
//!
//! A client may hold no more memory, and no more connections, than it leaves free. So one client gets at most half,
//! and the others always find room. A sole client may use everything.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use llm_stack::{Failure, Kind, MemoryBudget};

use crate::{Config, upload::Decompressor};

/// What is in use, by all clients or by one. Clones count together, so a reload forgets nothing that is held.
#[derive(Clone, Default)]
pub(crate) struct Share {
    pub(crate) requests: MemoryBudget,
    pub(crate) answers: MemoryBudget,
    pub(crate) decompressor: Decompressor,
    all_in_progress: Arc<AtomicUsize>,
    /// `None` for the share that is everything.
    own_in_progress: Option<Arc<AtomicUsize>>,
    max_connections: usize,
}

/// One request in progress, which occupies a connection until this is dropped.
pub(crate) struct RequestPermit {
    all: Arc<AtomicUsize>,
    own: Option<Arc<AtomicUsize>>,
}

impl Share {
    /// The same share, under the limits of `config`.
    pub(crate) fn with_limits(&self, config: &Config) -> Self {
        Self {
            requests: self.requests.with_limit(config.max_buffered_bytes()),
            answers: self.answers.with_limit(config.max_buffered_answer_bytes()),
            max_connections: config.max_connections,
            ..self.clone()
        }
    }

    /// A new client's part of this share.
    pub(crate) fn for_client(&self) -> Self {
        Self {
            requests: self.requests.for_tenant(),
            answers: self.answers.for_tenant(),
            decompressor: Decompressor::default(),
            own_in_progress: Some(Arc::default()),
            ..self.clone()
        }
    }

    pub(crate) fn admit(&self) -> Result<RequestPermit, Failure> {
        let permit = RequestPermit {
            all: self.all_in_progress.clone(),
            own: self.own_in_progress.clone(),
        };
        let all = permit.all.fetch_add(1, Relaxed) + 1;
        let Some(own) = &permit.own else {
            return Ok(permit);
        };
        let own = own.fetch_add(1, Relaxed) + 1;
        let free = self.max_connections.saturating_sub(all);
        if own <= free.max(1) {
            return Ok(permit);
        }
        let cause = "this client's requests take up its whole share of the gateway's connections";
        Err(Failure::new(Kind::RateLimited, cause).with_wait(Duration::from_secs(1)))
    }
}

impl Drop for RequestPermit {
    fn drop(&mut self) {
        self.all.fetch_sub(1, Relaxed);
        if let Some(own) = &self.own {
            own.fetch_sub(1, Relaxed);
        }
    }
}
