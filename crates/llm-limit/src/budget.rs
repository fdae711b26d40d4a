use std::fmt;

use jiff::{Timestamp, tz::Offset};
use llm_core::{ConfigError, Price, Usage};
use serde::Deserialize;

use crate::store::MAX_AMOUNT;

/// Ledgers count whole numbers, so money is in billionths of a dollar.
const NANOS_PER_USD: f64 = 1e9;

/// A calendar period, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum Per {
    /// From the top of each hour.
    Hour,
    /// From each midnight.
    Day,
    /// From the first of each month.
    Month,
}

impl Per {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Hour => "hour",
            Self::Day => "day",
            Self::Month => "month",
        }
    }

    /// When the period around `now` ends. Both are seconds since 1970.
    pub(crate) fn end(self, now: u64) -> u64 {
        const DAY: u64 = 24 * 60 * 60;
        let next = |length: u64| (now / length + 1) * length;
        match self {
            Self::Hour => next(60 * 60),
            Self::Day => next(DAY),
            Self::Month => {
                let moment = Timestamp::from_second(now as i64).unwrap_or(Timestamp::MAX);
                let date = Offset::UTC.to_datetime(moment).date();
                next(DAY) + (date.days_in_month() - date.day()) as u64 * DAY
            }
        }
    }
}

/// The most that may be spent in each period. In TOML: `{ tokens = 5_000_000, per = "day" }`, or `usd`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Written")]
#[cfg_attr(
    feature = "schemars",
    derive(schemars::JsonSchema),
    schemars(with = "Written")
)]
pub struct Budget {
    amount: Amount,
    pub(crate) per: Per,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Amount {
    Tokens(u64),
    Usd(f64),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
struct Written {
    tokens: Option<u64>,
    usd: Option<f64>,
    per: Per,
}

impl TryFrom<Written> for Budget {
    type Error = &'static str;

    fn try_from(Written { tokens, usd, per }: Written) -> Result<Self, Self::Error> {
        match (tokens, usd) {
            (Some(tokens), None) => Ok(Self::tokens(tokens, per)),
            (None, Some(usd)) => Ok(Self::usd(usd, per)),
            _ => Err("a budget takes either `tokens` or `usd`"),
        }
    }
}

impl Budget {
    /// A budget of input and output tokens together.
    pub fn tokens(tokens: u64, per: Per) -> Self {
        Self {
            amount: Amount::Tokens(tokens),
            per,
        }
    }

    /// A budget in USD, which needs a price for every route.
    pub fn usd(usd: f64, per: Per) -> Self {
        Self {
            amount: Amount::Usd(usd),
            per,
        }
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        match self.amount {
            Amount::Usd(usd) if !(0.0..=9e6).contains(&usd) => Err(ConfigError::new(
                "budget.usd",
                "must be from 0 to 9,000,000",
            )),
            _ => Ok(()),
        }
    }

    pub(crate) fn needs_price(&self) -> bool {
        matches!(self.amount, Amount::Usd(_))
    }

    pub(crate) fn unit(&self) -> &'static str {
        if self.needs_price() { "USD" } else { "tokens" }
    }

    /// The budget in a ledger's numbers.
    pub(crate) fn limit(&self) -> u64 {
        match self.amount {
            Amount::Tokens(tokens) => tokens.min(MAX_AMOUNT),
            Amount::Usd(usd) => nanos(usd),
        }
    }

    /// `usage` in a ledger's numbers.
    pub(crate) fn cost(&self, usage: &Usage, price: &Price) -> u64 {
        if self.needs_price() {
            nanos(price.cost(usage))
        } else {
            usage.total().min(MAX_AMOUNT)
        }
    }

    pub(crate) fn balance(self, used: u64) -> Balance {
        let scale = if self.needs_price() {
            NANOS_PER_USD
        } else {
            1.0
        };
        Balance {
            budget: self,
            used: used as f64 / scale,
            left: self.limit().saturating_sub(used) as f64 / scale,
        }
    }
}

fn nanos(usd: f64) -> u64 {
    ((usd * NANOS_PER_USD).round() as u64).min(MAX_AMOUNT)
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.amount {
            Amount::Tokens(tokens) => tokens.fmt(f),
            Amount::Usd(usd) => usd.fmt(f),
        }?;
        write!(f, " {} per {}", self.unit(), self.per.name())
    }
}

/// Where a budget stands in the current period, in its own unit.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Balance {
    /// The budget.
    pub budget: Budget,
    /// What is spent, and what calls in flight have reserved.
    pub used: f64,
    /// What remains.
    pub left: f64,
}
