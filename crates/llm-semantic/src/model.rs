//! The two models that the cache relies on.

use std::{error::Error, pin::Pin, sync::Arc};

use crate::Language;

/// Why a model gave no result. To the cache, any such error is a miss.
pub type ModelError = Box<dyn Error + Send + Sync>;

/// A model's result, to come. Dropping it should stop the work.
pub type ModelFuture<'a, T> = Pin<Box<dyn Future<Output = Result<T, ModelError>> + Send + 'a>>;

/// Turns a question into a vector, by which similar questions are found.
pub trait Embedder: Send + Sync + 'static {
    /// The vector of `question`. Only its direction counts; every vector must have the same dimensions.
    fn embed<'a>(&'a self, question: &'a str) -> ModelFuture<'a, Vec<f32>>;
}

/// Decides whether a stored answer may be served. When in doubt, it says no.
pub trait Verifier: Send + Sync + 'static {
    /// Whether it can judge questions in `language`. The others bypass the cache.
    fn covers(&self, language: Language) -> bool;

    /// Whether one answer serves both questions.
    fn same_question<'a>(&'a self, stored: &'a str, asked: &'a str) -> ModelFuture<'a, bool>;

    /// For audits: whether the `stored` answer says what a `fresh` answer to `question` says.
    fn same_answer<'a>(
        &'a self,
        question: &'a str,
        stored: &'a str,
        fresh: &'a str,
    ) -> ModelFuture<'a, bool>;
}

impl<E: Embedder + ?Sized> Embedder for Arc<E> {
    fn embed<'a>(&'a self, question: &'a str) -> ModelFuture<'a, Vec<f32>> {
        (**self).embed(question)
    }
}

impl<V: Verifier + ?Sized> Verifier for Arc<V> {
    fn covers(&self, language: Language) -> bool {
        (**self).covers(language)
    }

    fn same_question<'a>(&'a self, stored: &'a str, asked: &'a str) -> ModelFuture<'a, bool> {
        (**self).same_question(stored, asked)
    }

    fn same_answer<'a>(
        &'a self,
        question: &'a str,
        stored: &'a str,
        fresh: &'a str,
    ) -> ModelFuture<'a, bool> {
        (**self).same_answer(question, stored, fresh)
    }
}
