use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use llm_core::{Call, ConfigError, Custom, Next, Outcome, Protocol, Step};

use crate::layer::BreakerLayer;

type KeyFn<Req> = dyn Fn(&Req) -> Vec<u8> + Send + Sync;

/// A [`BreakerLayer`] with a circuit for each key, made by [`key`](BreakerLayer::key).
pub struct KeyedBreakerLayer<P: Protocol> {
    breaker: BreakerLayer,
    key: Arc<KeyFn<P::Request>>,
}

llm_core::layer!(KeyedBreakerLayer<P>);

impl BreakerLayer {
    /// On your own types, gives each `key` a circuit of its own: a model, a host or a credential, say. Only a
    /// digest of the key is kept, for up to 10,000 recent keys.
    pub fn key<Req, Res, Err, K: Hash>(
        self,
        key: impl Fn(&Req) -> K + Send + Sync + 'static,
    ) -> KeyedBreakerLayer<Custom<Req, Res, Err>>
    where
        Req: Send + 'static,
        Res: Send + 'static,
        Err: Send + 'static,
    {
        let key = move |request: &Req| {
            let mut bytes = KeyBytes::default();
            key(request).hash(&mut bytes);
            bytes.0
        };
        KeyedBreakerLayer {
            breaker: self,
            key: Arc::new(key),
        }
    }
}

/// Collects what a key would have hashed.
#[derive(Default)]
struct KeyBytes(Vec<u8>);

impl Hasher for KeyBytes {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}

impl<P: Protocol> Clone for KeyedBreakerLayer<P> {
    fn clone(&self) -> Self {
        Self {
            breaker: self.breaker.clone(),
            key: self.key.clone(),
        }
    }
}

impl<P: Protocol> fmt::Debug for KeyedBreakerLayer<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.breaker.fmt(f)
    }
}

impl<P: Protocol> Step<P> for KeyedBreakerLayer<P> {
    fn run(&self, call: Call<P>, next: &impl Next<P>) -> impl Future<Output = Outcome<P>> + Send {
        let key = (self.key)(&call.request);
        self.breaker.run_in(Some(key), call, next)
    }

    fn check(&self) -> Result<(), ConfigError> {
        Step::<P>::check(&self.breaker)
    }
}
