//! A file of sample prompts: one JSON value a line.

use std::{fs, path::Path};

use bytes::Bytes;
use http::Uri;
use llm_core::ConfigError;
use llm_http::Wire;
use llm_wire::json::Object;
use serde_json::json;

const FORMS: &str =
    r#"a line is a string, or an object with "prompt", with "messages", or with "url" and "body""#;

pub(super) struct Prompt {
    pub(super) line: usize,
    pub(super) path: Uri,
    pub(super) body: Bytes,
}

pub(super) fn read(file: &Path) -> Result<Vec<Prompt>, ConfigError> {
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
            let (path, body) = parse(text).map_err(|cause| {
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

fn parse(line: &str) -> Result<(Uri, Bytes), String> {
    let object = |json: &Bytes| {
        Object::parse(json).map_err(|failure| format!("{}; {FORMS}", failure.message()))
    };
    let (mut request, prompt) = match serde_json::from_str::<String>(line) {
        Ok(prompt) => (Object::default(), Some(prompt)),
        Err(_) => {
            let record = object(&Bytes::copy_from_slice(line.as_bytes()))?;
            if let (Some(url), Some(body)) = (record.get::<String>("url"), record.raw("body")) {
                let path = url
                    .parse::<Uri>()
                    .ok()
                    .filter(|url| Wire::of_path(url.path()).is_some());
                let path = path.ok_or(r#""url" is not a path that the gateway serves"#)?;
                return Ok((path, object(&Bytes::copy_from_slice(body))?.to_bytes()));
            }
            match record.raw("messages") {
                Some(_) => (record, None),
                // Other members of such a line are the file's own, such as an id or the expected answer.
                None => (Object::default(), Some(record.get("prompt").ok_or(FORMS)?)),
            }
        }
    };
    if let Some(prompt) = prompt {
        request.set("messages", &json!([{ "role": "user", "content": prompt }]));
    }
    Ok((Uri::from_static("/v1/chat/completions"), request.to_bytes()))
}
