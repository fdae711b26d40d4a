//! A file of sample prompts: one JSON value a line.

use std::{fs, path::Path};

use bytes::Bytes;
use http::Uri;
use llm_core::ConfigError;
use llm_http::Wire;
use llm_wire::json::Object;
use serde_json::json;

const CHAT: &str = "/v1/chat/completions";
const FORMS: &str =
    r#"a line is a string, or an object with "prompt", with "messages", or with "url" and "body""#;

pub(super) struct Prompt {
    pub(super) line: usize,
    pub(super) path: Uri,
    pub(super) body: Bytes,
}

/// Reads the prompts in `file`. Those that name no model are given `model`.
pub(super) fn read(file: &Path, model: &str) -> Result<Vec<Prompt>, ConfigError> {
    let text = fs::read_to_string(file)
        .map_err(|error| ConfigError::new(file.display().to_string(), error))?;
    let lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim)
        .zip(1..);
    let prompts = lines
        .filter(|(text, _)| !text.is_empty())
        .map(|(text, line)| {
            let (path, body) = parse(text, model).map_err(|cause| {
                ConfigError::new(format!("{}, line {line}", file.display()), cause)
            })?;
            Ok(Prompt { line, path, body })
        });
    match prompts.collect::<Result<Vec<_>, _>>()? {
        prompts if prompts.is_empty() => Err(ConfigError::new(
            file.display().to_string(),
            "holds no prompt",
        )),
        prompts => Ok(prompts),
    }
}

/// The path and the body of the request that `line` stands for.
fn parse(line: &str, model: &str) -> Result<(Uri, Bytes), String> {
    let (path, mut body) = match serde_json::from_str::<String>(line) {
        Ok(prompt) => (Uri::from_static(CHAT), chat(&prompt)),
        Err(_) => parse_record(object(line.as_bytes())?)?,
    };
    let has_model_in_body =
        Wire::of_path(path.path()).is_some_and(|it| it.format().model_in_body());
    if has_model_in_body && body.raw("model").is_none() {
        body.set("model", model);
    }
    Ok((path, body.to_bytes()))
}

fn parse_record(record: Object) -> Result<(Uri, Object), String> {
    if let (Some(url), Some(body)) = (record.get::<String>("url"), record.raw("body")) {
        let path = url.parse::<Uri>().ok();
        let path = path.filter(|url| Wire::of_path(url.path()).is_some());
        let path = path.ok_or(r#""url" is not a path that the gateway serves"#)?;
        return Ok((path, object(body)?));
    }
    if record.raw("messages").is_some() {
        return Ok((Uri::from_static(CHAT), record));
    }
    // The other members of such a line are the file's own, such as an id or the expected answer.
    let prompt: String = record.get("prompt").ok_or(FORMS)?;
    Ok((Uri::from_static(CHAT), chat(&prompt)))
}

fn object(json: &[u8]) -> Result<Object, String> {
    let parsed = Object::parse(&Bytes::copy_from_slice(json));
    parsed.map_err(|failure| format!("{}; {FORMS}", failure.message()))
}

fn chat(prompt: &str) -> Object {
    let mut request = Object::default();
    request.set("messages", &json!([{ "role": "user", "content": prompt }]));
    request
}
