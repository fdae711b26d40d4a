//! Reads the members of an object in a request, and names those that nobody read.

use std::{borrow::Cow, fmt::Display};

use serde::Deserialize;
use serde_json::Number;

use super::{
    Block, Content, SAMPLING,
    losses::{Losses, identifier},
};
use crate::{
    json::{Object, Raw, edits::Entries, verbatim::Text},
    models::profile::Effort,
};

/// The members of an object that have not been taken yet. `null` counts as absent.
///
/// Whatever is left when this is dropped is noted as left out, so no reader can lose a member in silence.
pub(crate) struct Fields<'a> {
    /// The member that holds the object; empty at the top.
    holder: &'static str,
    is_item: bool,
    /// Whether `snake_case` names count as `camelCase` ones.
    folds_case: bool,
    members: Entries<'a>,
    pub(crate) source: Raw<'a>,
    pub(crate) losses: &'a Losses,
}

impl<'a> Fields<'a> {
    pub(crate) fn of_request(request: &'a Object, folds_case: bool, losses: &'a Losses) -> Self {
        let top = Self::top(folds_case, losses);
        top.child("", false, Raw::default(), request.values().collect())
    }

    /// An object with no members, from which to [`visit`](Self::visit) a list.
    pub(crate) fn top(folds_case: bool, losses: &'a Losses) -> Self {
        Self {
            holder: "",
            is_item: false,
            folds_case,
            members: Vec::new(),
            source: Raw::default(),
            losses,
        }
    }

    #[inline(always)]
    fn child(
        &self,
        holder: &'static str,
        is_item: bool,
        source: Raw<'a>,
        mut members: Entries<'a>,
    ) -> Self {
        members.retain(|(_, value)| value.json() != "null");
        if self.folds_case {
            fold_case(&mut members);
        }
        Self {
            holder,
            is_item,
            folds_case: self.folds_case,
            members,
            source,
            losses: self.losses,
        }
    }

    /// A member, which stays to be taken.
    #[inline]
    pub(crate) fn peek(&self, name: &str) -> Raw<'a> {
        let member = self.members.iter().find(|(key, _)| key == name);
        member.map_or_else(Raw::default, |(_, value)| *value)
    }

    /// Whether all members have been taken.
    pub(crate) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// The names of the members that are left.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.members.iter().map(|(name, _)| &**name)
    }

    #[inline(always)]
    pub(crate) fn raw(&mut self, name: &str) -> Option<Raw<'a>> {
        let at = self.members.iter().position(|(key, _)| key == name)?;
        Some(self.members.remove(at).1)
    }

    /// A member in a form that `read` does not know is unsupported rather than invalid, since a route on the
    /// caller's own API may take it.
    #[inline(always)]
    fn read<T>(&mut self, name: &str, read: impl FnOnce(Raw<'a>) -> Option<T>) -> Option<T> {
        let value = read(self.raw(name)?);
        if value.is_none() {
            self.refuse(name, " in this form");
        }
        value
    }

    pub(crate) fn get<T: Deserialize<'a>>(&mut self, name: &str) -> Option<T> {
        self.read(name, Raw::get)
    }

    #[inline]
    pub(crate) fn flag(&mut self, name: &str) -> bool {
        self.get(name) == Some(true)
    }

    /// A number of tokens. A negative one means "no limit" to the servers that take it.
    pub(crate) fn tokens(&mut self, name: &str) -> Option<u32> {
        let count: f64 = self.read(name, |raw| raw.text_or_json().parse().ok())?;
        (count >= 0.0).then_some(count as u32)
    }

    #[inline]
    pub(crate) fn text(&mut self, name: &str) -> Option<Text<'a>> {
        self.read(name, Text::of)
    }

    #[inline]
    pub(crate) fn text_or_empty(&mut self, name: &str) -> Text<'a> {
        self.text(name).unwrap_or_default()
    }

    pub(crate) fn required_text(&mut self, name: &str) -> Text<'a> {
        self.text(name).unwrap_or_else(|| {
            self.refuse(name, " being absent");
            Text::default()
        })
    }

    /// A keyword such as a `type`; empty if it is absent.
    #[inline]
    pub(crate) fn word(&mut self, name: &str) -> Cow<'a, str> {
        self.read(name, Raw::exact_text).unwrap_or_default()
    }

    /// A string or a list of them.
    pub(crate) fn texts(&mut self, name: &'static str) -> Vec<Text<'a>> {
        let mut texts = Vec::new();
        self.each(name, |item| texts.push(Text::of(item.source)));
        let texts: Option<Vec<_>> = texts.into_iter().collect();
        if texts.is_none() {
            self.refuse(name, " in this form");
        }
        texts.unwrap_or_default()
    }

    /// A nested object; one with no members if it is absent.
    pub(crate) fn object(&mut self, name: &'static str) -> Self {
        let object = self.read(name, |raw| Some((raw, raw.members()?)));
        let (source, members) = object.unwrap_or_default();
        self.child(name, false, source, members)
    }

    /// [`object`](Self::object), for a hint. In any other form it stays, to be left out.
    pub(crate) fn hint_object(&mut self, name: &'static str) -> Self {
        if self.peek(name).json().starts_with('{') {
            return self.object(name);
        }
        self.child(name, false, Raw::default(), Vec::new())
    }

    /// Gives each item of the list `name` to `read`. Any other value stands for a list of one.
    pub(crate) fn each(&mut self, name: &'static str, read: impl FnMut(Self)) {
        let list = self.raw(name).unwrap_or_default();
        self.visit(name, list, read);
    }

    pub(crate) fn visit(&self, holder: &'static str, list: Raw<'a>, mut read: impl FnMut(Self)) {
        list.visit_entries(|source, members| {
            if self.losses.admits_item() {
                read(self.child(holder, true, source, members));
            }
        });
    }

    /// Reads content that is a string or a list of typed blocks, which `read` knows by their type.
    pub(crate) fn blocks(
        &mut self,
        name: &'static str,
        mut read: impl FnMut(&str, &mut Self) -> Option<Content<'a>>,
    ) -> Vec<Block<'a>> {
        let content = self.raw(name).unwrap_or_default();
        if let Some(text) = Text::of(content).filter(|_| self.losses.admits_item()) {
            return vec![Block {
                source: content,
                ..Content::Text(text).into()
            }];
        }
        let mut blocks = Vec::with_capacity(1);
        self.visit(name, content, |mut block| {
            let cache_mark = block.raw("cache_control");
            let content = match Text::of(block.source) {
                Some(text) => Some(Content::Text(text)),
                None => read(&block.word("type"), &mut block),
            };
            blocks.extend(content.map(|content| Block {
                content,
                cache_mark,
                source: block.source,
            }));
        });
        blocks
    }

    /// The whole object, as history that only its own API can hold.
    pub(crate) fn record(&mut self, kind: &str) -> Content<'a> {
        self.ignore_the_rest();
        Content::Record(identifier(kind).into(), self.source)
    }

    /// The whole object, as content of a type that is not known.
    pub(crate) fn unknown(&mut self, kind: &str) -> Content<'a> {
        self.ignore_the_rest();
        Content::Unknown(identifier(kind).into(), self.source)
    }

    pub(crate) fn sampling(&mut self) -> Vec<(&'static str, Number)> {
        let numbers = SAMPLING.into_iter().filter_map(|(name, camel)| {
            let spelling = if self.folds_case { camel } else { name };
            Some((name, self.get(spelling)?))
        });
        numbers.collect()
    }

    pub(crate) fn effort(&mut self, name: &str) -> Option<Effort> {
        let effort = Effort::of_name(&self.raw(name)?.text());
        if effort.is_none() {
            self.losses.leave_out(self.path(name));
        }
        effort
    }

    /// Takes members that say nothing to a model or a caller, such as an item's position.
    #[inline]
    pub(crate) fn ignore(&mut self, names: &[&str]) {
        self.members.retain(|(name, _)| !names.contains(&&**name));
    }

    pub(crate) fn ignore_the_rest(&mut self) {
        self.members.clear();
    }

    /// Takes members that only state their default, which is given as JSON with no spaces.
    #[inline]
    pub(crate) fn ignore_defaults(&mut self, defaults: &[(&str, &str)]) {
        let is_same = |value: Raw<'_>, json: &str| {
            let bytes = value.json().bytes();
            bytes
                .filter(|it| !it.is_ascii_whitespace())
                .eq(json.bytes())
        };
        self.members.retain(|(key, value)| {
            !defaults
                .iter()
                .any(|(name, json)| key == name && is_same(*value, json))
        });
    }

    /// Refuses the request if it sets one of these members. A name that ends in `*` stands for all that begin so.
    pub(crate) fn refuse_any(&mut self, names: &[&str]) {
        let is_listed = |key: &str| {
            names.iter().any(|name| match name.strip_suffix('*') {
                Some(prefix) => key.starts_with(prefix),
                None => key == *name,
            })
        };
        for (name, value) in &self.members {
            if is_listed(name) && value.is_said() {
                self.refuse(name, "");
            }
        }
        self.members.retain(|(name, _)| !is_listed(name));
    }

    /// Refuses the request for a keyword, such as a `type`, that has no counterpart.
    pub(crate) fn refuse_value(&self, name: &str, value: &str) {
        self.refuse(name, format_args!(" `{}`", identifier(value)));
    }

    fn refuse(&self, name: &str, detail: impl Display) {
        self.losses
            .refuse(format_args!("`{}`{detail}", self.path(name)));
    }

    fn path(&self, name: &str) -> String {
        let joint = match (self.holder, self.is_item) {
            ("", _) => "",
            (_, true) => "[].",
            (_, false) => ".",
        };
        [self.holder, joint, identifier(name)].concat()
    }
}

impl Drop for Fields<'_> {
    fn drop(&mut self) {
        for (name, value) in &self.members {
            if !matches!(value.json(), "\"\"" | "[]" | "{}") {
                self.losses.leave_out(self.path(name));
            }
        }
    }
}

fn fold_case(members: &mut Entries<'_>) {
    for (name, _) in members {
        if name.bytes().any(|byte| byte == b'_') {
            *name = camel_case(name).into();
        }
    }
}

fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let mut camel = words.next().unwrap_or_default().to_owned();
    for word in words {
        let mut letters = word.chars();
        camel.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        camel.push_str(letters.as_str());
    }
    camel
}
