//! JSON Schema, with a bound on the work of compiling and checking.
//!
//! The jsonschema crate cannot be limited or stopped, and a kilobyte of schema can keep it busy for
//! hours. So this module follows references and subschemas itself, charging a [`Meter`], and leaves
//! to that crate the keywords that judge a single value.

mod assertions;
mod compile;
mod evaluate;
mod keyword;
mod meter;
mod outcome;
mod pattern;
mod references;
#[cfg(test)]
mod tests;

use serde_json::Value;

use self::keyword::Subschema;
pub(crate) use self::{
    keyword::Author,
    meter::{Exhausted, Meter},
    outcome::{Fit, Uncheckable},
};

/// The steps that it takes to parse a byte of JSON into a `Value`.
const STEPS_PER_BYTE: usize = 4;

const MAX_BYTES: usize = 512 << 10;

/// Parses the text of an answer.
pub(crate) fn parse(text: &str, meter: &mut Meter) -> Result<serde_json::Result<Value>, Exhausted> {
    meter.charge_each(text.len(), STEPS_PER_BYTE)?;
    Ok(serde_json::from_str(text))
}

pub(crate) struct Schema {
    subschemas: Vec<Subschema>,
    weight: usize,
}

impl Schema {
    pub(crate) fn compile(
        text: &[u8],
        author: Author,
        meter: &mut Meter,
    ) -> Result<Self, Uncheckable> {
        if text.len() > MAX_BYTES {
            let cause = format!("it is larger than {MAX_BYTES} bytes");
            return Err(Uncheckable::unsupported(cause));
        }
        meter.charge_each(text.len(), 2 * STEPS_PER_BYTE)?;
        let json: Value = serde_json::from_slice(text)
            .map_err(|error| Uncheckable::unsupported(format_args!("it is not JSON: {error}")))?;
        let (subschemas, weight) = compile::compile(&json, author, meter)?;
        Ok(Self {
            subschemas,
            weight: weight + 32 * text.len(),
        })
    }

    /// About how much memory it takes.
    pub(crate) fn weight(&self) -> usize {
        self.weight
    }

    pub(crate) fn check(&self, json: &Value, meter: &mut Meter) -> Result<Fit, Uncheckable> {
        evaluate::evaluate(&self.subschemas, json, meter)
    }
}
