//! Each route's prices and output caps, from the tables of routes and from the catalogue.

use std::collections::BTreeMap;

use llm_core::{ConfigError, PriceList, RouteInfo};
use llm_http::Route;
use llm_provider::{Catalog, Profile};

use super::{ProviderSettings, Settings};

/// What is known of the providers' models. It is read once for all policies.
pub(super) struct Prices {
    catalog: Catalog,
    providers: BTreeMap<String, ProviderPrices>,
}

#[derive(Default)]
struct ProviderPrices {
    /// Its name in the catalogue.
    listed_as: Option<String>,
    /// The prices in the tables of its routes.
    typed: PriceList,
    /// Those, over the catalogue's.
    all: PriceList,
}

impl Prices {
    pub(super) fn read(settings: &Settings) -> Result<Self, ConfigError> {
        let catalog = settings.catalog.as_ref().map(Catalog::from_file);
        let catalog = catalog.transpose()?.unwrap_or_default();
        let mut providers = BTreeMap::new();
        for (name, provider) in &settings.providers {
            let listed_as = listed_as(name, provider, &catalog)
                .map_err(|error| error.under(format_args!("providers.{name}")))?;
            let listed = listed_as.and_then(|name| catalog.prices(name));
            let prices = ProviderPrices {
                listed_as: listed_as.map(String::from),
                typed: PriceList::default(),
                all: listed.cloned().unwrap_or_default(),
            };
            providers.insert(name.clone(), prices);
        }
        for (name, own) in &settings.routes {
            let Some(price) = own.price else { continue };
            let route = RouteInfo::new(name).priced(price);
            let checked = route.check();
            checked.map_err(|error| error.under(format_args!("routes.{name:?}")))?;
            if let Some(model) = route.model()
                && let Some(provider) = providers.get_mut(route.provider())
            {
                provider.typed.insert(model, price);
                provider.all.insert(model, price);
            }
        }
        Ok(Self { catalog, providers })
    }

    /// `route` with the prices of its provider's models.
    pub(super) fn apply(&self, route: Route) -> Route {
        let Some(provider) = self.providers.get(route.provider()) else {
            return route;
        };
        // A price on `provider/*` is for every model, so it outranks the catalogue.
        if route.model().is_none() && route.price().is_some() {
            return route.price_list(&provider.typed);
        }
        route.price_list(&provider.all)
    }

    /// The catalogue's output caps for the models that `route` may send, as rows of the table of models.
    pub(super) fn output_caps(&self, route: &Route) -> impl Iterator<Item = Profile> {
        let provider = self.providers.get(route.provider());
        let listed_as = provider.and_then(|it| it.listed_as.as_deref());
        let caps = listed_as.into_iter();
        let caps = caps.flat_map(|name| self.catalog.output_caps(name));
        caps.filter(|(model, _)| route.model().is_none_or(|own| own == *model))
            .map(|(model, cap)| {
                let row = Profile::model(model).at(route.provider());
                row.max_output_tokens(u32::try_from(cap).unwrap_or(u32::MAX))
            })
    }
}

/// The provider's name in the catalogue: the one given, or else its own, its cloud's or its domain's.
fn listed_as<'a>(
    name: &'a str,
    provider: &'a ProviderSettings,
    catalog: &Catalog,
) -> Result<Option<&'a str>, ConfigError> {
    let is_listed = |name: &&str| catalog.prices(name).is_some();
    if let Some(given) = provider.listed_as.as_deref() {
        if !is_listed(&given) {
            let cause = format!("{given:?} is not a provider in the `catalog`");
            return Err(ConfigError::new("listed_as", cause));
        }
        return Ok(Some(given));
    }
    let candidates = [
        Some(name),
        provider.azure.as_ref().map(|_| "azure"),
        provider.vertex.as_ref().map(|_| "vertex"),
        provider.bedrock.as_ref().map(|_| "bedrock"),
        provider.base_url.as_deref().and_then(domain),
    ];
    Ok(candidates.into_iter().flatten().find(is_listed))
}

/// `anthropic` for `https://api.anthropic.com/v1`.
fn domain(url: &str) -> Option<&str> {
    let (_, address) = url.split_once("://")?;
    let host = address.split(['/', ':', '?']).next()?;
    if host == "generativelanguage.googleapis.com" {
        return Some("gemini");
    }
    host.rsplit('.').nth(1)
}
