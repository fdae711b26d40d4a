//! Reads the secrets that settings point to.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use llm_core::ConfigError;

/// Far more than any key or token, and little enough that a wrong path costs nothing.
const MAX_FILE_BYTES: u64 = 64 << 10;

/// The secret in the environment variable that `setting` names. `env` looks it up.
pub fn secret_from_env(
    setting: &str,
    variable: &str,
    env: impl Fn(&str) -> Option<String>,
) -> Result<String, ConfigError> {
    let value = env(variable).unwrap_or_default();
    if !value.trim().is_empty() {
        return Ok(value.trim().to_owned());
    }
    // Anything else is probably the secret itself, pasted in by mistake, and must not be quoted.
    let is_a_name = variable
        .bytes()
        .all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
    let cause = if is_a_name {
        format!("the environment variable {variable} is not set, or is empty")
    } else {
        "must be the name of an environment variable that is set, not the secret itself".to_owned()
    };
    Err(ConfigError::new(setting, cause))
}

/// The secret in the file that `setting` names, without a byte order mark or the white space around it.
///
/// Errors do not quote the path, which could be the secret itself, pasted in by mistake.
pub fn secret_from_file(setting: &str, path: &Path) -> Result<String, ConfigError> {
    let text = File::open(path)
        .and_then(|file| io::read_to_string(file.take(MAX_FILE_BYTES + 1)))
        .map_err(|error| ConfigError::new(setting, format!("the file cannot be read: {error}")))?;
    let secret = text.trim_start_matches('\u{feff}').trim();
    if secret.is_empty() {
        return Err(ConfigError::new(setting, "the file is empty"));
    }
    if text.len() as u64 > MAX_FILE_BYTES || secret.contains(char::is_control) {
        let cause = "the file must hold one key, on one line of at most 64 KiB";
        return Err(ConfigError::new(setting, cause));
    }
    Ok(secret.to_owned())
}
