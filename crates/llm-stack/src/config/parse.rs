use llm_core::ConfigError;
use serde::de::DeserializeOwned;

/// Reads TOML. An error names the key, the line and the cause, but does not quote the line: it might hold a secret.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, ConfigError> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let line = |error: &toml::de::Error| {
        let before = error
            .span()
            .and_then(|span| text.as_bytes().get(..span.start))
            .unwrap_or_default();
        format!(
            "line {}",
            before.iter().filter(|byte| **byte == b'\n').count() + 1
        )
    };
    let document = toml::Deserializer::parse(text)
        .map_err(|error| ConfigError::new(line(&error), error.message()))?;
    serde_path_to_error::deserialize(document).map_err(|error| {
        ConfigError::new(
            error.path().to_string(),
            format!("{} ({})", error.inner().message(), line(error.inner())),
        )
    })
}
