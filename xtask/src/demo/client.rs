//! A plain client, which believes a status of 200 unless the body holds an error.

use std::{fmt, net::SocketAddr};

use http::Response;
use llm_http::Body;
use llm_provider::HttpBackend;
use serde_json::{Value, json};
use tower::ServiceExt;

use super::scenes::{LABEL, PROSE};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Whole,
    Stream,
    Label,
}

pub(super) struct Question {
    pub(super) number: usize,
    pub(super) form: Form,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Got {
    /// With the route that wrote it, where the response says.
    Right(Option<String>),
    StandIn(String),
    Error(String),
    /// Not the answer, and nothing says so.
    Wrong(String),
}

#[derive(Clone, Default)]
pub(super) struct Client(HttpBackend);

impl Client {
    pub(super) async fn post(
        &self,
        address: SocketAddr,
        path: &str,
        body: Value,
    ) -> Response<Body> {
        let Ok(response) = self
            .0
            .clone()
            .oneshot(llm_mock::post(&format!("http://{address}{path}"), body))
            .await;
        response
    }

    pub(super) async fn ask(
        &self,
        address: SocketAddr,
        Question { number, form }: Question,
    ) -> Got {
        let messages = json!([{ "role": "user", "content": format!("Order {number}: when is my refund due?") }]);
        let mut request =
            json!({ "model": "support", "messages": messages, "stream": form == Form::Stream });
        if form == Form::Label {
            let schema = json!({ "type": "object", "required": ["label"] });
            request["response_format"] = json!({ "type": "json_schema", "json_schema": { "name": "label", "schema": schema } });
        }
        let (head, body) = self
            .post(address, "/v1/chat/completions", request)
            .await
            .into_parts();
        let header = |name| Some(head.headers.get(name)?.to_str().ok()?.to_owned());
        // The backend reports a connection that failed as a response.
        let (Ok(body), None) = (
            body.bytes().await,
            head.extensions.get::<llm_core::Failure>(),
        ) else {
            return Got::Error("the connection broke".into());
        };
        if !head.status.is_success() {
            return Got::Error(format!("HTTP {}", head.status));
        }
        match text(&String::from_utf8_lossy(&body)) {
            Err(so_far) => Got::Error(format!("told that {so_far:?} is cut short")),
            Ok(text) if text == PROSE || text == LABEL => Got::Right(header("x-llm-route")),
            Ok(text) if header("x-llm-served").is_some_and(|served| served == "degraded") => {
                Got::StandIn(text)
            }
            Ok(text) => Got::Wrong(text),
        }
    }
}

/// The text of a whole or streamed answer; `Err` with the text so far if an error event follows.
fn text(body: &str) -> Result<String, String> {
    let mut text = String::new();
    for event in body
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line.trim_start_matches("data:")).ok())
    {
        if event.get("error").is_some() {
            return Err(text);
        }
        let choice = &event["choices"][0];
        text.extend(
            choice["message"]["content"]
                .as_str()
                .or(choice["delta"]["content"].as_str()),
        );
    }
    Ok(text)
}

impl fmt::Display for Got {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Right(None) => write!(f, "right"),
            Self::Right(Some(route)) => write!(f, "right, from {route}"),
            Self::StandIn(text) => write!(f, "marked stand-in: {text}"),
            Self::Error(cause) => write!(f, "error: {cause}"),
            Self::Wrong(text) => write!(f, "WRONG, as a success: {text}"),
        }
    }
}
