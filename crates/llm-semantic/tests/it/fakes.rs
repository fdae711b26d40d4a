//! Scripted models, and a cache around a provider that numbers its answers.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use llm_http::{Body, HttpService, ResponseExt};
use llm_mock::{Mock, Reply};
use llm_semantic::{Embedder, Language, ModelFuture, SemanticLayer, Verdict, Verifier};
use parking_lot::Mutex;
use tower::Layer;

pub(crate) const TTL: Duration = Duration::from_secs(600);
pub(crate) const QUESTION: &str = "How do I reset my password?";
pub(crate) const REWORDED: &str = "What are the steps to reset my password?";

/// A model that finds everything alike, unless told otherwise.
#[derive(Default)]
pub(crate) struct Model {
    pub(crate) behaviour: Mutex<Behaviour>,
    calls: AtomicUsize,
}

#[derive(Clone, Copy, Default)]
pub(crate) enum Behaviour {
    #[default]
    Agrees,
    Disagrees,
    Fails,
    Takes(Duration),
}

impl Model {
    pub(crate) fn calls(&self) -> usize {
        self.calls.load(Relaxed)
    }

    pub(crate) fn set(&self, behaviour: Behaviour) {
        *self.behaviour.lock() = behaviour;
    }

    fn act(&self) -> ModelFuture<'_, bool> {
        self.calls.fetch_add(1, Relaxed);
        let behaviour = *self.behaviour.lock();
        Box::pin(async move {
            match behaviour {
                Behaviour::Agrees => {}
                Behaviour::Disagrees => return Ok(false),
                Behaviour::Fails => return Err("broken".into()),
                Behaviour::Takes(time) => tokio::time::sleep(time).await,
            }
            Ok(true)
        })
    }
}

impl Embedder for Model {
    fn embed_answer<'a>(&'a self, _: &'a str, _: Language) -> ModelFuture<'a, Vec<f32>> {
        Box::pin(async { Ok(vec![1.0, 0.0]) })
    }

    fn embed<'a>(&'a self, _: &'a str, _: Language) -> ModelFuture<'a, Vec<f32>> {
        Box::pin(async {
            Ok(if self.act().await? {
                vec![1.0, 0.0]
            } else {
                vec![0.0, 1.0]
            })
        })
    }
}

impl Verifier for Model {
    fn covers(&self, language: Language) -> bool {
        Language::KNOWN.contains(&language)
    }

    fn same_question<'a>(&'a self, _: &'a str, _: &'a str) -> ModelFuture<'a, Verdict> {
        Box::pin(async {
            Ok(if self.act().await? {
                Verdict::Same
            } else {
                Verdict::Different
            })
        })
    }

    fn same_answer<'a>(&'a self, _: &'a str, _: &'a str, _: &'a str) -> ModelFuture<'a, bool> {
        self.act()
    }
}

pub(crate) struct Rig {
    pub(crate) embedder: Arc<Model>,
    pub(crate) verifier: Arc<Model>,
    pub(crate) provider: Mock,
    pub(crate) cache: SemanticLayer,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with(|cache| cache)
    }

    pub(crate) fn with(configure: impl FnOnce(SemanticLayer) -> SemanticLayer) -> Self {
        let (embedder, verifier) = (Arc::<Model>::default(), Arc::<Model>::default());
        let mut calls = 0;
        let provider = Mock::from_fn(move |_| {
            calls += 1;
            Reply::text(&format!("answer {calls}"))
        });
        let cache = configure(SemanticLayer::new(TTL, embedder.clone(), verifier.clone()));
        Self {
            embedder,
            verifier,
            provider,
            cache,
        }
    }

    pub(crate) async fn send(&self, request: http::Request<Body>) -> http::Response<Body> {
        self.cache
            .layer(self.provider.clone())
            .dispatch(request)
            .await
            .unwrap()
    }

    /// The text of the answer.
    pub(crate) async fn ask(&self, request: http::Request<Body>) -> String {
        let response = self.send(request).await.error_for_failure().unwrap();
        response
            .into_body()
            .into_answer()
            .await
            .unwrap()
            .text()
            .into_owned()
    }
}

pub(crate) fn with_header(
    mut request: http::Request<Body>,
    name: &'static str,
    value: &str,
) -> http::Request<Body> {
    request.headers_mut().insert(name, value.parse().unwrap());
    request
}

pub(crate) fn with_scope(
    mut request: http::Request<Body>,
    scope: llm_core::Scope,
) -> http::Request<Body> {
    request.extensions_mut().insert(scope);
    request
}
