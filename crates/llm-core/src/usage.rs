/// Tokens, counted the same way on every wire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Usage {
    /// The whole prompt, including `cached_input` and `cache_write`.
    pub input: u64,
    /// The part of the prompt read from the provider's cache.
    pub cached_input: u64,
    /// The part of the prompt written to the provider's cache.
    pub cache_write: u64,
    /// The whole answer, including `reasoning`.
    pub output: u64,
    /// The part of the answer spent on reasoning.
    pub reasoning: u64,
}

impl Usage {
    /// Input and output together.
    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }

    #[doc(hidden)]
    pub fn combine(self, other: Self, field: fn(u64, u64) -> u64) -> Self {
        Self {
            input: field(self.input, other.input),
            cached_input: field(self.cached_input, other.cached_input),
            cache_write: field(self.cache_write, other.cache_write),
            output: field(self.output, other.output),
            reasoning: field(self.reasoning, other.reasoning),
        }
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        usages.fold(Self::default(), |sum, usage| {
            sum.combine(usage, u64::saturating_add)
        })
    }
}

/// USD per million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields))]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Price {
    /// For prompt tokens.
    pub input: f64,
    /// For answer tokens, reasoning included.
    pub output: f64,
    /// For prompt tokens read from the provider's cache; `input` if not given.
    pub cached_input: Option<f64>,
    /// For prompt tokens written to the provider's cache; `input` if not given.
    pub cache_write: Option<f64>,
}

impl Price {
    /// A price with no rates of its own for cached tokens.
    pub fn new(input: f64, output: f64) -> Self {
        Self {
            input,
            output,
            ..Self::default()
        }
    }

    /// What `usage` costs, in USD.
    pub fn cost(&self, usage: &Usage) -> f64 {
        let fresh = usage
            .input
            .saturating_sub(usage.cached_input)
            .saturating_sub(usage.cache_write);
        let parts = [
            (fresh, self.input),
            (usage.cached_input, self.cached_input.unwrap_or(self.input)),
            (usage.cache_write, self.cache_write.unwrap_or(self.input)),
            (usage.output, self.output),
        ];
        parts
            .iter()
            .map(|(tokens, rate)| *tokens as f64 * rate)
            .sum::<f64>()
            / 1e6
    }

    pub(crate) fn is_valid(&self) -> bool {
        let rates = [
            Some(self.input),
            Some(self.output),
            self.cached_input,
            self.cache_write,
        ];
        rates
            .into_iter()
            .flatten()
            .all(|rate| rate.is_finite() && rate >= 0.0)
    }
}
