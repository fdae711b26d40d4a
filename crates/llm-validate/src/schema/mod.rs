//! JSON Schemas, compiled once and checked without stalling the runtime.

mod compiled;
mod patterns;
mod vet;

use std::{
    sync::{Arc, LazyLock},
    thread::available_parallelism,
};

use jsonschema::{ValidationError, Validator};
use llm_core::{Failure, Kind};
use serde_json::Value;
use tokio::sync::Semaphore;

pub(crate) use self::compiled::Schemas;

const MAX_BYTES: usize = 512 << 10;

pub(crate) struct Schema {
    validator: Validator,
    cost: vet::Cost,
    /// A bound on the work for each byte of an answer.
    effort: u64,
    /// About how much memory it takes.
    weight: usize,
}

impl Schema {
    /// The error says why the schema cannot be checked, and may quote it.
    pub(crate) fn compile(text: &[u8]) -> Result<Self, String> {
        refuse_huge(text)?;
        let json: Value = serde_json::from_slice(text)
            .map_err(|error| format!("it is not usable JSON: {error}"))?;
        let cost = vet::vet(&json)?;
        let (patterns, (little, more)) = (&cost.patterns, cost.patterns.allowances());
        let build = |allowance| {
            Ok((
                patterns.options(allowance).offline().build(&json)?,
                patterns.weight(allowance),
            ))
        };
        let (validator, pattern_bytes) = build(little)
            .or_else(|error| more.map_or(Err(error), build))
            .map_err(|error: ValidationError| describe(&error, &error.to_string()))?;
        let effort = match patterns.backtrack {
            true => u32::MAX.into(),
            false => cost.spread.subschemas + (text.len() / 64 + pattern_bytes / 1024) as u64,
        };
        Ok(Self {
            validator,
            cost,
            effort,
            weight: 32 * text.len() + pattern_bytes,
        })
    }

    pub(crate) fn effort(&self) -> u64 {
        self.effort
    }

    pub(crate) fn weight(&self) -> usize {
        self.weight
    }

    /// Says where `json` breaks the schema, without quoting its values.
    pub(crate) fn check(&self, json: &Value) -> Result<(), String> {
        if self.validator.is_valid(json) {
            return Ok(());
        }
        if !self.cost.can_explain(json) {
            return Err("some part of it breaks a rule".into());
        }
        self.validator
            .validate(json)
            .map_err(|error| describe(&error, &error.masked().to_string()))
    }
}

fn refuse_huge(text: &[u8]) -> Result<(), String> {
    if text.len() > MAX_BYTES {
        Err(format!("it is larger than {MAX_BYTES} bytes"))
    } else {
        Ok(())
    }
}

fn describe(error: &ValidationError, what: &str) -> String {
    let shorten = |text: &str| text[..text.floor_char_boundary(400)].to_owned();
    match error.instance_path().as_str() {
        "" => shorten(what),
        path => format!("{} (at {})", shorten(what), shorten(path)),
    }
}

/// Runs `work` off the async threads, beside no more other such work than there are cores.
pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Failure> {
    static CORES: LazyLock<Arc<Semaphore>> = LazyLock::new(|| {
        Arc::new(Semaphore::new(
            available_parallelism().map_or(2, |cores| cores.get().max(2)),
        ))
    });
    let core = CORES.clone().acquire_owned().await;
    let done = tokio::task::spawn_blocking(move || (work(), core).0).await;
    done.map_err(|_| Failure::new(Kind::Cancelled, "the work on a schema did not finish"))
}
