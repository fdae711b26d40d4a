//! The ways to give a route its key.

use std::{path::PathBuf, sync::Arc};

use http::header;
use llm_core::ConfigError;

use super::{Key, Route};
use crate::credential::{Token, TokenSource, secret_from_env};

impl Route {
    /// The route's own key, which replaces the caller's credentials.
    pub fn api_key(self, key: impl AsRef<str>) -> Self {
        let key = Token::api_key(key);
        if !key.is_well_formed() {
            let cause = "is empty or holds a control character";
            return self.with_error(ConfigError::new("api_key", cause));
        }
        self.with_key(Key::Fixed(key))
    }

    /// [`api_key`](Self::api_key), from the environment variable of this name.
    pub fn api_key_env(self, variable: &str) -> Self {
        match secret_from_env("api_key_env", variable, |name| std::env::var(name).ok()) {
            Ok(key) => self.api_key(key),
            Err(error) => self.with_error(error),
        }
    }

    /// [`api_key`](Self::api_key), from a file. A new key in the file takes effect within a second.
    pub fn api_key_file(self, path: impl Into<PathBuf>) -> Self {
        match TokenSource::file(path.into()) {
            Ok(source) => self.token_source(&source),
            Err(error) => self.with_error(error),
        }
    }

    /// Takes the key from `source` for each call.
    pub fn token_source(self, source: &TokenSource) -> Self {
        self.with_key(Key::Source(source.clone()))
    }

    /// This route once for each key, as `provider#1/model`, `provider#2/model` and so on.
    ///
    /// A chain takes the result as one group, in which each key has its own circuit, pause and limits.
    pub fn api_keys(self, keys: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Self> {
        let routes = keys.into_iter().map(|key| self.clone().api_key(key));
        let routes: Vec<_> = routes.collect();
        if routes.is_empty() {
            return vec![self.with_error(ConfigError::new("api_keys", "must not be empty"))];
        }
        Self::numbered(routes)
    }

    /// Gives copies of one route different names, if there are several.
    #[doc(hidden)]
    pub fn numbered(copies: Vec<Self>) -> Vec<Self> {
        if copies.len() == 1 {
            return copies;
        }
        let numbered = copies.into_iter().zip(1..);
        numbered
            .map(|(route, number)| route.change_info(|info| info.numbered(number)))
            .collect()
    }

    /// Sends the key in this header instead of the API's usual one. Azure takes `api-key`.
    pub fn api_key_header(self, name: &str) -> Self {
        self.change("api_key_header", |settings| {
            let name = name.parse().map_err(|_| "is not a header name")?;
            settings.key_header = Some((name, ""));
            Ok(())
        })
    }

    /// Sends the key as `authorization: Bearer`, whatever the API.
    #[doc(hidden)]
    pub fn key_as_bearer(mut self) -> Self {
        Arc::make_mut(&mut self.0).key_header = Some((header::AUTHORIZATION, "Bearer "));
        self
    }

    fn with_key(mut self, key: Key) -> Self {
        Arc::make_mut(&mut self.0).key = Some(key);
        self
    }
}
