//! Regular expressions in a schema.

use jsonschema::{PatternOptions, Validator, error::ValidationErrorKind};
use regex_automata::meta::Regex;
use serde_json::json;

use super::{Author, Exhausted, Meter, Uncheckable};

const MAX_SOURCE_BYTES: usize = 4 << 10;
const MAX_COMPILED_BYTES: usize = 2 << 20;
/// What a regex may add to its size as it is used.
const SEARCH_CACHE_BYTES: usize = 32 << 10;
const MAX_BACKTRACKS: usize = 100_000;

pub(super) struct Pattern {
    pub(super) source: String,
    engine: Engine,
}

enum Engine {
    /// Regexes that take linear time, each with whether it must match or must not.
    Linear(Vec<(Regex, bool)>),
    /// For an operator's patterns only, since no bound on its time can be told beforehand.
    Backtracking(Box<Validator>),
    /// A caller's pattern that the linear engine cannot run.
    None,
}

impl Pattern {
    pub(super) fn compile(
        source: &str,
        author: Author,
        meter: &mut Meter,
    ) -> Result<Self, Uncheckable> {
        let engine = match author {
            Author::Operator => backtracking(source)?,
            Author::Caller => linear(source, meter)?.map_or(Engine::None, Engine::Linear),
        };
        Ok(Self {
            source: source.to_owned(),
            engine,
        })
    }

    /// About how much memory it takes.
    pub(super) fn weight(&self) -> usize {
        let Engine::Linear(regexes) = &self.engine else {
            return 0;
        };
        let weight = |(regex, _): &(Regex, bool)| 2 * regex.memory_usage() + SEARCH_CACHE_BYTES;
        regexes.iter().map(weight).sum()
    }

    /// Whether `text` matches; `None` if that cannot be found out in bounded time.
    pub(super) fn matches(&self, text: &str, meter: &mut Meter) -> Result<Option<bool>, Exhausted> {
        meter.charge(10)?;
        match &self.engine {
            Engine::Linear(regexes) => {
                for (regex, must_match) in regexes {
                    // At worst, each byte visits every state of the automaton.
                    meter.charge_each(text.len() + 1, 1 + regex.memory_usage() / 128)?;
                    if regex.is_match(text) != *must_match {
                        return Ok(Some(false));
                    }
                }
                Ok(Some(true))
            }
            Engine::Backtracking(validator) => {
                meter.charge(MAX_BACKTRACKS / 2 + text.len())?;
                let text = text.into();
                let Err(error) = validator.validate(&text) else {
                    return Ok(Some(true));
                };
                let is_mismatch = matches!(error.kind(), ValidationErrorKind::Pattern { .. });
                Ok(is_mismatch.then_some(false))
            }
            Engine::None => Ok(None),
        }
    }
}

fn backtracking(source: &str) -> Result<Engine, Uncheckable> {
    let engine = PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS);
    let options = jsonschema::options().with_pattern_options(engine).offline();
    let validator = options.build(&json!({ "pattern": source }));
    let validator = validator.map_err(Uncheckable::unsupported)?;
    Ok(Engine::Backtracking(Box::new(validator)))
}

fn linear(source: &str, meter: &mut Meter) -> Result<Option<Vec<(Regex, bool)>>, Exhausted> {
    // Folding the case of a large class takes milliseconds that no size limit counts.
    if source.len() > MAX_SOURCE_BYTES || sets_flags(source) {
        return Ok(None);
    }
    let mut regexes = Vec::new();
    for (source, must_match) in split_leading_lookaheads(source) {
        meter.charge(30_000 + 1000 * source.len())?;
        let Ok(source) = jsonschema_regex::to_standard_regex(&source) else {
            return Ok(None);
        };
        let config = Regex::config()
            .nfa_size_limit(Some(MAX_COMPILED_BYTES))
            .hybrid_cache_capacity(SEARCH_CACHE_BYTES)
            .backtrack(false)
            .onepass(false);
        match Regex::builder().configure(config).build(&source) {
            Ok(regex) => {
                meter.charge(regex.memory_usage())?;
                regexes.push((regex, must_match));
            }
            Err(error) => {
                meter.charge(error.size_limit().unwrap_or(0))?;
                return Ok(None);
            }
        }
    }
    Ok(Some(regexes))
}

/// Whether a group starts like `(?i)`.
fn sets_flags(source: &str) -> bool {
    let mut groups = source.split("(?").skip(1);
    groups.any(|group| group.starts_with(|first: char| first.is_ascii_alphabetic()))
}

/// Splits `^(?=a)(?!b)c` into `^a` and `^c`, which must match, and `^b`, which must not.
fn split_leading_lookaheads(source: &str) -> Vec<(String, bool)> {
    // The library splits only positive lookaheads, so it is used to find where each part ends.
    let all_positive = source.replace("(?!", "(?=");
    let Some(parts) = jsonschema_regex::split_leading_lookaheads(&all_positive) else {
        return vec![(source.to_owned(), true)];
    };
    let mut split = Vec::new();
    let mut rest = &source["^".len()..];
    for part in &parts[..parts.len() - 1] {
        let (lookahead, after) = rest.split_at(part.len() - "^".len());
        let body = &lookahead["(?=".len()..];
        split.push((format!("^(?:{body}"), lookahead.starts_with("(?=")));
        rest = after;
    }
    split.push((format!("^(?:{rest})"), true));
    split
}
