use std::{
    fmt,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use tokio::time::Instant;

use crate::{ConfigError, Price, PriceList, lock};

/// A route's name and price: all that a layer knows of it on any protocol. Clones are cheap.
///
/// A chain on your own types is made of these. An HTTP `Route` converts into one.
#[derive(Clone)]
pub struct RouteInfo(Arc<Fields>);

#[derive(Clone)]
struct Fields {
    name: Arc<str>,
    price: Option<Price>,
    price_list: PriceList,
    error: Option<ConfigError>,
    standing: Arc<Standing>,
}

/// What a breaker or a chain has found out about a route, for the other layers that hold it.
#[derive(Default)]
struct Standing {
    unusable_until: Mutex<Option<Instant>>,
    is_expected_to_work: AtomicBool,
}

impl RouteInfo {
    /// What reports and circuits call the backend where no chain chose a route.
    pub const UNNAMED: &str = "backend";

    /// A route named `provider/model`, split at the first slash.
    pub fn new(name: impl AsRef<str>) -> Self {
        let name = name.as_ref();
        let route = Self(Arc::new(Fields {
            name: name.into(),
            price: None,
            price_list: PriceList::default(),
            error: None,
            standing: Arc::default(),
        }));
        // The name goes into headers, where commas separate the attempts of a trail.
        let fits_header = !name.contains(|it: char| it == ',' || it.is_control());
        if fits_header && !name.is_empty() && !name.starts_with('/') && !name.ends_with('/') {
            return route;
        }
        let cause = "must be `provider/model`, with no comma or control character";
        route.with_error(ConfigError::new("name", cause))
    }

    /// Says what the route charges, for reports, budgets and ordering by price.
    pub fn priced(mut self, price: Price) -> Self {
        if !price.is_valid() {
            return self.with_error(ConfigError::new("price", "must be finite and not negative"));
        }
        Arc::make_mut(&mut self.0).price = Some(price);
        self
    }

    /// Gives the prices of the provider's models, for a route that has no price of its own or that sends another model.
    pub fn price_list(mut self, prices: &PriceList) -> Self {
        if !prices.is_valid() {
            return self.with_error(ConfigError::new("price", "must be finite and not negative"));
        }
        Arc::make_mut(&mut self.0).price_list = prices.clone();
        self
    }

    /// This route for the `number`th of several keys: `provider#2/model`.
    #[doc(hidden)]
    pub fn numbered(mut self, number: usize) -> Self {
        let name = self.name();
        let (provider, rest) = name.split_at(name.find('/').unwrap_or(name.len()));
        let name = format!("{provider}#{number}{rest}");
        let fields = Arc::make_mut(&mut self.0);
        fields.name = name.into();
        fields.standing = Arc::default();
        self
    }

    /// Keeps `error` for [`check`](Self::check), unless there was an earlier one.
    #[doc(hidden)]
    pub fn with_error(mut self, error: ConfigError) -> Self {
        Arc::make_mut(&mut self.0).error.get_or_insert(error);
        self
    }

    /// Reports the first wrong value that the route was given.
    pub fn check(&self) -> Result<(), ConfigError> {
        self.0.error.clone().map_or(Ok(()), Err)
    }

    /// `provider/model`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The name up to the first slash, without a key's number.
    pub fn provider(&self) -> &str {
        let name = self.name();
        name.split(['/', '#']).next().unwrap_or(name)
    }

    /// The name after the first slash; `None` for `provider/*`, which keeps the request's model.
    pub fn model(&self) -> Option<&str> {
        let (_, model) = self.name().split_once('/')?;
        (model != "*").then_some(model)
    }

    /// What the route charges, if that is known.
    pub fn price(&self) -> Option<&Price> {
        let listed = || self.0.price_list.get(self.model()?);
        self.0.price.as_ref().or_else(listed)
    }

    /// Whether the route has a price, or prices for the models that requests may name.
    #[doc(hidden)]
    pub fn is_priced(&self) -> bool {
        self.price().is_some() || (self.model().is_none() && !self.0.price_list.is_empty())
    }

    /// The price of a call that sends `model`, which is looked at only if there is a list of prices.
    #[doc(hidden)]
    pub fn price_of(&self, model: impl FnOnce() -> Option<String>) -> Option<Price> {
        if self.0.price_list.is_empty() {
            return self.0.price;
        }
        let other_model = model().filter(|model| self.model() != Some(model));
        let listed = other_model.and_then(|model| self.0.price_list.get(&model));
        listed.or(self.price()).copied()
    }

    /// Whether the route takes calls, as far as its breaker has said.
    #[doc(hidden)]
    pub fn is_usable(&self) -> bool {
        lock(&self.0.standing.unusable_until).is_none_or(|until| until <= Instant::now())
    }

    /// Tells every holder of this route that it takes no calls before `until`, or with `None` that it is back.
    #[doc(hidden)]
    pub fn set_unusable_until(&self, until: Option<Instant>) {
        *lock(&self.0.standing.unusable_until) = until;
    }

    /// Whether a rejection of the route's credential is an outage, rather than a mistake in the set-up.
    #[doc(hidden)]
    pub fn is_expected_to_work(&self) -> bool {
        self.0.standing.is_expected_to_work.load(Relaxed)
    }

    /// Says that the route has answered, or is one of several in a group.
    #[doc(hidden)]
    pub fn expect_to_work(&self) {
        self.0.standing.is_expected_to_work.store(true, Relaxed);
    }
}

impl AsRef<Self> for RouteInfo {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl From<&str> for RouteInfo {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl fmt::Debug for RouteInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Route").field(&self.name()).finish()
    }
}
