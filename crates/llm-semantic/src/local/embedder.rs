use tokenizers::Tokenizer;

use super::{
    LoadError, Source,
    encoder::{Config, Encoder},
    worker::Worker,
};
use crate::{Embedder, ModelError, ModelFuture};

/// Embeds with a sentence-transformers model of the BERT kind, by the mean of its tokens.
#[derive(Clone, Debug)]
pub struct LocalEmbedder(Worker<Model>);

impl LocalEmbedder {
    /// The default: 470 MB, Apache-2.0, for about fifty languages.
    pub const DEFAULT_MODEL: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";

    /// Loads [`DEFAULT_MODEL`](Self::DEFAULT_MODEL) from the hub.
    pub fn new() -> Result<Self, LoadError> {
        Self::load(&Source::Hub(Self::DEFAULT_MODEL.to_owned()))
    }

    /// Loads another model, or the default one from a folder.
    pub fn load(source: &Source) -> Result<Self, LoadError> {
        source.load(|source| {
            let config: Config = source.config()?;
            config.expect_type("bert")?;
            let model = Model {
                tokenizer: source.tokenizer()?,
                encoder: Encoder::bert(&config, &source.weights()?)?,
            };
            Ok(Self(Worker::spawn("llm-embedder", model)?))
        })
    }
}

impl Embedder for LocalEmbedder {
    fn embed<'a>(&'a self, question: &'a str) -> ModelFuture<'a, Vec<f32>> {
        let question = question.to_owned();
        Box::pin(self.0.run(move |model| model.embed(&question)))
    }
}

struct Model {
    tokenizer: Tokenizer,
    encoder: Encoder,
}

impl Model {
    fn embed(&self, question: &str) -> Result<Vec<f32>, ModelError> {
        let tokens = self.tokenizer.encode(question, true)?;
        // The start is enough to find candidates; the verifier reads the whole.
        let start = &tokens.get_ids()[..tokens.len().min(Encoder::MAX_TOKENS)];
        Ok(self
            .encoder
            .encode(vec![start])?
            .mean(1)?
            .get(0)?
            .to_vec1()?)
    }
}
