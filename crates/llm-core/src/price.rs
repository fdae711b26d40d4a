use crate::{Tier, Usage};

/// A one-hour cache write costs this many times the input rate, wherever there is such a thing.
const ONE_HOUR_WRITE_FACTOR: f64 = 2.0;

// What a budget is charged for the things that a price leaves out. These are the usual list prices.
const USUAL_WEB_SEARCH: f64 = 0.01;
const USUAL_FILE_SEARCH: f64 = 0.0025;
const USUAL_OTHER_FEE: f64 = 0.03;
const USUAL_PREMIUM_FACTOR: f64 = 2.0;

/// What a route charges. Rates for tokens are in USD per million, and fees are in USD each.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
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
    /// For prompt tokens written to the provider's cache for an hour; twice `input` if not given.
    pub cache_write_1h: Option<f64>,
    /// For audio tokens in the prompt.
    pub audio_input: Option<f64>,
    /// For audio tokens in the answer.
    pub audio_output: Option<f64>,
    /// For image tokens in the answer.
    pub image_output: Option<f64>,
    /// The fee for one web search.
    pub web_search: Option<f64>,
    /// The fee for one search of stored files.
    pub file_search: Option<f64>,
    /// The fee for one use of any other hosted tool that is billed apart.
    pub other_fee: Option<f64>,
    /// What the flex tier multiplies the rates for tokens by.
    pub flex_factor: Option<f64>,
    /// What the priority tier multiplies the rates for tokens by.
    pub priority_factor: Option<f64>,
    /// What fast output multiplies the rates for tokens by.
    pub fast_factor: Option<f64>,
    /// Higher rates for calls with a long prompt.
    pub long_prompt: Option<LongPrompt>,
}

/// The rates of a call whose prompt is longer than `above` tokens. Its other rates for tokens rise in step.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct LongPrompt {
    /// The longest prompt that still has the ordinary rates.
    pub above: u64,
    /// For prompt tokens.
    pub input: f64,
    /// For answer tokens.
    pub output: f64,
}

/// What a call costs in USD, as far as can be told.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Charge {
    /// The amount, in which anything that has no price counts at the usual list price.
    pub usd: f64,
    /// Whether everything had a price.
    pub is_exact: bool,
}

impl Charge {
    /// The provider's own figure for `usage`, or else what it costs at `price`.
    pub fn of(usage: &Usage, price: Option<&Price>) -> Self {
        if let Some(nanos) = usage.billed_nano_usd {
            return Self {
                usd: nanos as f64 / 1e9,
                is_exact: true,
            };
        }
        price.map(|price| price.charge(usage)).unwrap_or_default()
    }
}

impl Price {
    /// A price for plain input and output tokens.
    pub fn new(input: f64, output: f64) -> Self {
        Self {
            input,
            output,
            ..Self::default()
        }
    }

    /// What `usage` costs in USD.
    pub fn cost(&self, usage: &Usage) -> f64 {
        Charge::of(usage, Some(self)).usd
    }

    fn charge(&self, usage: &Usage) -> Charge {
        let mut is_exact = true;
        let mut priced = |count: u64, rate: Option<f64>, otherwise: f64| {
            is_exact &= count == 0 || rate.is_some();
            count as f64 * rate.unwrap_or(otherwise)
        };

        let text_input = [usage.cached_input, usage.cache_write, usage.audio_input]
            .into_iter()
            .fold(usage.input, u64::saturating_sub);
        let brief_writes = usage.cache_write.saturating_sub(usage.cache_write_1h);
        let one_hour_rate = self.input * ONE_HOUR_WRITE_FACTOR;
        let mut input = text_input as f64 * self.input
            + usage.cached_input as f64 * self.cached_input.unwrap_or(self.input)
            + brief_writes as f64 * self.cache_write.unwrap_or(self.input)
            + usage.cache_write_1h as f64 * self.cache_write_1h.unwrap_or(one_hour_rate)
            + priced(usage.audio_input, self.audio_input, self.input);

        let text_output = [usage.audio_output, usage.image_output]
            .into_iter()
            .fold(usage.output, u64::saturating_sub);
        let mut output = text_output as f64 * self.output
            + priced(usage.audio_output, self.audio_output, self.output)
            + priced(usage.image_output, self.image_output, self.output);

        if let Some(long) = self.long_prompt.filter(|long| usage.input > long.above) {
            input = rescale(input, usage.input, self.input, long.input);
            output = rescale(output, usage.output, self.output, long.output);
        }
        let tier_factor = match usage.tier {
            Tier::Standard => 1.0,
            Tier::Flex => priced(1, self.flex_factor, 1.0),
            Tier::Priority => priced(1, self.priority_factor, USUAL_PREMIUM_FACTOR),
            Tier::Fast => priced(1, self.fast_factor, USUAL_PREMIUM_FACTOR),
            Tier::Other => priced(1, None, 1.0),
        };
        let fees = priced(usage.web_searches, self.web_search, USUAL_WEB_SEARCH)
            + priced(usage.file_searches, self.file_search, USUAL_FILE_SEARCH)
            + priced(usage.other_fees, self.other_fee, USUAL_OTHER_FEE);
        Charge {
            usd: (input + output) * tier_factor / 1e6 + fees,
            is_exact,
        }
    }

    /// Whether every figure is finite and not negative.
    #[doc(hidden)]
    pub fn is_valid(&self) -> bool {
        let figures = [
            Some(self.input),
            Some(self.output),
            self.cached_input,
            self.cache_write,
            self.cache_write_1h,
            self.audio_input,
            self.audio_output,
            self.image_output,
            self.web_search,
            self.file_search,
            self.other_fee,
            self.flex_factor,
            self.priority_factor,
            self.fast_factor,
            self.long_prompt.map(|long| long.input),
            self.long_prompt.map(|long| long.output),
        ];
        let mut figures = figures.into_iter().flatten();
        figures.all(|figure| figure.is_finite() && figure >= 0.0)
    }
}

/// What `tokens` that came to `amount` come to once their base rate goes from `old_rate` to `new_rate`.
fn rescale(amount: f64, tokens: u64, old_rate: f64, new_rate: f64) -> f64 {
    if old_rate == 0.0 {
        return tokens as f64 * new_rate;
    }
    amount * new_rate / old_rate
}
