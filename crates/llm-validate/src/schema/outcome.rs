use std::fmt;

use super::Exhausted;

/// What a check makes of a value.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Fit {
    Fits,
    /// No breach was found, but some part of the check could not be run.
    Undecided,
    /// It does not fit. The text says where and why, without quoting values.
    Breach(String),
}

impl Fit {
    /// The joint result of several checks, which stop at the first breach.
    pub(crate) fn all(
        checks: impl IntoIterator<Item = Result<Self, Uncheckable>>,
    ) -> Result<Self, Uncheckable> {
        let mut joint = Self::Fits;
        for fit in checks {
            match fit? {
                Self::Fits => {}
                Self::Undecided => joint = Self::Undecided,
                breach @ Self::Breach(_) => return Ok(breach),
            }
        }
        Ok(joint)
    }

    /// Puts `summary` before the description of a breach.
    pub(crate) fn about(self, summary: &str) -> Self {
        match self {
            Self::Breach(detail) => Self::Breach(format!("{summary}: {detail}")),
            other => other,
        }
    }
}

/// Why a schema could not be compiled, or a value could not be judged by it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Uncheckable {
    /// It takes more work than was allowed. A larger allowance may be enough.
    TooCostly,
    /// The schema is malformed, or needs something that is not supported. The text may quote it.
    Unsupported(String),
}

impl Uncheckable {
    pub(super) fn unsupported(cause: impl fmt::Display) -> Self {
        Self::Unsupported(shorten(&cause.to_string()))
    }
}

impl From<Exhausted> for Uncheckable {
    fn from(_: Exhausted) -> Self {
        Self::TooCostly
    }
}

impl fmt::Display for Uncheckable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooCostly => f.write_str("it takes too much work"),
            Self::Unsupported(cause) => f.write_str(cause),
        }
    }
}

/// The start of a message that may quote a large part of a schema.
pub(super) fn shorten(message: &str) -> String {
    message.chars().take(400).collect()
}
