//! Gathers what an error says about itself, from wherever each provider puts it.

use http::HeaderMap;
use llm_core::Kind;
use serde::Deserialize;
use serde_json::Value;

use super::{headroom, table};

/// Where the error is, within a body or an event.
const ERRORS: [&str; 3] = ["/error", "/response/error", "/x_groq/error"];

/// Where codes are, within an error; the more telling first.
const CODES: [&str; 12] = [
    "/availability/code",
    "/metadata/limit_source",
    "/metadata/error_type",
    "/error_type",
    "/details/error_code",
    "/innererror/code",
    "/code",
    "/type",
    "/status",
    "/metadata/provider_code",
    "/error_name",
    "/__type",
];

/// Where our own errors name their kind, on each wire.
const KINDS: [&str; 3] = ["/code", "/details/error_code", "/details/0/reason"];

/// Where an error names the parameter that it is about.
const PARAMETERS: [&str; 2] = ["/param", "/detail/0/loc/1"];

/// Where an error states an HTTP status of its own.
const STATUSES: [&str; 5] = [
    "/code",
    "/status_code",
    "/http_status",
    "/raw_status_code",
    "/status",
];

/// Where the message is. The empty path is for an error that is just a string.
const MESSAGES: [&str; 7] = [
    "",
    "/message",
    "/Message",
    "/detail",
    "/detail/0/msg",
    "/message/detail/0/msg",
    "/title",
];

/// What follows one of these in a message is the caller's text.
const ECHOES: [&str; 17] = [
    "invalid value",
    "invalid type",
    "invalid json",
    "invalid role",
    "invalid content",
    "invalid schema",
    "unrecognized",
    "unexpected",
    "unknown field",
    "unknown name",
    "unknown parameter",
    "unknown variant",
    "unsupported value",
    "input_value",
    "messages[",
    " got ",
    " got:",
];

/// A provider makes its point well within this many characters.
const MAX_MESSAGE_CHARS: usize = 4096;

/// All that the classifier goes by.
pub(super) struct Evidence {
    /// The response's status or, inside a 200, the one that the error states or implies.
    pub(super) status: Option<u16>,
    /// Every code, type and reason, in lower case.
    pub(super) codes: Vec<String>,
    /// The kind whose name stands where our own errors put it.
    pub(super) named_kind: Option<Kind>,
    pub(super) message: Option<String>,
    /// The message in lower case, without what it quotes.
    pub(super) words: String,
    /// The parameter that it names and the message, in lower case, with what the message quotes.
    pub(super) whole_text: String,
    pub(super) retryable: Option<bool>,
    pub(super) error: Value,
}

impl Evidence {
    pub(super) fn of(status: Option<u16>, headers: &HeaderMap, body: &str) -> Self {
        let body = parse(body);
        let error = error_in(&body).unwrap_or(&body);
        // OpenRouter quotes the error of the provider behind it.
        let upstream = parse(error["metadata"]["raw"].as_str().unwrap_or_default());
        let mut errors = vec![error];
        if !upstream.is_string() {
            errors.push(error_in(&upstream).unwrap_or(&upstream));
        }

        let mut codes = outer_codes(&body, error, headers);
        codes.extend(errors.iter().copied().flat_map(codes_of));
        let status = status
            .or_else(|| stated_status(error))
            .or_else(|| table::implied_status(&codes));

        let messages = errors.iter().copied().filter_map(message_of);
        let messages: Vec<_> = messages.map(lower_case_start).collect();
        let parameter = PARAMETERS.iter().find_map(|at| error.pointer(at)?.as_str());
        let parameter = lower_case_start(parameter.unwrap_or_default());
        let whole_text = format!("{parameter} {}", messages.join("\n"));
        let words: Vec<_> = messages.into_iter().map(own_words).collect();

        let retryable = error["availability"]["retryable"].as_bool();
        Self {
            status,
            codes,
            named_kind: KINDS
                .iter()
                .find_map(|at| Kind::deserialize(error.pointer(at)?).ok()),
            message: message_of(error).map(str::to_owned),
            words: words.join("\n"),
            whole_text,
            retryable: retryable.or(error["retryable"].as_bool()),
            error: error.clone(),
        }
    }

    /// Whether a code is `pattern`, in which a `*` at either end stands for any text.
    pub(super) fn has_code(&self, pattern: &str) -> bool {
        let core = pattern.trim_matches('*');
        self.codes.iter().any(
            |code| match (pattern.starts_with('*'), pattern.ends_with('*')) {
                (true, true) => code.contains(core),
                (true, false) => code.ends_with(core),
                (false, true) => code.starts_with(core),
                (false, false) => code == core,
            },
        )
    }

    /// Whether the provider's own words hold `pattern`, in which a `*` stands for one word.
    pub(super) fn fits(&self, pattern: &str) -> bool {
        let (first, rest) = pattern.split_once('*').unwrap_or((pattern, ""));
        self.words.match_indices(first).any(|(at, _)| {
            let mut text = &self.words[at + first.len()..];
            rest.split('*').all(|literal| {
                let after_word = text.trim_start_matches(|it: char| !it.is_whitespace());
                text = after_word.strip_prefix(literal).unwrap_or_default();
                after_word.starts_with(literal)
            })
        })
    }

    pub(super) fn says(&self, phrase: &str) -> bool {
        self.words.contains(phrase)
    }
}

/// The body as JSON. Plain text is a message, but a page of HTML says nothing that its status does not.
fn parse(body: &str) -> Value {
    let body = body.trim_start_matches('\u{feff}').trim();
    match serde_json::from_str(body) {
        Ok(json) => json,
        Err(_) if body.starts_with(['<', '{', '[']) => Value::Null,
        Err(_) => body.into(),
    }
}

/// The codes that do not stand in a code's usual places: beside the error, in Bedrock's header, or only implied.
fn outer_codes(body: &Value, error: &Value, headers: &HeaderMap) -> Vec<String> {
    let beside = ["/error_type", "/response/error_type"];
    let beside = beside.iter().filter_map(|at| body.pointer(at)?.as_str());
    let bedrock = headroom::text(headers, "x-amzn-errortype").and_then(|it| it.split(':').next());
    let moderation = error["metadata"]["reasons"]
        .is_array()
        .then_some("moderation");
    let codes = beside.chain(bedrock).chain(moderation);
    codes.map(str::to_lowercase).collect()
}

fn stated_status(error: &Value) -> Option<u16> {
    let mut numbers = STATUSES
        .iter()
        .filter_map(|at| scalar(error.pointer(at)?)?.parse().ok());
    numbers.find(|status| (400..600).contains(status))
}

pub(super) fn reports_error(body: &Value) -> bool {
    error_in(body).is_some() || body["object"] == "error"
}

fn error_in(body: &Value) -> Option<&Value> {
    let is_said = |error: &&Value| error.is_object() || error.is_string();
    let own = ERRORS
        .iter()
        .filter_map(|at| body.pointer(at))
        .find(is_said);
    own.or_else(|| {
        list(body)
            .iter()
            .chain(list(&body["choices"]))
            .find_map(error_in)
    })
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string or a number, as text.
pub(super) fn scalar(value: &Value) -> Option<String> {
    value
        .as_str()
        .map(str::to_owned)
        .or_else(|| value.as_number().map(ToString::to_string))
}

fn codes_of(error: &Value) -> impl Iterator<Item = String> {
    let details = list(&error["details"]).iter().flat_map(|detail| {
        list(&detail["violations"])
            .iter()
            .map(|violation| &violation["quotaId"])
            .chain([&detail["reason"]])
    });
    let codes = CODES
        .iter()
        .filter_map(|at| error.pointer(at))
        .chain(details);
    codes.filter_map(scalar).map(|code| code.to_lowercase())
}

fn message_of(error: &Value) -> Option<&str> {
    MESSAGES
        .iter()
        .filter_map(|at| error.pointer(at)?.as_str())
        .find(|message| !message.is_empty())
}

fn lower_case_start(message: &str) -> String {
    let start = message.chars().take(MAX_MESSAGE_CHARS);
    start.flat_map(char::to_lowercase).collect()
}

/// The provider's own words in a message. What it quotes may be the prompt, which must decide nothing.
fn own_words(mut words: String) -> String {
    // Anthropic starts a complaint about one field with its path.
    if ["messages.", "tools.", "system."]
        .iter()
        .any(|path| words.starts_with(path))
    {
        return String::new();
    }
    let is_word = |neighbour: Option<char>| neighbour.is_some_and(char::is_alphanumeric);
    // An apostrophe inside a word opens and closes nothing.
    while let Some((open, mark)) = words
        .match_indices(['"', '\'', '`'])
        .find(|(at, _)| !is_word(words[..*at].chars().next_back()))
    {
        // Up to the last mark, since the quoted text can hold marks of its own.
        let close = words
            .rmatch_indices(mark)
            .map(|(at, _)| at + 1)
            .find(|end| !is_word(words[*end..].chars().next()));
        words.replace_range(
            open..close.filter(|end| *end > open + 1).unwrap_or(words.len()),
            "_",
        );
    }
    words.truncate(
        ECHOES
            .iter()
            .filter_map(|echo| words.find(echo))
            .min()
            .unwrap_or(words.len()),
    );
    words
}
