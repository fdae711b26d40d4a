use llm_core::ConfigError;
use llm_http::{Api, Route, TokenSource};

use super::identity::Environment;

/// What differs from one cloud to the next.
pub(super) trait Platform: Send + Sync {
    /// Points `route` at this cloud's endpoint for `api`.
    fn address(&self, route: Route, api: Api) -> Result<Route, ConfigError>;

    fn tokens(&self, environment: &Environment) -> TokenSource;
}

/// Checks a name that becomes part of a host, so that a typo cannot send a token to another domain.
pub(super) fn host_label<'a>(setting: &str, name: &'a str) -> Result<&'a str, ConfigError> {
    if name.is_empty() || name.contains(|it: char| !it.is_ascii_alphanumeric() && it != '-') {
        let cause = "must be a name of letters, digits and hyphens";
        return Err(ConfigError::new(setting, cause));
    }
    Ok(name)
}
