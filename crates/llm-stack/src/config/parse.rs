use llm_core::ConfigError;
use serde::de::DeserializeOwned;

/// Reads TOML. An error names the key, the line and the cause, but does not quote the line: it might hold a secret.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, ConfigError> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let line = |error: &toml::de::Error| {
        let before = error.span().and_then(|span| text.as_bytes().get(..span.start)).unwrap_or_default();
        format!("line {}", before.iter().filter(|byte| **byte == b'\n').count() + 1)
    };
    let document =
        toml::Deserializer::parse(text).map_err(|error| ConfigError::new(line(&error), error.message()))?;
    serde_path_to_error::deserialize(document).map_err(|error| {
        ConfigError::new(
            error.path().to_string(),
            format!("{} ({})", error.inner().message(), line(error.inner())),
        )
    })
}

/// Looks up the secret in the environment variable that the setting `key` names.
pub fn secret_from_env(
    key: &str,
    variable: &str,
    env: impl Fn(&str) -> Option<String>,
) -> Result<String, ConfigError> {
    env(variable).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty()).ok_or_else(|| {
        // Anything else is likely the secret itself, pasted in by mistake.
        if variable.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_') {
            ConfigError::new(key, format!("the environment variable {variable} is not set, or is empty"))
        } else {
            ConfigError::new(
                key,
                "must be the name of an environment variable that is set, not the secret itself",
            )
        }
    })
}
