use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use super::Fingerprint;

const DEFAULT_POLICY: &str = "default";

/// The policy that a cache serves. Entries of different namespaces never meet, even in one store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Namespace {
    pub(super) policy: Arc<str>,
    digest: Fingerprint,
    is_private: bool,
}

impl Namespace {
    /// The policy called `policy`. `settings` spells out whatever else shapes its answers, such as
    /// its routes.
    pub fn new(policy: &str, settings: impl AsRef<[u8]>) -> Self {
        Self {
            policy: policy.into(),
            digest: Fingerprint::of_parts([policy.as_bytes(), settings.as_ref()]),
            is_private: false,
        }
    }

    /// The policy's name.
    pub fn policy(&self) -> &str {
        &self.policy
    }

    /// This namespace for a cache in a stack of this `name`, whose `routes` are spelt out.
    ///
    /// A namespace that the cache was given keeps its policy, and is narrowed. Where neither has a
    /// name, nothing tells two stacks over different backends apart, so each gets a random one.
    #[doc(hidden)]
    pub fn in_stack(&self, name: Option<&str>, routes: &[u8]) -> Self {
        let stack = Self::new(name.unwrap_or(DEFAULT_POLICY), routes);
        if *self != Self::default() {
            return Self {
                digest: Fingerprint::of_parts([self.digest.as_bytes(), stack.digest.as_bytes()]),
                ..self.clone()
            };
        }
        if name.is_some() {
            return stack;
        }
        let random = [0, 1].map(|part| RandomState::new().hash_one(part).to_le_bytes());
        Self {
            digest: Fingerprint::of_parts(random),
            is_private: true,
            ..stack
        }
    }

    pub(super) fn digest(&self) -> Fingerprint {
        self.digest
    }

    /// Whether no other stack, in this process or another, can have it.
    pub(crate) fn is_private(&self) -> bool {
        self.is_private
    }
}

impl Default for Namespace {
    fn default() -> Self {
        Self::new(DEFAULT_POLICY, "")
    }
}
