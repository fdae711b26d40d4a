use std::collections::HashMap;

use candle_core::IndexOp;
use candle_nn::{Linear, linear, ops::softmax_last_dim};
use serde::Deserialize;
use tokenizers::{Encoding, Tokenizer, TruncationDirection};

use super::{
    LoadError, Source,
    encoder::{Config, Encoder},
    worker::Worker,
};
use crate::{
    model::{ModelError, ModelFuture, Verdict, Verifier},
    text::Language,
};

/// Half of the encoder's room, less the three tokens that frame a pair.
const MAX_TOKENS_EACH: usize = (Encoder::MAX_TOKENS - 3) / 2;
/// The probability of entailment, both ways, for [`Verdict::Likely`].
const LIKELY_ENTAILMENT: f32 = 0.6;
/// The probability of contradiction, either way, for [`Verdict::Different`].
const CONTRADICTION: f32 = 0.1;

/// Verifies with an entailment model of the DeBERTa-v3 kind: each question must follow from the other.
#[derive(Clone, Debug)]
pub struct LocalVerifier {
    worker: Worker<Model>,
    languages: Vec<Language>,
    min_entailment: f32,
}

impl LocalVerifier {
    /// The default: 560 MB, MIT, trained on 27 languages.
    pub const DEFAULT_MODEL: &str = "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7";

    /// Loads [`DEFAULT_MODEL`](Self::DEFAULT_MODEL) from the hub, for [`Language::KNOWN`].
    pub fn new() -> Result<Self, LoadError> {
        Self::load(
            &Source::Hub(Self::DEFAULT_MODEL.to_owned()),
            Language::KNOWN,
        )
    }

    /// Loads another model, or the default one from a folder, to be trusted with `languages`.
    pub fn load(source: &Source, languages: &[Language]) -> Result<Self, LoadError> {
        let worker =
            source.load(|source| Ok(Worker::spawn("llm-verifier", Model::load(source)?)?))?;
        Ok(Self {
            worker,
            languages: languages.to_vec(),
            min_entailment: 0.8,
        })
    }

    /// The probability that entailment must reach in both directions for [`Verdict::Same`]. The default, 0.8,
    /// suits the default model.
    #[must_use]
    pub fn min_entailment(mut self, probability: f32) -> Self {
        self.min_entailment = probability;
        self
    }
}

impl Verifier for LocalVerifier {
    fn covers(&self, language: Language) -> bool {
        self.languages.contains(&language)
    }

    fn same_question<'a>(&'a self, stored: &'a str, asked: &'a str) -> ModelFuture<'a, Verdict> {
        let stored = stored.to_owned();
        let asked = asked.to_owned();
        let min_entailment = self.min_entailment;
        Box::pin(self.worker.run(move |model| {
            let stored = model.tokenize(&stored)?;
            let asked = model.tokenize(&asked)?;
            if !model.can_read(&stored) || !model.can_read(&asked) {
                return Ok(Verdict::Different);
            }
            Ok(verdict(&model.judge(stored, asked)?, min_entailment))
        }))
    }

    /// Compares the openings: one must follow from the other, and neither contradict the other.
    fn same_answer<'a>(
        &'a self,
        _: &'a str,
        stored: &'a str,
        fresh: &'a str,
    ) -> ModelFuture<'a, bool> {
        let opening = |answer: &str| answer[..answer.floor_char_boundary(1024)].to_owned();
        let stored = opening(stored);
        let fresh = opening(fresh);
        Box::pin(self.worker.run(move |model| {
            let mut stored = model.tokenize(&stored)?;
            let mut fresh = model.tokenize(&fresh)?;
            for answer in [&mut stored, &mut fresh] {
                answer.truncate(MAX_TOKENS_EACH, 0, TruncationDirection::Right);
                answer.take_overflowing();
            }
            let ways = model.judge(stored, fresh)?;
            Ok(ways.iter().any(|way| way.entailment > 0.5)
                && ways.iter().all(|way| way.contradiction < 0.5))
        }))
    }
}

fn verdict(both_ways: &[Judgement], min_entailment: f32) -> Verdict {
    let entails = |least| both_ways.iter().all(|way| way.entailment >= least);
    if entails(min_entailment) {
        Verdict::Same
    } else if entails(LIKELY_ENTAILMENT) {
        Verdict::Likely
    } else if both_ways
        .iter()
        .all(|way| way.contradiction < CONTRADICTION)
    {
        Verdict::Compatible
    } else {
        Verdict::Different
    }
}

struct Model {
    tokenizer: Tokenizer,
    unknown_token: Option<u32>,
    encoder: Encoder,
    pooler: Linear,
    classifier: Linear,
    entailment_label: usize,
    contradiction_label: usize,
}

#[derive(Deserialize)]
struct ClassifierConfig {
    #[serde(flatten)]
    encoder: Config,
    #[serde(default)]
    label2id: HashMap<String, usize>,
}

/// The probabilities that the second text follows from the first, and that it is ruled out.
struct Judgement {
    entailment: f32,
    contradiction: f32,
}

impl Model {
    fn load(source: &Source) -> Result<Self, ModelError> {
        let ClassifierConfig {
            encoder: config,
            label2id: labels,
        } = source.config()?;
        config.expect_type("deberta-v2")?;
        let label = |name: &str| {
            let found = labels
                .iter()
                .find(|&(label, &id)| label.eq_ignore_ascii_case(name) && id < labels.len());
            found
                .map(|(_, &id)| id)
                .ok_or_else(|| format!("it has no label `{name}`"))
        };
        let entailment_label = label("entailment")?;
        let contradiction_label = label("contradiction")?;
        let tokenizer = source.tokenizer()?;
        let weights = source.weights()?;
        Ok(Self {
            unknown_token: tokenizer.token_to_id("[UNK]"),
            tokenizer,
            encoder: Encoder::deberta(&config, &weights.pp("deberta"))?,
            pooler: linear(
                config.hidden_size,
                config.hidden_size,
                weights.pp("pooler.dense"),
            )?,
            classifier: linear(config.hidden_size, labels.len(), weights.pp("classifier"))?,
            entailment_label,
            contradiction_label,
        })
    }

    fn tokenize(&self, text: &str) -> Result<Encoding, ModelError> {
        self.tokenizer.encode(text, false)
    }

    /// Characters that the model does not know all look the same to it.
    fn can_read(&self, text: &Encoding) -> bool {
        text.len() <= MAX_TOKENS_EACH
            && self
                .unknown_token
                .is_none_or(|token| !text.get_ids().contains(&token))
    }

    /// Judges both directions in one pass.
    fn judge(&self, a: Encoding, b: Encoding) -> Result<Vec<Judgement>, ModelError> {
        let forth = self
            .tokenizer
            .post_process(a.clone(), Some(b.clone()), true)?;
        let back = self.tokenizer.post_process(b, Some(a), true)?;
        let first_tokens = self
            .encoder
            .encode(vec![forth.get_ids(), back.get_ids()])?
            .i((.., 0))?;
        let logits = first_tokens
            .contiguous()?
            .apply(&self.pooler)?
            .gelu_erf()?
            .apply(&self.classifier)?;
        let judgement = |probabilities: Vec<f32>| Judgement {
            entailment: probabilities[self.entailment_label],
            contradiction: probabilities[self.contradiction_label],
        };
        Ok(softmax_last_dim(&logits)?
            .to_vec2()?
            .into_iter()
            .map(judgement)
            .collect())
    }
}
