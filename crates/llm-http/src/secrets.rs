//! Finds a route's keys in text, whether whole, masked or cut short.
//!
//! A caller can make a provider quote any text, and sees whether it was hidden. So what is hidden depends only on
//! a whole key, on a long stretch of it, or on the four characters at either end, which providers show anyway.
//! Nobody can work out the rest piece by piece.

use http::Uri;
use llm_core::{Failure, Kind};
use percent_encoding::percent_decode_str;

use crate::{
    credential::{may_hold_secret, query_pairs},
    route::{Key, Route},
};

const HIDDEN: &str = "[redacted]";
/// A shorter key is a placeholder such as `none`, which may well be part of an ordinary word.
const SHORTEST_SECRET: usize = 8;
/// How many characters providers show at each end of a key.
const END: usize = 4;
/// A word that shares this many characters with the start of a key is no coincidence.
const LONG_START: usize = 16;

/// The secrets that a route sends.
pub(crate) struct Secrets {
    keys: Vec<String>,
    /// Only an error about the key names it by its end, as in "the key ending in wxyz".
    is_about_key: bool,
}

/// Hides `route`'s keys in a failure's message.
pub(crate) fn hide_in(failure: &mut Failure, route: &Route) {
    if let Some(secrets) = Secrets::of(route, failure) {
        secrets.hide_in_failure(failure);
    }
}

impl Secrets {
    /// What to hide in `failure` and in the reply behind it; `None` if the route has no secret.
    pub(crate) fn of(route: &Route, failure: &Failure) -> Option<Self> {
        let mut keys = match &route.0.key {
            Some(Key::Fixed(key)) => vec![key.secret().to_owned()],
            Some(Key::Source(source)) => {
                let tokens = source.recent();
                tokens.iter().map(|it| it.secret().to_owned()).collect()
            }
            None => Vec::new(),
        };
        keys.extend(header_secrets(route));
        keys.extend(route.0.base_url.iter().flat_map(query_secrets));
        keys.retain(|key| !key.is_empty());
        // A key that holds another must be replaced first.
        keys.sort_by_key(|key| usize::MAX - key.len());
        let is_about_key = failure.kind() == Kind::Auth;
        (!keys.is_empty()).then_some(Self { keys, is_about_key })
    }

    pub(crate) fn hide_in_failure(&self, failure: &mut Failure) {
        if let Some(message) = self.hide(failure.message()) {
            *failure = failure.clone().with_message(message);
        }
    }

    /// `text` without the keys; `None` if it quotes none.
    pub(crate) fn hide(&self, text: &str) -> Option<String> {
        let mut without_whole_keys = text.to_owned();
        for key in self.long_keys() {
            without_whole_keys = without_whole_keys.replace(key, HIDDEN);
        }
        let ends_word = |it: char| !it.is_ascii_alphanumeric() && !"-_.*•…%".contains(it);
        let mut hidden = String::with_capacity(text.len());
        for piece in without_whole_keys.split_inclusive(ends_word) {
            let word = piece.trim_end_matches(ends_word).trim_end_matches('.');
            hidden.push_str(if self.shows_key(word) { HIDDEN } else { word });
            hidden.push_str(&piece[word.len()..]);
        }
        (hidden != text).then_some(hidden)
    }

    pub(crate) fn is_whole_key_in(&self, text: &str) -> bool {
        self.long_keys().any(|key| text.contains(key))
    }

    fn long_keys(&self) -> impl Iterator<Item = &str> {
        let keys = self.keys.iter().map(String::as_str);
        keys.filter(|key| key.len() >= SHORTEST_SECRET)
    }

    fn shows_key(&self, word: &str) -> bool {
        if self.keys.iter().any(|key| key == word) {
            return self.is_about_key || looks_generated(word);
        }
        if word.contains('%') && self.is_whole_key_in(&percent_decode_str(word).decode_utf8_lossy())
        {
            return true;
        }
        is_masked(word)
            || self.long_keys().any(|key| {
                is_elided(word, key)
                    || is_start(word, key)
                    || (self.is_about_key && is_end(word, key))
            })
    }
}

/// The values of the route's secret headers, without a scheme such as `Bearer`, and each cookie's value.
fn header_secrets(route: &Route) -> impl Iterator<Item = String> {
    let headers = route.headers().iter();
    let values = headers.filter(|(name, _)| may_hold_secret(name.as_str()));
    values.flat_map(|(name, value)| {
        let value = String::from_utf8_lossy(value.as_bytes());
        if name == http::header::COOKIE {
            let cookies = value.split(';').filter_map(|cookie| cookie.split_once('='));
            return cookies.map(|(_, value)| value.trim().to_owned()).collect();
        }
        Vec::from_iter(value.split_whitespace().last().map(str::to_owned))
    })
}

/// The values of the secret parameters in `url`, as they are sent and as the provider reads them.
fn query_secrets(url: &Uri) -> impl Iterator<Item = String> {
    let pairs = query_pairs(url).filter(|pair| may_hold_secret(pair.name));
    pairs.flat_map(|pair| {
        let decoded = percent_decode_str(pair.value).decode_utf8_lossy();
        [pair.value.to_owned(), decoded.into_owned()]
    })
}

/// Whether a word has what keys have and prose has not: a digit, or a capital after a small letter.
fn looks_generated(word: &str) -> bool {
    let mut from_first_small = word.chars().skip_while(|it| !it.is_ascii_lowercase());
    word.contains(|it: char| it.is_ascii_digit())
        || from_first_small.any(|it| it.is_ascii_uppercase())
}

/// `sk-Ab3***xyz`, of any key: a proxy's error can show the key that it holds. Markdown's `***bold***` is not one.
fn is_masked(word: &str) -> bool {
    let has_mask = word.contains("***") || word.contains("•••");
    let is_emphasis = word.starts_with('*') && word.ends_with('*');
    has_mask && !is_emphasis && word.contains(|it: char| it.is_ascii_alphanumeric())
}

/// `sk-Ab3...xyz` or `…Wxyz`.
fn is_elided(word: &str, key: &str) -> bool {
    let Some((start, end)) = word.split_once("...").or_else(|| word.split_once('…')) else {
        return false;
    };
    let end = end.trim_start_matches(['.', '…']);
    let is_any_shown = !end.is_empty() || start.len() >= END;
    is_any_shown && key.starts_with(first(start, END)) && key.ends_with(last(end, END))
}

/// `sk-Ab3dE6g`, but not "provided" where the key is `provider-secret`.
fn is_start(word: &str, key: &str) -> bool {
    let shared = if looks_generated(word) {
        END
    } else {
        LONG_START
    };
    word.len() > shared && key.starts_with(first(word, shared))
}

/// `Wxyz`, but not "test" where the key is `only-a-test`.
fn is_end(word: &str, key: &str) -> bool {
    let end = last(key, END);
    if looks_generated(word) {
        return word.ends_with(end);
    }
    let last_segment = key.rsplit(['-', '_']).next().unwrap_or(key);
    word == end && last_segment.len() > END
}

fn first(text: &str, bytes: usize) -> &str {
    text.get(..bytes).unwrap_or(text)
}

fn last(text: &str, bytes: usize) -> &str {
    text.get(text.len().saturating_sub(bytes)..).unwrap_or(text)
}
