//! The two models that the cache relies on.

use std::{any::type_name, error::Error, pin::Pin, sync::Arc};

use crate::text::Language;

/// Why a model gave no result. The cache treats any such error as a miss.
pub type ModelError = Box<dyn Error + Send + Sync>;

/// The future of a model's result. Dropping it should stop the work.
pub type ModelFuture<'a, T> = Pin<Box<dyn Future<Output = Result<T, ModelError>> + Send + 'a>>;

/// Turns text into a vector, so that similar questions and similar answers can be found.
pub trait Embedder: Send + Sync + 'static {
    /// Names the model. Entries that were stored under another name are never used, because their vectors
    /// cannot be compared with this model's. The default is the name of the type.
    fn name(&self) -> &str {
        type_name::<Self>()
    }

    /// The vector of `question`. Only its direction counts, and it is compared only with the vectors of
    /// questions in the same `language`.
    fn embed<'a>(&'a self, question: &'a str, language: Language) -> ModelFuture<'a, Vec<f32>>;

    /// The vector of an answer to a question in `language`. No request waits for it, so a model may give it
    /// a lower priority.
    fn embed_answer<'a>(
        &'a self,
        answer: &'a str,
        language: Language,
    ) -> ModelFuture<'a, Vec<f32>> {
        self.embed(answer, language)
    }
}

/// How sure a [`Verifier`] is that one answer serves two questions, from least to most.
///
/// A verifier that only says yes or no gives [`Same`](Self::Same) or [`Different`](Self::Different).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// The questions need different answers. This is always a miss.
    Different,
    /// Nothing sets them against each other. This is enough when several similar questions got the same answer.
    Compatible,
    /// They probably mean the same. This is enough when they differ only in function words.
    Likely,
    /// They mean the same.
    Same,
}

/// Has the last word on whether a stored answer is served.
pub trait Verifier: Send + Sync + 'static {
    /// Whether it can judge questions in `language`. Questions in other languages bypass the cache.
    fn covers(&self, language: Language) -> bool;

    /// Whether one answer serves both questions.
    fn same_question<'a>(&'a self, stored: &'a str, asked: &'a str) -> ModelFuture<'a, Verdict>;

    /// For audits: whether the `stored` answer says what a `fresh` answer to `question` says.
    fn same_answer<'a>(
        &'a self,
        question: &'a str,
        stored: &'a str,
        fresh: &'a str,
    ) -> ModelFuture<'a, bool>;
}

impl<E: Embedder + ?Sized> Embedder for Arc<E> {
    fn name(&self) -> &str {
        (**self).name()
    }

    fn embed<'a>(&'a self, question: &'a str, language: Language) -> ModelFuture<'a, Vec<f32>> {
        (**self).embed(question, language)
    }

    fn embed_answer<'a>(
        &'a self,
        answer: &'a str,
        language: Language,
    ) -> ModelFuture<'a, Vec<f32>> {
        (**self).embed_answer(answer, language)
    }
}

impl<V: Verifier + ?Sized> Verifier for Arc<V> {
    fn covers(&self, language: Language) -> bool {
        (**self).covers(language)
    }

    fn same_question<'a>(&'a self, stored: &'a str, asked: &'a str) -> ModelFuture<'a, Verdict> {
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
