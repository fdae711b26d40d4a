//! The transformer under both local models: BERT, and DeBERTa-v3, which adds relative positions to attention.
//!
//! candle-transformers has both, but its DeBERTa projects all 512 relative positions in every layer of every
//! call, which for two short questions is most of the arithmetic. Here they are projected once, on loading.

use candle_core::{D, Device, Module, Result, Tensor, bail};
use candle_nn::{Embedding, LayerNorm, Linear, VarBuilder, embedding, layer_norm, linear};
use serde::Deserialize;

/// The part of a model's `config.json` that shapes the encoder.
#[derive(Deserialize)]
pub(super) struct Config {
    model_type: String,
    pub(super) hidden_size: usize,
    vocab_size: usize,
    hidden_act: String,
    intermediate_size: usize,
    layer_norm_eps: f64,
    max_position_embeddings: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    type_vocab_size: usize,
    #[serde(default)]
    position_buckets: usize,
    #[serde(default)]
    share_att_key: bool,
    #[serde(default)]
    conv_kernel_size: usize,
}

impl Config {
    pub(super) fn expect_type(&self, expected: &str) -> std::result::Result<(), String> {
        let found = &self.model_type;
        if found == expected {
            Ok(())
        } else {
            Err(format!("its type is `{found}`, not `{expected}`"))
        }
    }
}

pub(super) struct Encoder {
    words: Embedding,
    /// What BERT adds to the word at each position.
    absolute_positions: Option<Tensor>,
    norm: LayerNorm,
    layers: Vec<Layer>,
}

impl Encoder {
    /// The longest input. Up to this distance DeBERTa's relative positions are exact rather than bucketed.
    pub(super) const MAX_TOKENS: usize = 128;

    pub(super) fn bert(config: &Config, weights: &VarBuilder) -> Result<Self> {
        let table = |name, rows| {
            weights
                .pp("embeddings")
                .pp(name)
                .get((rows, config.hidden_size), "weight")
        };
        let first_segment = table("token_type_embeddings", config.type_vocab_size)?.get(0)?;
        let positions = table("position_embeddings", config.max_position_embeddings)?;
        let mut encoder = Self::load(config, weights, None)?;
        encoder.absolute_positions = Some(positions.broadcast_add(&first_segment)?);
        Ok(encoder)
    }

    pub(super) fn deberta(config: &Config, weights: &VarBuilder) -> Result<Self> {
        let span = config.position_buckets;
        if !config.share_att_key || config.conv_kernel_size > 0 || span < 2 * Encoder::MAX_TOKENS {
            bail!("only version 3 of DeBERTa is supported");
        }
        let distances = weights
            .get(
                (2 * span, config.hidden_size),
                "encoder.rel_embeddings.weight",
            )?
            .narrow(0, span - Encoder::MAX_TOKENS, 2 * Encoder::MAX_TOKENS)?
            .apply(&norm(config, weights.pp("encoder"))?)?;
        Self::load(config, weights, Some(&distances))
    }

    fn load(config: &Config, weights: &VarBuilder, distances: Option<&Tensor>) -> Result<Self> {
        if config.hidden_act != "gelu" {
            bail!("the activation `{}` is not supported", config.hidden_act);
        }
        let layer = |index| Layer::load(config, &weights.pp("encoder.layer").pp(index), distances);
        Ok(Self {
            words: embedding(
                config.vocab_size,
                config.hidden_size,
                weights.pp("embeddings.word_embeddings"),
            )?,
            absolute_positions: None,
            norm: norm(config, weights.pp("embeddings"))?,
            layers: (0..config.num_hidden_layers)
                .map(layer)
                .collect::<Result<_>>()?,
        })
    }

    /// Encodes texts of one length into `[text, token, hidden]`.
    pub(super) fn encode(&self, texts: Vec<&[u32]>) -> Result<Tensor> {
        let ids = Tensor::new(texts, &Device::Cpu)?;
        let mut hidden = self.words.forward(&ids)?;
        if let Some(positions) = &self.absolute_positions {
            hidden = hidden.broadcast_add(&positions.narrow(0, 0, ids.dim(1)?)?)?;
        }
        self.layers
            .iter()
            .try_fold(hidden.apply(&self.norm)?, |hidden, layer| {
                layer.forward(&hidden)
            })
    }
}

struct Layer {
    heads: usize,
    query: Linear,
    key: Linear,
    value: Linear,
    relative_positions: Option<RelativePositions>,
    attention_output: Linear,
    attention_norm: LayerNorm,
    intermediate: Linear,
    output: Linear,
    output_norm: LayerNorm,
}

impl Layer {
    fn load(config: &Config, weights: &VarBuilder, distances: Option<&Tensor>) -> Result<Self> {
        let hidden = config.hidden_size;
        let wide = config.intermediate_size;
        let heads = config.num_attention_heads;
        let suffix = if distances.is_some() { "_proj" } else { "" };
        let projection = |name| {
            linear(
                hidden,
                hidden,
                weights.pp(format!("attention.self.{name}{suffix}")),
            )
        };
        let query = projection("query")?;
        let key = projection("key")?;
        let project = |distances: &Tensor| {
            let through =
                |projection| split_heads(&distances.apply(projection)?.unsqueeze(0)?, heads);
            Result::Ok(RelativePositions {
                queries: through(&query)?,
                keys: through(&key)?,
            })
        };
        Ok(Self {
            heads,
            relative_positions: distances.map(project).transpose()?,
            query,
            key,
            value: projection("value")?,
            attention_output: linear(hidden, hidden, weights.pp("attention.output.dense"))?,
            attention_norm: norm(config, weights.pp("attention.output"))?,
            intermediate: linear(hidden, wide, weights.pp("intermediate.dense"))?,
            output: linear(wide, hidden, weights.pp("output.dense"))?,
            output_norm: norm(config, weights.pp("output"))?,
        })
    }

    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        let attended = (self.attend(input)?.apply(&self.attention_output)? + input)?
            .apply(&self.attention_norm)?;
        (attended
            .apply(&self.intermediate)?
            .gelu_erf()?
            .apply(&self.output)?
            + attended)?
            .apply(&self.output_norm)
    }

    fn attend(&self, input: &Tensor) -> Result<Tensor> {
        let through = |projection| split_heads(&input.apply(projection)?, self.heads);
        let queries = through(&self.query)?;
        let keys = through(&self.key)?;
        let values = through(&self.value)?;
        let content = queries.matmul(&keys.t()?)?;
        let width = queries.dim(D::Minus1)? as f64;
        let scores = match &self.relative_positions {
            Some(positions) => {
                (content + positions.scores(&queries, &keys)?)? / (3.0 * width).sqrt()
            }
            None => content / width.sqrt(),
        }?;
        candle_nn::ops::softmax_last_dim(&scores)?
            .matmul(&values)?
            .transpose(1, 2)?
            .reshape(input.shape())
    }
}

/// A layer's queries and keys for every distance from `-MAX_TOKENS` up, as `[1, head, distance, width]`.
struct RelativePositions {
    queries: Tensor,
    keys: Tensor,
}

impl RelativePositions {
    /// What the distance `i - j` adds to the attention that token `i` pays to token `j`.
    fn scores(&self, queries: &Tensor, keys: &Tensor) -> Result<Tensor> {
        let (texts, heads, tokens, _) = queries.dims4()?;
        let rows = (0..tokens).flat_map(|i| (0..tokens).map(move |j| (tokens + i - j) as u32));
        let rows = Tensor::from_iter(rows, &Device::Cpu)?.reshape((tokens, tokens))?;
        let rows = rows.broadcast_as((texts, heads, tokens, tokens))?;
        let against = |content: &Tensor, distances: &Tensor, rows: &Tensor| {
            let in_reach = distances
                .narrow(2, Encoder::MAX_TOKENS - tokens, 2 * tokens)?
                .contiguous()?;
            content
                .broadcast_matmul(&in_reach.t()?)?
                .gather(&rows.contiguous()?, D::Minus1)
        };
        against(queries, &self.keys, &rows)? + against(keys, &self.queries, &rows.t()?)?.t()?
    }
}

/// `[text, token, hidden]` to `[text, head, token, width]`.
fn split_heads(hidden: &Tensor, heads: usize) -> Result<Tensor> {
    let (texts, tokens, _) = hidden.dims3()?;
    hidden
        .reshape((texts, tokens, heads, ()))?
        .transpose(1, 2)?
        .contiguous()
}

fn norm(config: &Config, weights: VarBuilder) -> Result<LayerNorm> {
    layer_norm(
        config.hidden_size,
        config.layer_norm_eps,
        weights.pp("LayerNorm"),
    )
}
