//! How signed or encrypted reasoning travels through a caller on another wire, so that it returns to its signer alone.
//!
//! Each wire has a slot for an opaque token. A token that the wire's own vendor did not write goes there in an
//! envelope, `llm-stack:SIGNER:TOKEN`. The chat wire needs none, since `reasoning_details` names the signer in `format`.

use std::{borrow::Cow, fmt::Write};

use crate::{Api, Signature, json};

/// The `type` of a `reasoning_details` entry that holds `text` and its `signature`.
pub const TEXT_DETAIL: &str = "reasoning.text";
/// The `type` of a `reasoning_details` entry that holds only opaque `data`.
pub const ENCRYPTED_DETAIL: &str = "reasoning.encrypted";
/// What every envelope starts with.
pub const FOREIGN_PREFIX: &str = "llm-stack:";
/// What a slot holds for reasoning that nobody signed.
pub const UNSIGNED: &str = "llm-stack:none:";
/// What follows the prefix in the id of every Responses item that we wrote, and that no provider has stored.
pub const MADE_ID: &str = "llmstack";

/// What a sealed `thoughtSignature` starts with: "llm-stack" in base64.
pub const THOUGHT_PREFIX: &str = "bGxtLXN0YWNr";

/// The `thoughtSignature` that tells Gemini that another model made a call.
pub const NOT_GEMINIS: &str = "skip_thought_signature_validator";

/// Each signer's name in an envelope, and whether the token stands in for withheld reasoning.
const SIGNERS: [(&str, Api, bool); 4] = [
    ("anthropic", Api::Anthropic, false),
    ("anthropic-redacted", Api::Anthropic, true),
    ("gemini", Api::Gemini, false),
    ("openai", Api::OpenAi, false),
];

/// The `format` that names `signer` in `reasoning_details`.
pub fn format_of(signer: Api) -> &'static str {
    match signer {
        Api::Anthropic => "anthropic-claude-v1",
        Api::Gemini => "google-gemini-v1",
        Api::OpenAi => "openai-responses-v1",
    }
}

/// Who signed a `reasoning_details` entry of this `format`.
pub fn signer_of_format(format: &str) -> Option<Api> {
    let mut signers = SIGNERS.into_iter().map(|(_, signer, _)| signer);
    signers.find(|signer| format_of(*signer) == format)
}

/// OpenAI's token, which it accepts only under the id of the item that it came in.
pub fn openai_signature(item_id: &str, encrypted: &str) -> Signature {
    Signature {
        signer: Api::OpenAi,
        value: format!("{item_id}:{encrypted}"),
        redacted: false,
    }
}

/// The item's id, which may be empty, and the encrypted content of an [`openai_signature`].
pub fn openai_parts(signature: &Signature) -> (&str, &str) {
    let value = signature.value.as_str();
    value.split_once(':').unwrap_or(("", value))
}

/// What goes in a slot of the API `native`: that vendor's own token as it is, and any other in an envelope.
pub fn seal(signature: &Signature, native: Api) -> Cow<'_, str> {
    if signature.signer == native {
        signature.value.as_str().into()
    } else {
        envelope(Some(signature)).into()
    }
}

/// The envelope for `signature`, or for reasoning that nobody signed.
pub fn envelope(signature: Option<&Signature>) -> String {
    let Some(signature) = signature else {
        return UNSIGNED.into();
    };
    let redacted = signature.redacted && signature.signer == Api::Anthropic;
    let name = SIGNERS
        .iter()
        .find(|(_, signer, is_redacted)| *signer == signature.signer && *is_redacted == redacted)
        .map_or("none", |(name, ..)| name);
    format!("{FOREIGN_PREFIX}{name}:{}", signature.value)
}

/// The signature in a slot of the API `native`; `None` if nobody signed.
pub fn open(slot: &str, native: Api) -> Option<Signature> {
    let Some(envelope) = slot.strip_prefix(FOREIGN_PREFIX) else {
        return (!slot.is_empty()).then(|| Signature {
            signer: native,
            value: slot.into(),
            redacted: false,
        });
    };
    let (name, value) = envelope.split_once(':')?;
    let (_, signer, redacted) = SIGNERS.into_iter().find(|(known, ..)| *known == name)?;
    Some(Signature {
        signer,
        value: value.into(),
        redacted,
    })
}

/// Another vendor's blocks of reasoning as one `thoughtSignature`.
///
/// Gemini's clients drop thought parts from their history, so each envelope takes its reasoning along. Their SDKs
/// decode the member as base64 and encode it again in either alphabet, which hex digits in groups of four survive.
pub fn seal_thought_signature(blocks: &[(Option<Signature>, String)]) -> String {
    let blocks: Vec<_> = blocks
        .iter()
        .map(|(signature, text)| (envelope(signature.as_ref()), text))
        .collect();
    let mut list = json::to_bytes(&blocks);
    list.resize(list.len().next_multiple_of(2), b' ');
    let mut slot = String::from(THOUGHT_PREFIX);
    for byte in list {
        let _ = write!(slot, "{byte:02x}");
    }
    slot
}

/// The blocks in a [sealed](seal_thought_signature) `thoughtSignature`; `None` if it is Gemini's own.
///
/// One that has been damaged holds no blocks.
pub fn open_thought_signature(slot: &str) -> Option<Vec<(Option<Signature>, String)>> {
    let digits = slot.strip_prefix(THOUGHT_PREFIX)?;
    let list: Vec<u8> = (0..digits.len())
        .step_by(2)
        .map_while(|at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok())
        .collect();
    let blocks: Vec<(String, String)> = serde_json::from_slice(&list).unwrap_or_default();
    let opened = blocks
        .into_iter()
        .map(|(envelope, text)| (open(&envelope, Api::Gemini), text));
    Some(opened.collect())
}
