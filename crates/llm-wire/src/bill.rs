//! What several wires say about the bill in the same way.

use llm_core::Tier;

use crate::lenient::{Each, Raw, members};

members! {
    /// The members of `usage` in which a provider states the price itself.
    struct Bill<'a> {
        cost: Raw<'a>,
        cost_details: Raw<'a>,
        is_byok: Raw<'a>,
        cost_in_usd_ticks: Raw<'a>,
        total_cost: Raw<'a>,
    }
}

/// The tier that a provider names in its answer, in any vendor's words.
pub(crate) fn tier(name: Raw<'_>) -> Tier {
    let name = name.text().to_ascii_lowercase();
    match name.strip_prefix("on_demand_").unwrap_or(&name) {
        "" | "auto" | "default" | "standard" | "on_demand" => Tier::Standard,
        name if name.ends_with("unspecified") => Tier::Standard,
        "flex" => Tier::Flex,
        "priority" => Tier::Priority,
        "fast" => Tier::Fast,
        _ => Tier::Other,
    }
}

/// What the provider says that it charged, in billionths of a dollar.
pub(crate) fn billed_nano_usd(usage: Raw<'_>) -> Option<u64> {
    if !usage.json().contains("\"cost") {
        return None;
    }
    let bill: Each<Bill> = usage.each();
    let bill = bill.first()?;
    // xAI counts ten ticks to a billionth of a dollar.
    if let Some(ticks) = bill.cost_in_usd_ticks.number() {
        return Some(ticks.div_ceil(10));
    }
    // Only OpenRouter's `cost` is known to be in dollars. With the customer's own key it is just OpenRouter's fee.
    let is_openrouter = bill.cost_details.is_said() && !bill.is_byok.is_true();
    let usd = if is_openrouter {
        bill.cost
    } else {
        bill.cost.each::<Bill>().member(|cost| cost.total_cost)
    };
    let usd = usd.get::<f64>().filter(|usd| *usd >= 0.0)?;
    Some((usd * 1e9).round() as u64)
}
