use llm_core::{Failure, Kind};
use llm_wire::json::{Object, Raw};
use serde::Deserialize;

use crate::translate::{prompt::Str, unsupported};

/// The members of an object that nobody has taken yet. `null` counts as absent.
///
/// What cannot be read is `unsupported` rather than invalid, since a route on the caller's API may take it.
pub(super) struct Fields<'a> {
    /// The name of the member that holds the object; empty at the top.
    place: &'static str,
    members: Vec<(Str<'a>, Raw<'a>)>,
}

impl<'a> Fields<'a> {
    pub(super) fn of_request(request: &'a Object) -> Result<Self, Failure> {
        if !request
            .raw("messages")
            .is_some_and(|messages| messages.starts_with(b"["))
        {
            return Err(Failure::new(
                Kind::InvalidRequest,
                "the request needs a list of `messages`",
            ));
        }
        Ok(Self {
            place: "",
            members: request.values().collect(),
        })
    }

    fn new(place: &'static str, mut members: Vec<(Str<'a>, Raw<'a>)>) -> Self {
        members.retain(|(_, value)| value.json() != "null");
        Self { place, members }
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.members.iter().position(|(key, _)| key == name)
    }

    pub(super) fn is_text(&self, name: &str) -> bool {
        self.find(name)
            .is_some_and(|at| self.members[at].1.is_text())
    }

    pub(super) fn take_raw(&mut self, name: &str) -> Option<Raw<'a>> {
        self.find(name).map(|at| self.members.remove(at).1)
    }

    pub(super) fn require_raw(&mut self, name: &str) -> Result<Raw<'a>, Failure> {
        self.take_raw(name).ok_or_else(|| self.missing(name))
    }

    fn take_with<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(Raw<'a>) -> Option<T>,
    ) -> Result<Option<T>, Failure> {
        self.take_raw(name)
            .map(|value| read(value).ok_or_else(|| self.misshapen(name)))
            .transpose()
    }

    pub(super) fn take<T: Deserialize<'a>>(&mut self, name: &str) -> Result<Option<T>, Failure> {
        self.take_with(name, Raw::get)
    }

    pub(super) fn require<T: Deserialize<'a>>(&mut self, name: &str) -> Result<T, Failure> {
        self.take(name)?.ok_or_else(|| self.missing(name))
    }

    pub(super) fn text(&mut self, name: &str) -> Result<Str<'a>, Failure> {
        self.optional_text(name)?.ok_or_else(|| self.missing(name))
    }

    pub(super) fn optional_text(&mut self, name: &str) -> Result<Option<Str<'a>>, Failure> {
        self.take_with(name, Raw::exact_text)
    }

    /// A string or a list of them.
    pub(super) fn texts(&mut self, name: &str) -> Result<Vec<Str<'a>>, Failure> {
        if self.is_text(name) {
            return Ok(vec![self.text(name)?]);
        }
        let texts = self.take_with(name, |list| {
            list.items()?.into_iter().map(Raw::exact_text).collect()
        })?;
        Ok(texts.unwrap_or_default())
    }

    pub(super) fn flag(&mut self, name: &str) -> Result<bool, Failure> {
        Ok(self.take(name)? == Some(true))
    }

    /// Reads the object `name`, all of whose members `read` must take.
    pub(super) fn within<T>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Result<Option<T>, Failure> {
        self.take_with(name, Raw::members)?
            .map(|members| Self::new(name, members).read_all(read))
            .transpose()
    }

    /// [`within`](Self::within), for an object that must be there.
    pub(super) fn inside<T>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.within(name, read)?.ok_or_else(|| self.missing(name))
    }

    /// [`within`](Self::within), for each object in a list.
    pub(super) fn each<T>(
        &mut self,
        name: &'static str,
        mut read: impl FnMut(&mut Self) -> Result<T, Failure>,
    ) -> Result<Vec<T>, Failure> {
        let (mut all, mut failure) = (Vec::new(), None);
        let mut read_one = |members| {
            if failure.is_none() {
                all.extend(
                    Self::new(name, members)
                        .read_all(&mut read)
                        .map_err(|it| failure = Some(it)),
                );
            }
        };
        self.take_with(name, |list| list.visit_objects(&mut read_one).then_some(()))?;
        failure.map_or(Ok(all), Err)
    }

    pub(super) fn read_all<T>(
        mut self,
        read: impl FnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let value = read(&mut self)?;
        self.members
            .first()
            .map_or(Ok(value), |(name, _)| Err(unsupported(self.path(name))))
    }

    /// Drops members that do not bear on what the answer means.
    pub(super) fn ignore(&mut self, names: &[&str]) {
        self.members.retain(|(name, _)| !names.contains(&&**name));
    }

    pub(super) fn ignore_the_rest(&mut self) {
        self.members.clear();
    }

    /// Drops members that only state their default, given as JSON with no spaces.
    pub(super) fn ignore_defaults(&mut self, defaults: &[(&str, &str)]) {
        let same = |value: Raw<'_>, json: &str| {
            value
                .json()
                .bytes()
                .filter(|it| !it.is_ascii_whitespace())
                .eq(json.bytes())
        };
        self.members.retain(|(key, value)| {
            !defaults
                .iter()
                .any(|(name, json)| key == name && same(*value, json))
        });
    }

    /// Refuses a kind of thing, such as a `type`, that has no counterpart.
    pub(super) fn unknown(&self, name: &str, value: &str) -> Failure {
        unsupported(format_args!("{} `{}`", self.path(name), identifier(value)))
    }

    fn misshapen(&self, name: &str) -> Failure {
        unsupported(format_args!("{} in this form", self.path(name)))
    }

    fn missing(&self, name: &str) -> Failure {
        unsupported(format_args!("a request that lacks {}", self.path(name)))
    }

    fn path(&self, name: &str) -> String {
        format!(
            "`{}{}{}`",
            self.place,
            if self.place.is_empty() { "" } else { "." },
            identifier(name)
        )
    }
}

/// The caller's word if it is a mere name. Causes are logged, so free text stays out of them.
fn identifier(word: &str) -> &str {
    let is_name = word.len() <= 48
        && word
            .bytes()
            .all(|it| it.is_ascii_alphanumeric() || b"_-.".contains(&it));
    if is_name { word } else { "?" }
}
