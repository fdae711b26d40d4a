//! Agents compact their history only when an overflow is reported in their own vendor's words.

use std::borrow::Cow;

use llm_core::{Failure, Kind};

/// The message of `failure`, led by `vendors_words` if it is an overflow that does not already use them.
pub(crate) fn message<'a>(failure: &'a Failure, vendors_words: &str) -> Cow<'a, str> {
    let message = failure.message();
    if failure.kind() != Kind::ContextTooLong || message.contains(vendors_words) {
        return message.into();
    }
    format!("{vendors_words}: {message}").into()
}
