/// What a call used, counted the same way on every wire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(default)
)]
pub struct Usage {
    /// The tokens of the whole prompt, including `cached_input`, `cache_write` and `audio_input`.
    pub input: u64,
    /// The part of the prompt read from the provider's cache.
    pub cached_input: u64,
    /// The part of the prompt written to the provider's cache, including `cache_write_1h`.
    pub cache_write: u64,
    /// The part of `cache_write` that is kept for an hour.
    pub cache_write_1h: u64,
    /// The part of the prompt that is audio.
    pub audio_input: u64,
    /// The tokens of the whole answer, including `reasoning`, `audio_output` and `image_output`.
    pub output: u64,
    /// The part of the answer spent on reasoning.
    pub reasoning: u64,
    /// The part of the answer that is audio.
    pub audio_output: u64,
    /// The part of the answer that is images.
    pub image_output: u64,
    /// The web searches that the provider ran.
    pub web_searches: u64,
    /// The searches of stored files that the provider ran.
    pub file_searches: u64,
    /// The uses of other hosted tools that are billed apart, such as code containers.
    pub other_fees: u64,
    /// The tier of service, which changes the rate of every token.
    pub tier: Tier,
    /// What the provider itself says that the call cost, in billionths of a dollar.
    pub billed_nano_usd: Option<u64>,
}

/// The tier of service that a call was billed at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Tier {
    /// The list price.
    #[default]
    Standard,
    /// Slower and cheaper.
    Flex,
    /// Ahead of other traffic, and dearer.
    Priority,
    /// Faster output, and dearer.
    Fast,
    /// Any other tier, such as capacity that was bought in advance.
    Other,
}

impl Usage {
    /// Input and output tokens together.
    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }

    /// The larger of each count, which merges a stream's running totals.
    #[doc(hidden)]
    pub fn max(self, other: Self) -> Self {
        self.combine(other, u64::max)
    }

    /// Merges each count with its counterpart in `other`.
    #[doc(hidden)]
    pub fn combine(self, other: Self, merge: fn(u64, u64) -> u64) -> Self {
        let billed = [self.billed_nano_usd, other.billed_nano_usd];
        Self {
            input: merge(self.input, other.input),
            cached_input: merge(self.cached_input, other.cached_input),
            cache_write: merge(self.cache_write, other.cache_write),
            cache_write_1h: merge(self.cache_write_1h, other.cache_write_1h),
            audio_input: merge(self.audio_input, other.audio_input),
            output: merge(self.output, other.output),
            reasoning: merge(self.reasoning, other.reasoning),
            audio_output: merge(self.audio_output, other.audio_output),
            image_output: merge(self.image_output, other.image_output),
            web_searches: merge(self.web_searches, other.web_searches),
            file_searches: merge(self.file_searches, other.file_searches),
            other_fees: merge(self.other_fees, other.other_fees),
            tier: self.tier.max(other.tier),
            billed_nano_usd: billed.into_iter().flatten().reduce(merge),
        }
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        let add = |sum: Self, usage: Self| Self {
            // A bill for only some of the calls would pass for the bill of all.
            billed_nano_usd: Option::zip(sum.billed_nano_usd, usage.billed_nano_usd)
                .map(|(sum, billed)| sum.saturating_add(billed)),
            ..sum.combine(usage, u64::saturating_add)
        };
        usages.reduce(add).unwrap_or_default()
    }
}
