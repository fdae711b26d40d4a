//! How signed reasoning travels through a caller on another wire, so that it returns to its signer alone.
//!
//! | Caller | Gets |
//! |---|---|
//! | OpenAI chat | `reasoning_details` entries whose `format` names the signer, and `extra_content.google.thought_signature` on a tool call that Gemini signed |
//! | Anthropic messages | `thinking` blocks; a signature that is not Anthropic's starts with `llm-stack:` |
//!
//! ```
//! use llm_wire::{Api, signed};
//!
//! assert_eq!(signed::read_thinking_signature("llm-stack:gemini:c2ln"), Some((Api::Gemini, "c2ln")));
//! assert_eq!(signed::read_thinking_signature("llm-stack:none:"), None);
//! assert_eq!(signed::signer_of_format("anthropic-claude-v1"), Some(Api::Anthropic));
//! ```

use std::borrow::Cow;

use crate::{Api, Signature};

/// The `type` of a `reasoning_details` entry that holds `text` and its `signature`.
pub const TEXT_DETAIL: &str = "reasoning.text";
/// The `type` of a `reasoning_details` entry that holds only opaque `data`.
pub const ENCRYPTED_DETAIL: &str = "reasoning.encrypted";
/// The `format` of a `reasoning_details` entry that Anthropic signed.
pub(crate) const ANTHROPIC_FORMAT: &str = "anthropic-claude-v1";
/// The `format` of a `reasoning_details` entry that Gemini signed.
const GEMINI_FORMAT: &str = "google-gemini-v1";
/// What every `thinking` signature that Anthropic did not write starts with.
pub const FOREIGN_PREFIX: &str = "llm-stack:";
/// What goes before Gemini's signature in a `thinking` block.
const GEMINI_PREFIX: &str = "llm-stack:gemini:";
/// The signature of a `thinking` block that nobody signed.
pub(crate) const UNSIGNED: &str = "llm-stack:none:";

/// The `format` that names `signer` in `reasoning_details`.
pub fn format_of(signer: Api) -> Option<&'static str> {
    match signer {
        Api::Anthropic => Some(ANTHROPIC_FORMAT),
        Api::Gemini => Some(GEMINI_FORMAT),
        Api::OpenAi => None,
    }
}

/// Who signed a `reasoning_details` entry of this `format`.
pub fn signer_of_format(format: &str) -> Option<Api> {
    [Api::Anthropic, Api::Gemini]
        .into_iter()
        .find(|signer| format_of(*signer) == Some(format))
}

/// What an Anthropic caller gets as the `signature` of a `thinking` block.
pub(crate) fn thinking_signature(signature: &Signature) -> Cow<'_, str> {
    match signature.signer {
        Api::Anthropic => signature.value.as_str().into(),
        Api::Gemini => [GEMINI_PREFIX, &signature.value].concat().into(),
        Api::OpenAi => UNSIGNED.into(),
    }
}

/// The signer of a `thinking` block and the token as it wrote it; `None` if nobody signed.
pub fn read_thinking_signature(signature: &str) -> Option<(Api, &str)> {
    match signature.strip_prefix(GEMINI_PREFIX) {
        Some(token) => Some((Api::Gemini, token)),
        None if signature.is_empty() || signature.starts_with(FOREIGN_PREFIX) => None,
        None => Some((Api::Anthropic, signature)),
    }
}
