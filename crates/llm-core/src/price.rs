use std::{collections::HashMap, fmt, sync::Arc};

use crate::{Tier, Usage};

/// A one-hour cache write costs this many times the input rate, wherever there is such a thing.
const ONE_HOUR_WRITE_FACTOR: f64 = 2.0;

// What a budget is charged for the things that a price leaves out. These are the usual list prices.
const USUAL_WEB_SEARCH: f64 = 0.01;
const USUAL_FILE_SEARCH: f64 = 0.0025;
const USUAL_OTHER_FEE: f64 = 0.03;
const USUAL_PREMIUM_FACTOR: f64 = 2.0;

/// What a route charges. Rates for tokens are in USD per million, and fees are in USD each.
///
/// ```
/// use llm_core::{Price, Usage};
///
/// let price = Price::new(2.0, 8.0);
/// let usage = Usage { input: 500_000, output: 125_000, ..Usage::default() };
/// assert_eq!(price.cost(&usage), Some(2.0));
///
/// let searched = Usage { web_searches: 25, ..usage };
/// assert_eq!(price.cost(&searched), None);
/// assert_eq!(Price { web_search: Some(0.01), ..price }.cost(&searched), Some(2.25));
/// ```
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

/// The prices of one provider's models, by name. Clones share one table.
#[derive(Clone, Default)]
pub struct PriceList(Arc<HashMap<String, Price>>);

impl PriceList {
    /// Sets the price of `model`.
    pub fn insert(&mut self, model: impl Into<String>, price: Price) {
        Arc::make_mut(&mut self.0).insert(model.into(), price);
    }

    /// The price of `model`, if it is listed.
    pub fn get(&self, model: &str) -> Option<&Price> {
        self.0.get(model)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.0.values().all(Price::is_valid)
    }
}

impl fmt::Debug for PriceList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PriceList")
            .field("models", &self.0.len())
            .finish()
    }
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

    pub(crate) fn exact(self) -> Option<f64> {
        self.is_exact.then_some(self.usd)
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

    /// What `usage` costs in USD, or `None` if it holds something that has no price here.
    pub fn cost(&self, usage: &Usage) -> Option<f64> {
        Charge::of(usage, Some(self)).exact()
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

#[cfg(test)]
mod tests {
    use super::*;

    const MILLION: u64 = 1_000_000;

    fn tokens(input: u64, output: u64) -> Usage {
        Usage {
            input,
            output,
            ..Usage::default()
        }
    }

    #[test]
    fn each_part_of_the_prompt_has_its_own_rate() {
        let price = Price {
            cached_input: Some(0.25),
            cache_write: Some(5.0),
            ..Price::new(4.0, 16.0)
        };
        let usage = Usage {
            cached_input: MILLION,
            cache_write: 2 * MILLION,
            cache_write_1h: MILLION,
            ..tokens(4 * MILLION, 0)
        };
        assert_eq!(price.cost(&usage), Some(4.0 + 0.25 + 5.0 + 8.0));
    }

    #[test]
    fn a_tier_multiplies_tokens_but_not_fees() {
        let price = Price {
            priority_factor: Some(2.5),
            web_search: Some(0.5),
            ..Price::new(2.0, 8.0)
        };
        let usage = Usage {
            tier: Tier::Priority,
            web_searches: 2,
            ..tokens(MILLION, MILLION)
        };
        assert_eq!(price.cost(&usage), Some(26.0));
    }

    #[test]
    fn a_long_prompt_raises_the_rates_of_the_whole_call() {
        let price = Price {
            long_prompt: Some(LongPrompt {
                above: MILLION,
                input: 4.0,
                output: 12.0,
            }),
            ..Price::new(2.0, 8.0)
        };
        assert_eq!(price.cost(&tokens(MILLION, MILLION)), Some(10.0));
        assert_eq!(price.cost(&tokens(2 * MILLION, MILLION)), Some(20.0));
    }

    #[test]
    fn what_has_no_price_is_unknown_and_still_charged() {
        let price = Price::new(2.0, 8.0);
        let edits: [fn(&mut Usage); 5] = [
            |usage| usage.web_searches = 1,
            |usage| usage.file_searches = 1,
            |usage| usage.other_fees = 1,
            |usage| usage.tier = Tier::Priority,
            |usage| usage.tier = Tier::Fast,
        ];
        for edit in edits {
            let mut usage = tokens(MILLION, 0);
            edit(&mut usage);
            assert_eq!(price.cost(&usage), None, "{usage:?}");
            assert!(Charge::of(&usage, Some(&price)).usd > 2.0, "{usage:?}");
        }
    }

    #[test]
    fn the_providers_own_figure_outranks_the_price() {
        let billed = Usage {
            billed_nano_usd: Some(500_000_000),
            ..tokens(MILLION, 0)
        };
        assert_eq!(Price::new(2.0, 8.0).cost(&billed), Some(0.5));
        assert_eq!(Charge::of(&billed, None).exact(), Some(0.5));
        let partly_billed: Usage = [billed, tokens(1, 1)].into_iter().sum();
        assert_eq!(partly_billed.billed_nano_usd, None);
    }
}
