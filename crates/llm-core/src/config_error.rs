use std::fmt;

/// A setting that cannot work. It names the key and the cause, never a secret.
#[derive(Clone, PartialEq, Eq)]
pub struct ConfigError {
    key: String,
    cause: String,
}

impl ConfigError {
    /// An error about the setting `key`.
    pub fn new(key: impl Into<String>, cause: impl fmt::Display) -> Self {
        Self {
            key: key.into(),
            cause: cause.to_string(),
        }
    }

    /// Places the setting in the table `parent`.
    #[doc(hidden)]
    pub fn under(self, parent: impl fmt::Display) -> Self {
        Self {
            key: format!("{parent}.{}", self.key),
            ..self
        }
    }

    /// Names the file that the setting is in.
    #[doc(hidden)]
    pub fn in_file(self, path: &std::path::Path) -> Self {
        Self {
            key: format!("{}: {}", path.display(), self.key),
            ..self
        }
    }

    /// The dotted path of the setting.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// What is wrong with it.
    pub fn cause(&self) -> &str {
        &self.cause
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.key, self.cause)
    }
}

impl std::error::Error for ConfigError {}

// `?` in `main` prints `Debug`, and a person reads it.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
