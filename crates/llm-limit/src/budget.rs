use std::{
    fmt,
    ops::Deref,
    time::{Duration, SystemTime},
};

use jiff::{Timestamp, tz::Offset};
use llm_core::{Charge, ConfigError, Price, Usage};
use serde::{
    Deserialize, Deserializer,
    de::{
        Error, MapAccess, SeqAccess, Visitor,
        value::{MapAccessDeserializer, SeqAccessDeserializer},
    },
};

use crate::store::{Key, MAX_AMOUNT, Period, Totals};

/// Stores count whole numbers, so money is in billionths of a dollar.
const NANOS_PER_USD: f64 = 1e9;
/// The most dollars that fit in [`MAX_AMOUNT`], rounded down.
const MAX_USD: f64 = 9e6;

/// A calendar period, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum Per {
    /// From the top of each hour.
    Hour,
    /// From each midnight.
    Day,
    /// From the start of each Monday.
    Week,
    /// From the first of each month.
    Month,
}

impl Per {
    /// The name used in configuration files.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Hour => "hour",
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
        }
    }

    /// When the period around `now` ends. Both are seconds since 1970.
    fn end(self, now: u64) -> u64 {
        const HOUR: u64 = 60 * 60;
        const DAY: u64 = 24 * HOUR;
        let midnight = (now / DAY + 1) * DAY;
        let moment = Timestamp::from_second(now as i64).unwrap_or(Timestamp::MAX);
        let today = Offset::UTC.to_datetime(moment).date();
        let days_after_today = match self {
            Self::Hour => return (now / HOUR + 1) * HOUR,
            Self::Day => 0,
            Self::Week => 7 - today.weekday().to_monday_one_offset(),
            Self::Month => today.days_in_month() - today.day(),
        };
        midnight + days_after_today as u64 * DAY
    }
}

/// Whose budget it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner<'a> {
    /// The tenant of this name, over all policies.
    Tenant(&'a str),
    /// All tenants of the policy of this name together.
    Policy(&'a str),
}

impl<'a> Owner<'a> {
    pub(crate) fn kind(self) -> &'static str {
        match self {
            Self::Tenant(_) => "tenant",
            Self::Policy(_) => "policy",
        }
    }

    fn name(self) -> &'a str {
        match self {
            Self::Tenant(name) | Self::Policy(name) => name,
        }
    }
}

/// The most that may be spent in each period. In TOML: `{ tokens = 5_000_000, per = "day" }`, or `usd`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "BudgetTable")]
#[cfg_attr(
    feature = "schemars",
    derive(schemars::JsonSchema),
    schemars(with = "BudgetTable")
)]
pub struct Budget {
    amount: Amount,
    per: Per,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Amount {
    Tokens(u64),
    Usd(f64),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
struct BudgetTable {
    tokens: Option<u64>,
    usd: Option<f64>,
    per: Per,
}

impl TryFrom<BudgetTable> for Budget {
    type Error = &'static str;

    fn try_from(table: BudgetTable) -> Result<Self, Self::Error> {
        match (table.tokens, table.usd) {
            (Some(tokens), None) => Ok(Self::tokens(tokens, table.per)),
            (None, Some(usd)) => Ok(Self::usd(usd, table.per)),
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

    /// A budget in USD, which needs a price for every route that it pays for.
    pub fn usd(usd: f64, per: Per) -> Self {
        Self {
            amount: Amount::Usd(usd),
            per,
        }
    }

    /// How much it allows, in its [`unit`](Self::unit).
    pub fn amount(&self) -> f64 {
        match self.amount {
            Amount::Tokens(tokens) => tokens as f64,
            Amount::Usd(usd) => usd,
        }
    }

    /// `USD` or `tokens`.
    pub fn unit(&self) -> &'static str {
        if self.is_usd() { "USD" } else { "tokens" }
    }

    /// The period after which it starts again.
    pub fn per(&self) -> Per {
        self.per
    }

    /// Whether it counts dollars.
    #[doc(hidden)]
    pub fn is_usd(&self) -> bool {
        matches!(self.amount, Amount::Usd(_))
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        if self.is_usd() && !(0.0..=MAX_USD).contains(&self.amount()) {
            let cause = "must be from 0 to 9,000,000";
            return Err(ConfigError::new("budget.usd", cause));
        }
        Ok(())
    }

    /// The amount is no part of the key, so a budget keeps its spend when it is raised or lowered.
    pub(crate) fn key(&self, owner: Owner<'_>) -> Key {
        Key::of(&[owner.kind(), owner.name(), self.unit(), self.per.as_str()])
    }

    pub(crate) fn period(&self, key: Key, now: u64) -> Period {
        let ends = self.per.end(now);
        Period { key, ends }
    }

    /// The budget in a store's numbers.
    pub(crate) fn limit(&self) -> u64 {
        self.stored(self.amount())
    }

    /// An amount of this budget's unit in a store's numbers.
    pub(crate) fn stored(&self, amount: f64) -> u64 {
        ((amount * self.scale()).round() as u64).min(MAX_AMOUNT)
    }

    /// `usage` in a store's numbers.
    pub(crate) fn cost(&self, usage: &Usage, price: Option<&Price>) -> u64 {
        if self.is_usd() {
            return self.stored(Charge::of(usage, price).usd);
        }
        usage.total().min(MAX_AMOUNT)
    }

    pub(crate) fn balance(self, period: Period, totals: Totals) -> Balance {
        let in_unit = |stored: u64| stored as f64 / self.scale();
        let used = totals.spent.saturating_add(totals.reserved);
        Balance {
            budget: self,
            spent: in_unit(totals.spent),
            reserved: in_unit(totals.reserved),
            used: in_unit(used),
            left: in_unit(self.limit().saturating_sub(used)),
            resets_at: SystemTime::UNIX_EPOCH + Duration::from_secs(period.ends),
        }
    }

    fn scale(&self) -> f64 {
        if self.is_usd() { NANOS_PER_USD } else { 1.0 }
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let per = self.per.as_str();
        write!(f, "{} {} per {per}", self.amount(), self.unit())
    }
}

/// The budgets of one tenant or policy, all of which apply. In TOML it is one budget or a list of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Budgets(Vec<Budget>);

impl Budgets {
    /// Adds `budget` in place of any with the same unit and period, since the two would share one count.
    pub(crate) fn insert(&mut self, budget: Budget) {
        let differs = |known: &Budget| known.unit() != budget.unit() || known.per != budget.per;
        self.0.retain(differs);
        self.0.push(budget);
    }
}

impl Deref for Budgets {
    type Target = [Budget];

    fn deref(&self) -> &[Budget] {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Budgets {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // An untagged enum would hide which key of a budget is wrong.
        deserializer.deserialize_any(OneOrMany)
    }
}

struct OneOrMany;

impl<'de> Visitor<'de> for OneOrMany {
    type Value = Budgets;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a budget such as { usd = 5, per = "day" }, or a list of them"#)
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Budgets, A::Error> {
        let budget = Budget::deserialize(MapAccessDeserializer::new(table))?;
        Ok(Budgets(vec![budget]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Budgets, A::Error> {
        let listed = Vec::<Budget>::deserialize(SeqAccessDeserializer::new(list))?;
        let mut budgets = Budgets::default();
        for budget in &listed {
            budgets.insert(*budget);
        }
        if budgets.len() < listed.len() {
            return Err(Error::custom("two budgets have the same unit and period"));
        }
        Ok(budgets)
    }
}

#[cfg(feature = "schemars")]
impl schemars::JsonSchema for Budgets {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Budgets".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let one = generator.subschema_for::<Budget>();
        let many = generator.subschema_for::<Vec<Budget>>();
        schemars::json_schema!({ "anyOf": [one, many] })
    }
}

/// Where a budget stands in the current period. Amounts are in the budget's own unit.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Balance {
    /// The budget.
    pub budget: Budget,
    /// What calls that have ended were charged.
    pub spent: f64,
    /// What calls in flight have reserved.
    pub reserved: f64,
    /// `spent` and `reserved` together.
    pub used: f64,
    /// What remains.
    pub left: f64,
    /// When the period ends and the budget starts again.
    pub resets_at: SystemTime,
}
