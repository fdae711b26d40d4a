use std::{net::IpAddr, sync::Arc};

use http::Uri;
use hyper_util::client::proxy::matcher::{Builder, Intercept, Matcher};
use llm_core::ConfigError;

/// Which proxy, if any, leads to each host.
#[derive(Clone)]
pub(super) struct Proxies(Arc<Matcher>);

impl Proxies {
    /// Reads the usual variables, each in upper case or else in lower case.
    pub(super) fn from_variables(
        read: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, ConfigError> {
        let value = |name: &str| {
            let values = [read(name), read(&name.to_lowercase())]
                .into_iter()
                .flatten();
            let mut values = values.map(|value| value.trim().to_owned());
            values.find(|value| !value.is_empty()).unwrap_or_default()
        };
        let url = |name| checked(name, value(name));
        let proxies = Matcher::builder()
            .all(url("ALL_PROXY")?)
            .https(url("HTTPS_PROXY")?);
        // Under CGI, a client's `Proxy` header arrives as HTTP_PROXY.
        let http = if read("REQUEST_METHOD").is_none() {
            url("HTTP_PROXY")?
        } else {
            String::new()
        };
        Ok(Self::of(proxies.http(http).no(value("NO_PROXY"))))
    }

    pub(super) fn only(url: Option<&str>) -> Result<Self, ConfigError> {
        let url = checked("proxy", url.unwrap_or_default().to_owned())?;
        Ok(Self::of(Matcher::builder().all(url)))
    }

    fn of(proxies: Builder) -> Self {
        Self(Arc::new(proxies.build_lossy()))
    }

    pub(super) fn to(&self, target: &Uri) -> Option<Intercept> {
        self.0.intercept(target)
    }
}

/// The matcher would skip a URL that it cannot read, and so go around the proxy.
fn checked(key: &str, url: String) -> Result<String, ConfigError> {
    let proxy = Proxies::of(Matcher::builder().all(&url)).to(&Uri::from_static("http://any"));
    match proxy.as_ref().and_then(|proxy| proxy.uri().scheme_str()) {
        Some("http" | "https" | "socks5" | "socks5h") => Ok(url),
        _ if url.is_empty() => Ok(url),
        _ => Err(ConfigError::new(
            key,
            "must be an http, https, socks5 or socks5h URL",
        )),
    }
}

pub(super) fn is_loopback(target: &Uri) -> bool {
    let host = target
        .host()
        .unwrap_or_default()
        .trim_matches(['[', ']'])
        .trim_end_matches('.');
    if let Ok(ip) = host.parse::<IpAddr>() {
        return ip.to_canonical().is_loopback() || ip.is_unspecified();
    }
    let top_level = host.rsplit('.').next().unwrap_or(host);
    top_level.eq_ignore_ascii_case("localhost")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxies(variables: &[(&str, &str)]) -> Result<Proxies, ConfigError> {
        Proxies::from_variables(|name| {
            Some(variables.iter().find(|(key, _)| *key == name)?.1.to_owned())
        })
    }

    #[test]
    fn variables_choose_the_proxy() {
        let proxies = proxies(&[
            ("HTTPS_PROXY", ""),
            ("https_proxy", "secure:1"),
            ("ALL_PROXY", "socks5h://rest:2"),
            ("NO_PROXY", "inside.test, 10.0.0.0/8"),
        ])
        .unwrap();
        let to = |target| {
            proxies
                .to(&Uri::from_static(target))
                .map(|proxy| proxy.uri().to_string())
        };
        assert_eq!(
            to("https://provider.test").as_deref(),
            Some("http://secure:1/")
        );
        assert_eq!(
            to("http://provider.test").as_deref(),
            Some("socks5h://rest:2/")
        );
        assert_eq!(to("https://llm.inside.test"), None);
        assert_eq!(to("http://10.1.2.3:8000"), None);
    }

    #[test]
    fn an_unusable_variable_is_named_but_not_quoted() {
        let error = proxies(&[("HTTP_PROXY", "ftp://me:hunter2@proxy")])
            .err()
            .unwrap()
            .to_string();
        assert!(
            error.contains("HTTP_PROXY") && !error.contains("hunter2"),
            "{error}"
        );
    }

    #[test]
    fn loopback_has_many_names() {
        for target in [
            "http://localhost:1",
            "http://A.LocalHost.",
            "http://127.9.0.1",
            "https://[::1]:2",
        ] {
            assert!(is_loopback(&Uri::from_static(target)), "{target}");
        }
        assert!(!is_loopback(&Uri::from_static(
            "http://localhost.provider.test"
        )));
    }
}
