//! How much of a budget a call claims, and the output cap that it gets for what it was granted.

use llm_core::{Forecast, Usage};

use crate::{
    budget::Budget,
    store::{Claim, Funds},
};

/// A cap is never lowered below this many tokens. With less left, the request is refused.
const MIN_CAP: u64 = 2048;
/// Rather than lower a cap below this for the sake of other calls in flight, a request waits for them.
const COMFORTABLE_CAP: u64 = 16_384;
/// Hardly any model writes more than this in one answer, whatever the cap says.
const LONGEST_ANSWER: u64 = 262_144;

/// One call's costs in one budget's numbers.
pub(crate) struct Quote {
    pub(crate) budget: Budget,
    pub(crate) forecast: Forecast,
}

impl Quote {
    pub(crate) fn claim(&self) -> Claim {
        let forecast = &self.forecast;
        let limit = self.budget.limit();
        let if_lost = self.cost(forecast.typical_output);
        let Some(cap) = forecast.cap else {
            let prompt = self.cost(0);
            // A mere assumption takes at most a third of the budget, so that it does not block all other calls.
            let assumed = self.cost(forecast.assumed_output).min(prompt + limit / 3);
            let least = prompt.max(self.cost(1).min(1));
            let most = assumed.max(self.cost(forecast.longest_output)).max(least);
            return Claim {
                limit,
                least,
                enough: most,
                most,
                if_lost,
            };
        };
        let mut most = self.cost(cap);
        let mut enough = most;
        if forecast.can_lower_cap {
            // An absurd cap must not tie up a budget that others draw on.
            most = most.min(self.cost(LONGEST_ANSWER).max(limit / 20));
            enough = most.min(self.cost(COMFORTABLE_CAP.max(forecast.longest_output)));
        }
        Claim {
            limit,
            least: self.cost(cap.min(MIN_CAP)),
            enough,
            most,
            if_lost,
        }
    }

    /// The cap that `funds` pay for, if that is lower than the request's.
    ///
    /// A call that has the budget to itself may use all that is left, even if it has reserved less. So a budget is
    /// exceeded by less than one answer.
    pub(crate) fn lowered_cap(&self, funds: Funds) -> Option<u64> {
        let cap = self.forecast.cap.filter(|_| self.forecast.can_lower_cap)?;
        let allowed = match funds.totals.reserved {
            0 => self.budget.limit().saturating_sub(funds.totals.spent),
            _ => funds.granted?,
        };
        if allowed >= self.cost(cap) {
            return None;
        }
        let prompt = self.cost(0);
        let per_token = (self.cost(LONGEST_ANSWER) - prompt) as f64 / LONGEST_ANSWER as f64;
        let affordable = (allowed.saturating_sub(prompt) as f64 / per_token) as u64;
        Some(affordable.max(MIN_CAP)).filter(|affordable| *affordable < cap)
    }

    /// What the prompt and `output` tokens may cost. The provider may write the prompt to its cache, at a higher rate.
    fn cost(&self, output: u64) -> u64 {
        let plain = Usage {
            input: self.forecast.input,
            output,
            ..Usage::default()
        };
        let written = Usage {
            cache_write: plain.input,
            ..plain
        };
        let price = self.forecast.price.as_ref();
        u64::max(
            self.budget.cost(&plain, price),
            self.budget.cost(&written, price),
        )
    }
}
