//! Prices and output caps from a public list of models.

mod litellm;
mod models_dev;

use std::{collections::HashMap, fmt, path::Path};

use llm_core::{ConfigError, Price, PriceList};
use serde_json::{Map, Value};

/// The prices and output caps in a catalogue file, by provider and model.
///
/// It reads LiteLLM's `model_prices_and_context_window.json` and models.dev's `api.json`, and tells them apart by
/// their shape.
///
/// ```
/// use llm_provider::{Catalog, Route};
///
/// let catalog = Catalog::parse(
///     r#"{"openai": {"models": {"gpt-5.5": {"cost": {"input": 5, "output": 30}}}}}"#,
/// )?;
/// let prices = catalog.prices("openai").expect("it is listed");
/// let route = Route::openai("gpt-5.5").price_list(prices);
/// assert_eq!(route.price().map(|price| price.output), Some(30.0));
/// # Ok::<(), llm_provider::ConfigError>(())
/// ```
#[derive(Clone, Default)]
pub struct Catalog {
    providers: HashMap<String, Listing>,
}

#[derive(Clone, Default)]
struct Listing {
    prices: PriceList,
    output_caps: HashMap<String, u64>,
}

/// What a catalogue says of one model at one provider.
struct Row<'a> {
    provider: &'a str,
    model: &'a str,
    price: Option<Price>,
    output_cap: Option<u64>,
}

impl Catalog {
    /// Reads a catalogue file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let in_file = |cause: &dyn fmt::Display| {
            ConfigError::new("catalog", format!("{}: {cause}", path.display()))
        };
        let json = std::fs::read_to_string(path).map_err(|error| in_file(&error))?;
        Self::parse(&json).map_err(|error| in_file(&error.cause()))
    }

    /// Reads a catalogue's JSON text. A model whose rates are missing or invalid has no price.
    pub fn parse(json: &str) -> Result<Self, ConfigError> {
        let json = json.strip_prefix('\u{feff}').unwrap_or(json);
        let entries: Map<String, Value> = serde_json::from_str(json)
            .map_err(|error| ConfigError::new("catalog", format!("is no JSON object: {error}")))?;
        let mut catalog = Self::default();
        for row in litellm::rows(&entries).chain(models_dev::rows(&entries)) {
            let listing = catalog
                .providers
                .entry(canonical(row.provider))
                .or_default();
            if let Some(price) = row.price.filter(Price::is_valid) {
                listing.prices.insert(row.model, price);
            }
            if let Some(cap) = row.output_cap.filter(|cap| *cap > 0) {
                listing.output_caps.insert(row.model.into(), cap);
            }
        }
        if catalog.providers.is_empty() {
            let cause = "lists no model in LiteLLM's or models.dev's format";
            return Err(ConfigError::new("catalog", cause));
        }
        Ok(catalog)
    }

    /// The prices of `provider`'s models; `None` if it is not listed. Case and punctuation do not matter in its name.
    pub fn prices(&self, provider: &str) -> Option<&PriceList> {
        Some(&self.providers.get(&canonical(provider))?.prices)
    }

    /// The most tokens that each of `provider`'s models writes in one answer.
    #[doc(hidden)]
    pub fn output_caps(&self, provider: &str) -> impl Iterator<Item = (&str, u64)> {
        let listing = self.providers.get(&canonical(provider));
        let caps = listing.into_iter().flat_map(|it| &it.output_caps);
        caps.map(|(model, cap)| (model.as_str(), *cap))
    }
}

/// One spelling for a provider that the two lists name differently.
fn canonical(provider: &str) -> String {
    let letters = provider.chars().filter(char::is_ascii_alphanumeric);
    let name = String::from_iter(letters).to_ascii_lowercase();
    match name.as_str() {
        "google" => "gemini".into(),
        "amazonbedrock" | "bedrockconverse" => "bedrock".into(),
        "together" => "togetherai".into(),
        "fireworks" => "fireworksai".into(),
        name if name.starts_with("vertex") || name.starts_with("googlevertex") => "vertex".into(),
        _ => name,
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog")
            .field("providers", &self.providers.len())
            .finish()
    }
}
