//! Regular expressions in a schema, and the engine that can run them in bounded time.

use jsonschema::{PatternOptions, ValidationOptions};

const MAX_PATTERNS: usize = 256;
const MAX_PATTERN_BYTES: usize = 4096;
/// A match that needs more has no result, and an answer that depends on it does not pass.
const MAX_BACKTRACKS: usize = 10_000;
/// The memory that one ordinary pattern may take.
const SMALL_BYTES: usize = 32 << 10;
/// The memory that a schema's patterns may take together, if some are not ordinary.
const TOTAL_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(super) struct Patterns {
    /// A lookaround counts as a pattern of its own, since it is compiled as one.
    count: usize,
    /// Whether one has a lookaround, which the engine that takes linear time lacks.
    pub(super) backtrack: bool,
}

impl Patterns {
    pub(super) fn add(&mut self, pattern: &str) -> Result<(), String> {
        let lookarounds: usize = ["(?=", "(?!", "(?<=", "(?<!"]
            .iter()
            .map(|it| pattern.matches(it).count())
            .sum();
        self.count += 1 + lookarounds;
        self.backtrack |= lookarounds > 0;
        if self.count > MAX_PATTERNS || pattern.len() > MAX_PATTERN_BYTES {
            return Err(format!(
                "it has more than {MAX_PATTERNS} patterns, or one of more than {MAX_PATTERN_BYTES} bytes"
            ));
        }
        let mut bytes = pattern.bytes();
        while bytes.any(|byte| byte == b'\\') {
            if matches!(bytes.next(), Some(b'1'..=b'9' | b'k')) {
                return Err(
                    "a pattern has a backreference, which can take exponential time".into(),
                );
            }
        }
        Ok(())
    }

    /// The memory that each pattern may take: first little, so that most schemas weigh little, then its full share.
    pub(super) fn allowances(&self) -> (usize, Option<usize>) {
        (SMALL_BYTES, TOTAL_BYTES.checked_div(self.count))
    }

    /// The most memory that they take with this allowance.
    pub(super) fn weight(&self, allowance: usize) -> usize {
        self.count * (allowance + SMALL_BYTES)
    }

    pub(super) fn options(&self, allowance: usize) -> ValidationOptions<'static> {
        let options = jsonschema::options();
        if self.backtrack {
            let engine = PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS);
            options.with_pattern_options(engine.size_limit(allowance).dfa_size_limit(SMALL_BYTES))
        } else {
            options.with_pattern_options(
                PatternOptions::regex()
                    .size_limit(allowance)
                    .dfa_size_limit(SMALL_BYTES),
            )
        }
    }
}
