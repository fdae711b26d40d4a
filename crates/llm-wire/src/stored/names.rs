//! What the name and the value of a member say about it, on any wire.
//!
//! Providers add members every month, so the rules go by how such things are named and written. The
//! lists of exact names only make exceptions, which keeps a name that nobody foresaw on the safe
//! side. All names here are [folded](crate::json::fold_name).

use super::Role;
use crate::json::Raw;

/// The part of a request or an answer that a member stands in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Zone {
    /// Turns, which hold much free text and the bookkeeping of SDKs.
    Conversation,
    /// Everything else: options and the declarations of tools.
    Settings,
}

/// What providers keep, as the last word of a member's name.
const STORED_NOUNS: [&str; 34] = [
    "agent",
    "arn",
    "artifact",
    "assistant",
    "bucket",
    "cache",
    "cachedcontent",
    "collection",
    "connector",
    "container",
    "conversation",
    "corpora",
    "corpus",
    "database",
    "dataset",
    "datasource",
    "file",
    "handle",
    "index",
    "knowledge",
    "knowledgebase",
    "library",
    "memory",
    "project",
    "ref",
    "reference",
    "resource",
    "session",
    "skill",
    "store",
    "template",
    "thread",
    "tunnel",
    "vault",
];

/// What selects a model, as the last word of a member's name.
const MODEL_NOUNS: [&str; 6] = [
    "adapter",
    "deployment",
    "fallback",
    "lora",
    "model",
    "preset",
];

/// Whether the member holds the caller's own data or schemas, which mean nothing to the provider.
pub(super) fn is_callers_data(name: &str, zone: Zone) -> bool {
    match zone {
        Zone::Conversation => {
            name.contains("metadata")
                || matches!(
                    name,
                    "args"
                        | "arguments"
                        | "attributes"
                        | "env"
                        | "error"
                        | "input"
                        | "logprobs"
                        | "logprobsresult"
                        | "providerspecificfields"
                        | "response"
                        | "tabs"
                )
        }
        Zone::Settings => {
            name.ends_with("schema")
                || name.ends_with("metadata")
                || name.starts_with("guided")
                || matches!(
                    name,
                    "filters"
                        | "headers"
                        | "inputexamples"
                        | "labels"
                        | "logitbias"
                        // A check that is free and gives no answer, and routing preferences.
                        | "moderation"
                        | "provider"
                        | "structuredoutputs"
                        | "trace"
                )
        }
    }
}

/// Whether a string under this name is prose, or a word that the caller chose.
fn is_free_text(name: &str) -> bool {
    matches!(
        name,
        "content"
            | "text"
            | "role"
            | "type"
            | "name"
            | "allowedfunctionnames"
            | "allowedtools"
            | "authorization"
            | "authorizationtoken"
            | "cachesalt"
            | "chattemplate"
            | "citedtext"
            | "code"
            | "command"
            | "description"
            | "excludetools"
            | "filename"
            | "format"
            | "include"
            | "input"
            | "instructions"
            | "mcpservername"
            | "namespace"
            | "output"
            | "promptcachekey"
            | "queries"
            | "query"
            | "routingkey"
            | "safetyidentifier"
            | "serverlabel"
            | "stdout"
            | "stop"
            | "stopsequences"
            | "system"
            | "thinking"
            | "title"
            | "toolname"
            | "toolnames"
            | "user"
            | "voice"
    )
}

/// Whether an id under this name only ties parts of a conversation together, or tags the request.
fn is_label(name: &str, parent: &str) -> bool {
    parent == "diagnostics"
        || ["callid", "tokenids", "tokenid"]
            .iter()
            .any(|end| name.ends_with(end))
        || matches!(
            name,
            "approvalrequestid"
                | "callerid"
                | "comparisonresponseid"
                | "downloadid"
                | "messageid"
                | "requestid"
                | "runid"
                | "sessionid"
                | "streamid"
                | "tabid"
                | "toolid"
                | "tooluseid"
                | "traceid"
                | "turnid"
                | "userid"
        )
}

/// Whether `name` ends in one of `nouns`, as `vector_stores` and `bucket_name` do.
fn ends_in(name: &str, nouns: &[&str]) -> bool {
    let singular = name.strip_suffix('s').unwrap_or(name);
    let stem = ["name", "path", "id", "key"]
        .iter()
        .find_map(|end| singular.strip_suffix(end))
        .unwrap_or(singular);
    nouns
        .iter()
        .any(|noun| stem.ends_with(noun) || name.ends_with(noun))
}

/// Whether the `id` or `name` inside a member of this name is that of a stored thing.
pub(super) fn holds_stored(name: &str) -> bool {
    name == "audio" || ends_in(name, &STORED_NOUNS)
}

fn names_model(name: &str) -> bool {
    ends_in(name, &MODEL_NOUNS)
}

fn names_id(name: &str) -> bool {
    name.ends_with("id") || name.ends_with("ids")
}

/// The role of a number under `name`.
pub(super) fn of_number(name: &str, parent: &str, zone: Zone) -> Option<Role> {
    let is_stored = zone == Zone::Settings && names_id(name) && !is_label(name, parent);
    is_stored.then_some(Role::Stored)
}

/// The role of any string under `name`, in an object under `parent`.
pub(super) fn of_name(name: &str, parent: &str) -> Option<Role> {
    if names_id(name) {
        return Some(if is_label(name, parent) {
            Role::Label
        } else {
            Role::Stored
        });
    }
    if name.ends_with("token") && name != "authorizationtoken" {
        return Some(Role::Token);
    }
    (name == "encryptedcontent").then_some(Role::Encrypted)
}

/// [`of_name`], or else the role that the string itself suggests.
pub(super) fn of_text(name: &str, parent: &str, zone: Zone, value: Raw<'_>) -> Option<Role> {
    let in_settings = zone == Zone::Settings;
    if in_settings && matches!(name, "name" | "key" | "path") && holds_stored(parent) {
        return Some(Role::Stored);
    }
    if is_free_text(name) || (name == "connectorid" && is_public_connector(&value.text())) {
        return None;
    }
    // A list of fallbacks may be keyed by anything.
    if in_settings && (names_model(name) || parent.ends_with("fallbacks")) {
        return Some(Role::Model);
    }
    if let Some(role) = of_name(name, parent) {
        return Some(role);
    }
    let value = &*value.text();
    let is_stored = match scheme(value) {
        Some(scheme) => is_stored_address(scheme, value),
        None if name.ends_with("uri") || name.ends_with("uris") => !value.starts_with("data:"),
        None if in_settings => ends_in(name, &STORED_NOUNS) || looks_like_handle(value),
        None if name == "container" => true,
        None => (name.ends_with("url") || holds_stored(name)) && looks_like_handle(value),
    };
    is_stored.then_some(Role::Stored)
}

/// OpenAI's own connectors, such as `connector_gmail`, work with a token that the caller sends.
fn is_public_connector(id: &str) -> bool {
    let service = id.strip_prefix("connector_");
    service.is_some_and(|service| service.bytes().all(|byte| byte.is_ascii_lowercase()))
}

/// The `gs` of `gs://bucket/object`.
fn scheme(value: &str) -> Option<&str> {
    let value = value.trim_start();
    let end = value
        .bytes()
        .take(16)
        .position(|byte| !byte.is_ascii_alphanumeric())?;
    (end > 0 && value[end..].starts_with("://")).then(|| &value[..end])
}

/// A provider fetches a web address as anyone could. It opens any other, and the addresses of its
/// own file API, with the account's rights.
fn is_stored_address(scheme: &str, address: &str) -> bool {
    let is_web = ["http", "https"]
        .iter()
        .any(|web| scheme.eq_ignore_ascii_case(web));
    !is_web || address.to_ascii_lowercase().contains("generativelanguage.")
}

/// Whether `value` is written like `vs_68a1`, `cachedContents/abc`, an ARN or a UUID.
fn looks_like_handle(value: &str) -> bool {
    if value.len() > 512 || value.contains(' ') {
        return false;
    }
    let Some((head, rest)) = value.split_once(['_', '-', '/', ':']) else {
        return false;
    };
    let is_word = head.len() > 1 && head.bytes().all(|byte| byte.is_ascii_alphabetic());
    match value.as_bytes()[head.len()] {
        b':' => head == "arn",
        b'/' => is_word && (head.ends_with('s') || holds_stored(head)),
        _ if value.len() == 36 && value.split('-').count() == 5 => true,
        _ => {
            let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
            let is_random = rest.len() >= 6
                && rest.bytes().all(is_token)
                && rest.bytes().any(|byte| byte.is_ascii_digit());
            (is_word && is_random) || matches!(head, "cntr" | "conv" | "file" | "resp" | "vs")
        }
    }
}
