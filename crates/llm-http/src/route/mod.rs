mod keys;

use std::{fmt, sync::Arc};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Uri, request::Parts};
use llm_core::{ConfigError, Failure, Price, PriceList, RouteInfo};
use llm_wire::{Api, Signals, Wire, json::Object};
use serde::Serialize;

use crate::credential::{Token, TokenSource};

/// One model at one provider. Clones are cheap.
///
/// A route changes only what it names: the rest of the caller's request goes out as it came. A wrong value
/// is reported by the layer or stack that is given the route.
///
/// ```
/// use llm_http::Route;
///
/// let hosted = Route::openai("gpt-5.5").api_key("sk-example");
/// let local = Route::new("local/qwen3").base_url("http://127.0.0.1:8000/v1").set("temperature", 0.2);
/// assert_eq!((hosted.name(), local.model()), ("openai/gpt-5.5", Some("qwen3")));
/// ```
#[derive(Clone)]
pub struct Route(pub(crate) Arc<Settings>);

#[derive(Clone)]
pub(crate) struct Settings {
    info: RouteInfo,
    api: Option<Api>,
    only_wire: Option<Wire>,
    aliases: Vec<String>,
    pub(crate) base_url: Option<Uri>,
    pub(crate) key: Option<Key>,
    /// The header for the key and what goes before the key, if not the API's usual ones.
    pub(crate) key_header: Option<(HeaderName, &'static str)>,
    headers: HeaderMap,
    /// Top-level members of the request, as JSON; `None` removes one.
    pub(crate) overrides: Vec<(String, Option<Bytes>)>,
    pub(crate) signals: Option<Signals>,
    pub(crate) rewrite: Option<Arc<dyn Rewrite>>,
}

#[derive(Clone)]
pub(crate) enum Key {
    Fixed(Token),
    Source(TokenSource),
}

/// The last change to an addressed request, for a platform that serves an API under paths of its own.
#[doc(hidden)]
pub trait Rewrite: Send + Sync + 'static {
    /// Edits the head, and returns the body if that changes too.
    fn rewrite(&self, head: &mut Parts, body: Option<Object>) -> Result<Option<Object>, Failure>;
}

impl Route {
    /// A route named `provider/model`, split at the first slash. With `provider/*`, or without a slash, the
    /// request keeps its own model.
    pub fn new(name: impl AsRef<str>) -> Self {
        Self(Arc::new(Settings {
            info: RouteInfo::new(name),
            api: None,
            only_wire: None,
            aliases: Vec::new(),
            base_url: None,
            key: None,
            key_header: None,
            headers: HeaderMap::new(),
            overrides: Vec::new(),
            signals: None,
            rewrite: None,
        }))
    }

    /// `openai/MODEL`, at OpenAI's public address.
    pub fn openai(model: &str) -> Self {
        Self::new(format!("openai/{model}"))
            .api(Api::OpenAi)
            .base_url("https://api.openai.com/v1")
    }

    /// `anthropic/MODEL`, at Anthropic's public address.
    pub fn anthropic(model: &str) -> Self {
        Self::new(format!("anthropic/{model}"))
            .api(Api::Anthropic)
            .base_url("https://api.anthropic.com")
    }

    /// `gemini/MODEL`, at Google's public address.
    pub fn gemini(model: &str) -> Self {
        let route = Self::new(format!("gemini/{model}")).api(Api::Gemini);
        route.base_url("https://generativelanguage.googleapis.com")
    }

    /// The API that the route speaks. By default it is the caller's.
    pub fn api(self, api: Api) -> Self {
        self.change("wire", |settings| {
            settings.api = Some(api);
            settings.only_wire = None;
            Ok(())
        })
    }

    /// The only format that the route speaks, for a provider that has just one of OpenAI's chat and Responses.
    pub fn wire(self, wire: Wire) -> Self {
        self.api(wire.api()).change("wire", |settings| {
            settings.only_wire = Some(wire);
            Ok(())
        })
    }

    /// Another name by which requests ask for the route's model, such as the model behind a deployment.
    pub fn alias(self, name: impl Into<String>) -> Self {
        self.change("alias", |settings| {
            settings.aliases.push(name.into());
            Ok(())
        })
    }

    /// The address as the vendor's SDK takes it: with `/v1` for OpenAI, without for Anthropic and Gemini.
    /// A query, such as Azure's `api-version`, is sent with every call.
    pub fn base_url(self, url: impl AsRef<str>) -> Self {
        self.change("base_url", |settings| {
            let url = url.as_ref().trim().parse::<Uri>().ok();
            let url = url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
            let url = url.ok_or("must be a URL that starts with http:// or https://")?;
            if url
                .authority()
                .is_some_and(|authority| authority.as_str().contains('@'))
            {
                return Err("must not hold a user name or password");
            }
            settings.base_url = Some(url);
            Ok(())
        })
    }

    /// Has `rewrite` make the last change to each request.
    #[doc(hidden)]
    pub fn rewrite(mut self, rewrite: impl Rewrite) -> Self {
        Arc::make_mut(&mut self.0).rewrite = Some(Arc::new(rewrite));
        self
    }

    /// Adds a header to every call.
    pub fn header(self, name: &str, value: &str) -> Self {
        self.change("headers", |settings| {
            let name: HeaderName = name
                .parse()
                .map_err(|_| "holds a name that is not a header name")?;
            let mut value: HeaderValue = value.parse().map_err(|_| "holds a control character")?;
            value.set_sensitive(true);
            settings.headers.insert(name, value);
            Ok(())
        })
    }

    /// Sets a top-level member of every request for the route's model, in the route's own wire format. Token counts
    /// and compactions are left alone.
    pub fn set(self, member: impl Into<String>, value: impl Serialize) -> Self {
        self.change("set", |settings| {
            let value = serde_json::to_vec(&value).map_err(|_| "holds a value that is not JSON")?;
            settings.overrides.push((member.into(), Some(value.into())));
            Ok(())
        })
    }

    /// Removes a top-level member from every request, such as a `temperature` that the model rejects.
    pub fn remove(self, member: impl Into<String>) -> Self {
        self.change("remove", |settings| {
            settings.overrides.push((member.into(), None));
            Ok(())
        })
    }

    /// What this route's errors mean, ahead of the built-in signals.
    pub fn signals(self, signals: Signals) -> Self {
        self.change("signals", |settings| {
            settings.signals = Some(signals);
            Ok(())
        })
    }

    /// What the route charges, for reports, budgets and ordering by price.
    pub fn priced(self, price: Price) -> Self {
        self.change_info(|info| info.priced(price))
    }

    /// The prices of the provider's models, for a route that has no price of its own or that sends another model.
    pub fn price_list(self, prices: &PriceList) -> Self {
        self.change_info(|info| info.price_list(prices))
    }

    /// `request` with the members that the route sets or removes.
    pub(crate) fn overridden(&self, mut request: Object) -> Object {
        for (name, value) in &self.0.overrides {
            match value {
                Some(value) => request.set_raw(name, value.clone()),
                None => request.remove(name),
            }
        }
        request
    }

    /// Keeps `error` for [`check`](Self::check), unless there was an earlier one.
    #[doc(hidden)]
    pub fn with_error(self, error: ConfigError) -> Self {
        self.change_info(|info| info.with_error(error))
    }

    fn change(
        mut self,
        key: &str,
        edit: impl FnOnce(&mut Settings) -> Result<(), &'static str>,
    ) -> Self {
        match edit(Arc::make_mut(&mut self.0)) {
            Ok(()) => self,
            Err(cause) => self.with_error(ConfigError::new(key, cause)),
        }
    }

    fn change_info(mut self, edit: impl FnOnce(RouteInfo) -> RouteInfo) -> Self {
        let settings = Arc::make_mut(&mut self.0);
        settings.info = edit(settings.info.clone());
        self
    }

    /// Reports the first wrong value that the route was given.
    pub fn check(&self) -> Result<(), ConfigError> {
        self.0.info.check()
    }

    /// `provider/model`.
    pub fn name(&self) -> &str {
        self.0.info.name()
    }

    /// The name up to the first slash, without a key's number.
    pub fn provider(&self) -> &str {
        self.0.info.provider()
    }

    /// The name after the first slash; `None` if the route keeps the request's model.
    pub fn model(&self) -> Option<&str> {
        self.0.info.model()
    }

    /// Whether `name` is its model or one of its [aliases](Self::alias).
    pub(crate) fn is_known_as(&self, name: &str) -> bool {
        self.model() == Some(name) || self.0.aliases.iter().any(|alias| alias == name)
    }

    /// Whether it takes a request on `wire` without translation.
    #[doc(hidden)]
    pub fn speaks(&self, wire: Wire) -> bool {
        // Chat and Responses are the only formats that one API has for the same job.
        let format = match wire {
            Wire::OpenAiChat | Wire::OpenAiResponses => Some(wire),
            Wire::OpenAiCompaction | Wire::OpenAiTokenCount => Some(Wire::OpenAiResponses),
            _ => None,
        };
        let is_in_api = self.0.api.is_none_or(|api| api == wire.api());
        is_in_api
            && format
                .zip(self.0.only_wire)
                .is_none_or(|(format, only)| format == only)
    }

    /// The only format that it speaks, if it was [given one](Self::wire).
    #[doc(hidden)]
    pub fn spoken_wire(&self) -> Option<Wire> {
        self.0.only_wire
    }

    /// The API that the route was said to speak.
    #[doc(hidden)]
    pub fn spoken_api(&self) -> Option<Api> {
        self.0.api
    }

    /// The host and port of its base URL.
    #[doc(hidden)]
    pub fn authority(&self) -> Option<&str> {
        Some(self.0.base_url.as_ref()?.authority()?.as_str())
    }

    /// The headers that it adds to every call.
    #[doc(hidden)]
    pub fn headers(&self) -> &HeaderMap {
        &self.0.headers
    }

    /// The members that it [sets](Self::set), as JSON text, or [removes](Self::remove).
    #[doc(hidden)]
    pub fn overrides(&self) -> impl Iterator<Item = (&str, Option<&[u8]>)> {
        self.0
            .overrides
            .iter()
            .map(|(member, json)| (member.as_str(), json.as_deref()))
    }

    /// What the route charges, if that is known.
    pub fn price(&self) -> Option<&Price> {
        self.0.info.price()
    }

    /// What shapes the route's answers: its name, API, address, headers and overrides, but not its key.
    ///
    /// Keys in a shared cache are made from these bytes, so a change to them loses every stored answer.
    pub(crate) fn identity(&self) -> Vec<Vec<u8>> {
        let Settings {
            info,
            api,
            base_url,
            headers,
            overrides,
            ..
        } = &*self.0;
        let mut described = format!("{:?} {api:?} {base_url:?} {overrides:?}", info.name());
        if let Some(wire) = self.0.only_wire {
            described += &format!(" {wire:?}");
        }
        let headers = headers
            .iter()
            .flat_map(|(name, value)| [name.as_ref(), value.as_bytes()]);
        headers
            .chain([described.as_bytes()])
            .map(<[u8]>::to_vec)
            .collect()
    }
}

impl AsRef<RouteInfo> for Route {
    fn as_ref(&self) -> &RouteInfo {
        &self.0.info
    }
}

impl From<Route> for RouteInfo {
    fn from(route: Route) -> Self {
        route.0.info.clone()
    }
}

impl From<&str> for Route {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl fmt::Debug for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Route").field(&self.name()).finish()
    }
}
