use std::sync::Arc;

use tokenizers::Tokenizer;

use super::{
    LoadError, Source,
    encoder::{Config, Encoder},
    worker::Worker,
};
use crate::{
    model::{Embedder, ModelError, ModelFuture},
    text::Language,
};

/// Embeds with sentence-transformers models of the BERT kind, by the mean of their tokens.
#[derive(Clone, Debug)]
pub struct LocalEmbedder {
    name: String,
    english: Workers,
    other_languages: Workers,
}

impl LocalEmbedder {
    /// The default for English: 130 MB, Apache-2.0. It tells English questions apart better than the multilingual
    /// model does.
    pub const DEFAULT_ENGLISH_MODEL: &str = "sentence-transformers/all-MiniLM-L12-v2";

    /// The default for other languages: 470 MB, Apache-2.0, for about fifty of them.
    pub const DEFAULT_MODEL: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";

    /// Loads both default models from the hub.
    pub fn new() -> Result<Self, LoadError> {
        let multilingual = Self::load(&Source::Hub(Self::DEFAULT_MODEL.to_owned()))?;
        multilingual.with_english(&Source::Hub(Self::DEFAULT_ENGLISH_MODEL.to_owned()))
    }

    /// Loads one model for all languages.
    pub fn load(source: &Source) -> Result<Self, LoadError> {
        let workers = source.load(Workers::load)?;
        Ok(Self {
            name: source.to_string(),
            english: workers.clone(),
            other_languages: workers,
        })
    }

    /// Loads another model for English.
    pub fn with_english(self, source: &Source) -> Result<Self, LoadError> {
        Ok(Self {
            name: format!("{}, and for English {source}", self.name),
            english: source.load(Workers::load)?,
            ..self
        })
    }

    fn workers(&self, language: Language) -> &Workers {
        match language {
            Language::English => &self.english,
            _ => &self.other_languages,
        }
    }
}

impl Embedder for LocalEmbedder {
    fn name(&self) -> &str {
        &self.name
    }

    fn embed<'a>(&'a self, question: &'a str, language: Language) -> ModelFuture<'a, Vec<f32>> {
        embed_on(&self.workers(language).questions, question)
    }

    fn embed_answer<'a>(
        &'a self,
        answer: &'a str,
        language: Language,
    ) -> ModelFuture<'a, Vec<f32>> {
        embed_on(&self.workers(language).answers, answer)
    }
}

fn embed_on<'a>(worker: &'a Worker<Arc<Model>>, text: &str) -> ModelFuture<'a, Vec<f32>> {
    let text = text.to_owned();
    Box::pin(worker.run(move |model| model.embed(&text)))
}

/// Two threads on one model, so that a question never waits behind a long answer.
#[derive(Clone, Debug)]
struct Workers {
    questions: Worker<Arc<Model>>,
    answers: Worker<Arc<Model>>,
}

impl Workers {
    fn load(source: &Source) -> Result<Self, ModelError> {
        let config: Config = source.config()?;
        config.expect_type("bert")?;
        let model = Arc::new(Model {
            tokenizer: source.tokenizer()?,
            encoder: Encoder::bert(&config, &source.weights()?)?,
        });
        Ok(Self {
            questions: Worker::spawn("llm-embedder", model.clone())?,
            answers: Worker::spawn("llm-embedder", model)?,
        })
    }
}

struct Model {
    tokenizer: Tokenizer,
    encoder: Encoder,
}

impl Model {
    fn embed(&self, text: &str) -> Result<Vec<f32>, ModelError> {
        let tokens = self.tokenizer.encode(text, true)?;
        // The opening is enough to find candidates. The verifier reads the whole question.
        let opening = &tokens.get_ids()[..tokens.len().min(Encoder::MAX_TOKENS)];
        let hidden = self.encoder.encode(vec![opening])?;
        Ok(hidden.mean(1)?.get(0)?.to_vec1()?)
    }
}
