/// Applies settings that may be absent, in a chain of setters.
pub(crate) trait Set: Sized {
    fn set_some<T>(self, value: Option<T>, setter: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => setter(self, value),
            None => self,
        }
    }

    #[cfg(feature = "toml")]
    fn set_time(
        self,
        time: Option<impl Into<std::time::Duration>>,
        setter: impl FnOnce(Self, std::time::Duration) -> Self,
    ) -> Self {
        self.set_some(time.map(Into::into), setter)
    }

    #[cfg(feature = "toml")]
    fn try_set<T, E>(
        self,
        value: Option<T>,
        setter: impl FnOnce(Self, T) -> Result<Self, E>,
    ) -> Result<Self, E> {
        match value {
            Some(value) => setter(self, value),
            None => Ok(self),
        }
    }
}

impl<L> Set for L {}
