//! Reads a route's rejection for what the request could do without.

use std::collections::BTreeSet;

use crate::models::profile::Profile;

/// The other words by which providers name a parameter, in lower case and without underscores.
const SPELLINGS: [(&str, &[&str]); 10] = [
    ("stop", &["stopsequences"]),
    (
        "reasoning_effort",
        &[
            "effort",
            "reasoning",
            "thinkinglevel",
            "thinkingbudget",
            "thinkingconfig",
        ],
    ),
    ("thinking", &["budgettokens"]),
    (
        "summary",
        &["summaries", "includethoughts", "thinkingconfig"],
    ),
    ("parallel_tool_calls", &["disableparalleltooluse"]),
    ("strict", &["schema", "schemas", "inputschema", "validated"]),
    (
        "json_schema",
        &["schema", "schemas", "responseformat", "responsejsonschema"],
    ),
    ("frequency_penalty", &["penalty"]),
    ("presence_penalty", &["penalty"]),
    ("include", &["encrypted"]),
];

const SIGNATURE: [&str; 5] = [
    "signature",
    "signatures",
    "thoughtsignature",
    "encrypted",
    "encryptedcontent",
];
const CAP: [&str; 4] = [
    "maxtokens",
    "maxcompletiontokens",
    "maxoutputtokens",
    "maxnewtokens",
];

/// What a request that was sent could have done without.
#[derive(Default)]
pub struct Optional {
    pub(super) parameters: Vec<&'static str>,
    /// Its output cap, which could have been lower.
    pub(super) cap: Option<u32>,
}

/// What a rejection tells about a route.
pub struct Lesson {
    /// A row for the table of models, with which the request would pass.
    pub row: Profile,
    /// Whether it holds for later requests. A rejected schema or signature says nothing about the next.
    pub lasts: bool,
}

impl Optional {
    /// A request on its own wire is the caller's work, except for the signed reasoning that routes left in it.
    pub fn signatures() -> Self {
        Self {
            parameters: vec!["signature"],
            cap: None,
        }
    }

    /// `None` unless the provider's `message` names something that the request could do without.
    pub fn lesson(&self, message: &str) -> Option<Lesson> {
        let words: Vec<_> = message
            .split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
            .filter(|word| !word.is_empty())
            .take(512)
            .map(|word| word.replace('_', "").to_ascii_lowercase())
            .collect();
        let mentions = |spellings: &[&str]| words.iter().any(|word| spellings.contains(&&**word));
        let lesson = |row, lasts| Some(Lesson { row, lasts });

        let is_about_past_thinking = mentions(&["thinking"]) && mentions(&["block", "blocks"]);
        if self.parameters.contains(&"signature")
            && (mentions(&SIGNATURE) || is_about_past_thinking)
        {
            return lesson(Profile::default().rejects(["signature"]), false);
        }
        if mentions(&CAP) || (mentions(&["output", "completion"]) && mentions(&["tokens"])) {
            // What is left of the context depends on this request's prompt.
            let is_about_context = mentions(&["context"]);
            if let Some(limit) = self.lower_cap(message, is_about_context) {
                return lesson(
                    Profile::default().max_output_tokens(limit),
                    !is_about_context,
                );
            }
        }
        let is_named = |name: &&str| {
            let others = SPELLINGS.iter().find(|(known, _)| known == name);
            mentions(&[&name.replace('_', "")]) || others.is_some_and(|(_, it)| mentions(it))
        };
        let named: Vec<_> = self.parameters.iter().copied().filter(is_named).collect();
        if named.is_empty() {
            return None;
        }
        let is_about_a_schema = named
            .iter()
            .any(|name| matches!(*name, "strict" | "json_schema"))
            && (mentions(&["schema", "schemas", "inputschema"])
                || !mentions(&["unsupported", "supported", "unavailable"]));
        lesson(Profile::default().rejects(named), !is_about_a_schema)
    }

    /// The limit in a message such as "max_tokens is too large: 32000. This model supports at most 16384", or in one
    /// that gives the size of the context and that of the prompt.
    fn lower_cap(&self, message: &str, is_about_context: bool) -> Option<u32> {
        // Smaller numbers are statuses, versions and the lower ends of ranges.
        const LEAST: u32 = 1000;
        let cap = self.cap?;
        let words = message.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != ',');
        let numbers = words.filter_map(|word| word.replace(',', "").parse::<u32>().ok());
        let numbers: BTreeSet<_> = numbers.filter(|number| *number != cap).collect();
        let is_lower = |limit: &u32| (LEAST..cap).contains(limit);
        if is_about_context {
            // The message may also give the sum of the prompt and the cap.
            let is_sum = |number: u32| number > cap && numbers.contains(&(number - cap));
            let mut sizes = numbers.iter().rev().filter(|number| !is_sum(**number));
            return Some(sizes.next()? - sizes.next()?).filter(is_lower);
        }
        let limit = numbers.into_iter().rfind(is_lower)?;
        Some(limit - u32::from(message.contains("exclusive")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cap_is_read_from_each_wording() {
        let sent = Optional {
            parameters: vec!["max_completion_tokens"],
            cap: Some(32_000),
        };
        for (message, limit, lasts) in [
            (
                "Invalid max_tokens value, the valid range is [1, 8192]",
                8192,
                true,
            ),
            (
                "maxOutputTokens must be from 1 (inclusive) to 8193 (exclusive)",
                8192,
                true,
            ),
            (
                "m-2026-01-01 writes at most 16,384 completion tokens.",
                16_384,
                true,
            ),
            (
                "max_tokens is too large: 32000. The context length is 32768, and the input 5000.",
                27_768,
                false,
            ),
            (
                "The context is 32768 tokens, but you asked for 37000 (5000 in the prompt, 32000 in the completion).",
                27_768,
                false,
            ),
        ] {
            let lesson = sent.lesson(message).unwrap();
            let row = Profile::default().max_output_tokens(limit);
            assert_eq!((lesson.row, lesson.lasts), (row, lasts), "{message}");
        }
        assert!(sent.lesson("The image is 5000 pixels wide.").is_none());
    }
}
