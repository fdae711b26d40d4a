//! Models that run in this process, on the CPU.
//!
//! Loading reads, and the first time downloads, hundreds of megabytes, and blocks while it does: load at
//! start-up or in `spawn_blocking`. A model then runs on a thread of its own, which its clones share.

mod embedder;
mod encoder;
mod source;
mod verifier;
mod worker;

pub use self::{
    embedder::LocalEmbedder,
    source::{LoadError, Source},
    verifier::LocalVerifier,
};
