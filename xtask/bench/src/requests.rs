//! The request bodies, made from a fixed seed.

use std::fmt::{self, Write};

use bytes::Bytes;
use fastrand::Rng;
use llm_stack::Body;
use serde_json::{Value, json};

/// The policy that requests name.
pub(crate) const POLICY: &str = "support";
/// Every body holds this once, for a load that makes each request a new one.
pub(crate) const SERIAL: &str = "0000000000";

const ENGLISH: &str = "the of and to a in is you that it for on are with as your order account refund delivery \
    please could would should customer payment address support number before after because through available \
    information question problem received shipping return policy business days thank help check update message";
const KOREAN: &str = "주문 계정 환불 배송 고객 결제 주소 지원 번호 정보 질문 문제 상품을 반품은 정책에 따라 영업일 이내에 \
    확인해 주세요 감사합니다 도와드리겠습니다 가능한가요 받았습니다 변경하고 싶습니다 아직 오늘 그리고 하지만 수 있습니다";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    English,
    Korean,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    /// Turns of 5 to 25 words.
    Turns(Language),
    /// One turn, in paragraphs.
    Long(Language),
    /// Tool definitions, tool calls, and source code as their results.
    Agent,
    /// Korean turns, indented and with every character escaped, as Python's `json.dumps` can write them.
    Escaped,
    /// One inline image.
    Image,
    /// Retrieved web pages with Windows line ends and emoji, each a part of one turn.
    Pages,
    /// Tool definitions, indented, and one question.
    Tools,
}

#[derive(Clone, Copy)]
pub(crate) struct Input {
    pub(crate) bytes: usize,
    pub(crate) shape: Shape,
}

impl Input {
    pub(crate) const SMALL: Self = Self::english(1_000);

    pub(crate) const fn english(bytes: usize) -> Self {
        Self {
            bytes,
            shape: Shape::Turns(Language::English),
        }
    }

    /// Plain conversations of each size, and then the other shapes.
    pub(crate) fn all() -> Vec<Self> {
        let shapes = [Shape::Turns, Shape::Long]
            .map(|shape| [Language::English, Language::Korean].map(shape));
        let of_size = |bytes| {
            shapes
                .into_iter()
                .flatten()
                .map(move |shape| Self { bytes, shape })
        };
        let others = [
            (100_000, Shape::Agent),
            (100_000, Shape::Escaped),
            (100_000, Shape::Image),
            (1_000, Shape::Tools),
            (100_000, Shape::Tools),
            (100_000, Shape::Pages),
        ];
        [1_000, 100_000, 1_000_000]
            .into_iter()
            .flat_map(of_size)
            .chain(others.map(|(bytes, shape)| Self { bytes, shape }))
            .collect()
    }

    /// A chat request for `model`, with the messages first as the official SDKs write it, and then `members`.
    pub(crate) fn body(self, model: &str, members: &str) -> Bytes {
        let rng = &mut Rng::with_seed(1);
        let room = self.bytes - 150;
        let mut messages = vec![message(
            "system",
            &json!(format!("You answer ticket {SERIAL}.")),
        )];
        let mut tools = String::new();
        match self.shape {
            Shape::Turns(language) => fill(&mut messages, room, |at| turn(at, language, rng)),
            Shape::Long(language) => {
                let mut paragraphs = Vec::new();
                fill(&mut paragraphs, room, |_| paragraph(language, rng));
                messages.push(message("user", &json!(paragraphs.join("\n\n"))));
            }
            Shape::Agent => {
                tools = format!(
                    r#","tools":{}"#,
                    (0..30).map(|at| tool(at, rng)).collect::<Value>()
                );
                fill(&mut messages, room - tools.len(), |at| tool_use(at, rng));
            }
            Shape::Pages => {
                let mut parts = Vec::new();
                fill(&mut parts, room, |at| {
                    json!({ "type": "text", "text": page(at, rng) }).to_string()
                });
                messages.push(format!(
                    r#"{{"role":"user","content":[{}]}}"#,
                    parts.join(",")
                ));
            }
            Shape::Tools => {
                let mut all = Vec::new();
                fill(&mut all, room, |at| format!("{:#}", tool(at, rng)));
                tools = format!(
                    r#","temperature":0.2,"top_p":0.9,"tool_choice":"auto","tools":[{}]"#,
                    all.join(",")
                );
                messages.push(turn(0, Language::English, rng));
            }
            Shape::Escaped => fill(&mut messages, room, |at| {
                escaped(&turn(at, Language::Korean, rng))
            }),
            Shape::Image => {
                let data: String = (0..room / 4 * 4).map(|_| rng.alphanumeric()).collect();
                let image = json!({ "url": format!("data:image/png;base64,{data}") });
                messages.push(message(
                    "user",
                    &json!([{ "type": "image_url", "image_url": image }]),
                ));
            }
        }
        // A conversation ends with the user's turn.
        if let Some(last) = messages.last_mut().filter(|_| self.shape != Shape::Agent) {
            *last = last.replacen("assistant", "user", 1);
        }
        let messages = messages.join(",");
        format!(r#"{{"messages":[{messages}],"model":"{model}","max_tokens":256{tools}{members}}}"#)
            .into()
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shape = match self.shape {
            Shape::Turns(Language::English) => "turns, English",
            Shape::Turns(Language::Korean) => "turns, Korean",
            Shape::Long(Language::English) => "long, English",
            Shape::Long(Language::Korean) => "long, Korean",
            Shape::Agent => "agent",
            Shape::Escaped => "escaped Korean",
            Shape::Image => "image",
            Shape::Pages => "web pages",
            Shape::Tools => "tools",
        };
        match self.bytes {
            ..1_000_000 => write!(f, "{} KB {shape}", self.bytes / 1_000),
            _ => write!(f, "{} MB {shape}", self.bytes / 1_000_000),
        }
    }
}

pub(crate) fn post(uri: http::Uri, body: Bytes) -> http::Request<Body> {
    let mut request = http::Request::new(body.into());
    (*request.method_mut(), *request.uri_mut()) = (http::Method::POST, uri);
    request.headers_mut().insert(
        http::header::CONTENT_TYPE,
        http::HeaderValue::from_static("application/json"),
    );
    request
}

/// `body` with `serial` in the place of [`SERIAL`], which stands near its start.
pub(crate) fn numbered(body: &[u8], serial: u64) -> Bytes {
    let mut body = body.to_vec();
    if let Some(at) = body
        .windows(SERIAL.len())
        .position(|window| window == SERIAL.as_bytes())
    {
        let digits = body[at..at + SERIAL.len()].iter_mut();
        digits.fold(serial, |rest, digit| {
            *digit += (rest % 10) as u8;
            rest / 10
        });
    }
    body.into()
}

/// Adds pieces until they come as near to `room` bytes as they can.
fn fill(pieces: &mut Vec<String>, room: usize, mut next: impl FnMut(usize) -> String) {
    let mut size = 0;
    for at in 0.. {
        let piece = next(at);
        if at > 0 && size + piece.len() / 2 > room {
            break;
        }
        size += piece.len() + 1;
        pieces.push(piece);
    }
}

fn message(role: &str, content: &Value) -> String {
    format!(r#"{{"role":"{role}","content":{content}}}"#)
}

fn turn(at: usize, language: Language, rng: &mut Rng) -> String {
    message(
        ["user", "assistant"][at % 2],
        &json!(sentence(language, rng)),
    )
}

fn sentence(language: Language, rng: &mut Rng) -> String {
    let all = if language == Language::English {
        ENGLISH
    } else {
        KOREAN
    };
    let all: Vec<_> = all.split_whitespace().collect();
    let words: Vec<_> = (0..rng.usize(5..=25))
        .map(|_| all[rng.usize(..all.len())])
        .collect();
    let quote = if rng.usize(..10) == 0 { "\"" } else { "" };
    format!("{quote}{}.{quote}", words.join(" "))
}

fn paragraph(language: Language, rng: &mut Rng) -> String {
    (0..rng.usize(1..=4))
        .map(|_| sentence(language, rng))
        .collect::<Vec<_>>()
        .join(" ")
}

fn page(at: usize, rng: &mut Rng) -> String {
    let items = (0..rng.usize(3..30)).map(|item| {
        let text = sentence([Language::English, Language::Korean][item % 2], rng);
        format!("  <li class=\"item\"><a href=\"/help/{at}/{item}\">📦 {text}</a></li>\r\n")
    });
    format!(
        "<ul id=\"page-{at}\">\r\n{}</ul>",
        items.collect::<String>()
    )
}

fn tool(at: usize, rng: &mut Rng) -> Value {
    let mut text = || json!({ "type": "string", "description": sentence(Language::English, rng) });
    let properties =
        json!({ "path": text(), "pattern": text(), "limit": { "type": "integer", "minimum": 1 } });
    let parameters = json!({ "type": "object", "properties": properties, "required": ["path"] });
    json!({ "type": "function", "function": { "name": format!("tool_{at}"), "parameters": parameters } })
}

fn tool_use(at: usize, rng: &mut Rng) -> String {
    let id = format!("call_{at}");
    let arguments =
        json!({ "path": format!("src/part_{at}.py"), "limit": rng.u16(..) }).to_string();
    let call = json!({ "id": id, "type": "function", "function": { "name": "tool_1", "arguments": arguments } });
    let code: String = (0..rng.usize(5..60))
        .map(|line| {
            format!(
                "{}row[\"{line}\"] = split(r\"\\d+\", {})\n",
                "\t".repeat(rng.usize(..4)),
                rng.u16(..)
            )
        })
        .collect();
    let asked = json!({ "role": "assistant", "content": null, "tool_calls": [call] });
    format!(
        "{asked},{}",
        json!({ "role": "tool", "tool_call_id": id, "content": code })
    )
}

fn escaped(message: &str) -> String {
    let indented = message
        .replace('{', "\n    {\n      ")
        .replace("\":", "\": ")
        .replace("\",", "\",\n      ");
    indented
        .replace('}', "\n    }")
        .chars()
        .fold(String::new(), |mut out, character| {
            let _ = match character.is_ascii() {
                true => out.write_char(character),
                false => write!(out, "\\u{:04x}", u32::from(character)),
            };
            out
        })
}
