//! Requests as a server gets them: made-up ones on any wire, or real ones from a file.

use std::{fs, path::Path};

use bytes::Bytes;
use llm_mock::{Mock, Reply};
use llm_stack::{
    Client, Wire,
    config::{self, Settings},
};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    Result,
    policy::{Case, name_of},
    requests::{self, Input, POLICY},
    servers::Server,
};

#[derive(Clone)]
pub(crate) struct Post {
    pub(crate) path: String,
    pub(crate) body: Bytes,
}

impl Post {
    /// `input` on the wire of the case's caller. Those on other wires are translated from chat beforehand.
    pub(crate) async fn of(case: Case, input: Input, server: &Server) -> Result<Self> {
        let body = case.body(input, server.model);
        if case.caller == Wire::OpenAiChat {
            return Ok(Self {
                path: server.chat_path.into(),
                body,
            });
        }
        let wire = name_of(case.caller);
        let settings: Settings = config::parse(&format!(
            r#"providers.other = {{ wire = "{wire}", base_url = "http://other.test" }}
            policies.translate.chain = ["other/{POLICY}"]"#
        ))?;
        let stack = settings.builder("translate", |_| None)?.build()?;
        let provider = Mock::new([Reply::text("Hello")]);
        let request = requests::post("/v1/chat/completions".parse()?, body);
        Client::with_backend(stack, provider.clone())
            .send(request)
            .await?;
        let sent = provider.requests().pop().ok_or("nothing was translated")?;
        Ok(Self {
            path: case.caller.path(POLICY, sent.streams()),
            body: sent.bytes().cloned().unwrap_or_default(),
        })
    }
}

/// A request from a file.
pub(crate) struct Recorded {
    pub(crate) wire: Wire,
    /// The top-level members in their order, but for the model and those that ask for a stream.
    members: Vec<String>,
}

impl Recorded {
    /// Reads lines of the form `{"url": "/v1/messages", "body": {..}}`.
    pub(crate) fn read(file: &Path) -> Result<Vec<Self>> {
        let text =
            fs::read_to_string(file).map_err(|error| format!("{}: {error}", file.display()))?;
        let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
        lines
            .filter(|(line, _)| !line.trim().is_empty())
            .map(|(line, number)| {
                Self::parse(line)
                    .map_err(|error| format!("{}:{number}: {error}", file.display()).into())
            })
            .collect()
    }

    fn parse(line: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Line {
            url: String,
            body: Box<RawValue>,
        }

        let Line { url, body } = serde_json::from_str(line)?;
        let wire =
            Wire::of_path(url.parse::<http::Uri>()?.path()).ok_or("`url` is on no known wire")?;
        let object = llm_wire::json::Object::parse(&body.get().to_owned().into())?;
        let members = object
            .values()
            .filter(|(name, _)| !matches!(&**name, "model" | "stream" | "stream_options"))
            .map(|(name, value)| format!("{}:{}", serde_json::json!(name), value.json()));
        Ok(Self {
            wire,
            members: members.collect(),
        })
    }

    /// The request for a whole answer from `server`.
    pub(crate) fn to(&self, server: &Server) -> Post {
        let model = (self.wire != Wire::Gemini).then(|| format!(r#""model":"{}""#, server.model));
        let members: Vec<_> = self.members.iter().cloned().chain(model).collect();
        let path = match self.wire {
            Wire::OpenAiChat => server.chat_path.into(),
            wire => wire.path(server.model, false),
        };
        Post {
            path,
            body: format!("{{{}}}", members.join(",")).into(),
        }
    }
}
