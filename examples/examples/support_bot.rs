//! An axum service whose three features each fail in their own way.
//!
//! | Feature | Another model may answer | When none does |
//! |---|---|---|
//! | `/chat` | yes, with a notice | the nearest FAQ entry |
//! | `/summary` | yes | sentences taken from the text |
//! | `/refund` | no (safe mode) | a person takes over |

use std::{error::Error, time::Duration};

use axum::{Json, Router, extract::State, http::StatusCode, routing::post};
use llm_mock::{Mock, Reply};
use llm_stack::{Chat, Client, ConfigError, DegradeLayer, Request, Served, Shared, Stack};
use serde_json::{Value, json};
use tower::ServiceExt;

const FAQ: [(&str, &str); 2] = [
    ("password", "Reset it under Settings, then Security."),
    ("delivery", "Orders arrive within three days."),
];
const HAND_OFF: &str = "A colleague will take this over shortly.";

fn search_faq(request: &Request) -> Option<String> {
    let question = request.last_question()?.0.to_lowercase();
    FAQ.iter()
        .find(|(word, _)| question.contains(word))
        .map(|(_, answer)| answer.to_string())
}

fn first_sentences(request: &Request) -> Option<String> {
    Some(
        request
            .last_question()?
            .0
            .split_inclusive(". ")
            .take(2)
            .collect::<String>()
            .trim()
            .into(),
    )
}

/// What the handler of one feature needs: its instructions and its policy.
#[derive(Clone)]
struct Feature(&'static str, Client);

async fn answer(
    State(Feature(task, client)): State<Feature>,
    text: String,
) -> Result<Json<Value>, StatusCode> {
    let answer = client.ask(Chat::new().system(task).user(text)).await;
    let answer = answer.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    let notice = match answer.served() {
        Served::Fallback => Some("A backup model wrote this."),
        Served::Degraded => Some("The assistant is away; this is an automatic reply."),
        _ => None,
    };
    Ok(Json(json!({ "text": answer.text(), "notice": notice })))
}

fn app(provider: &Mock) -> Result<Router, ConfigError> {
    // What one feature learns about a route's health, the others know too.
    let shared = Shared::new();
    let policy = |name| {
        Stack::builder()
            .name(name)
            .sharing(&shared)
            .route("main/large")
    };
    let chat = policy("chat")
        .route("spare/small")
        .deadline(Duration::from_secs(8))
        .degrade(DegradeLayer::new(async |request, _| search_faq(&request)));
    let summary = policy("summary")
        .route("spare/small")
        .degrade(DegradeLayer::new(async |request, _| {
            first_sentences(&request)
        }));
    let refund = policy("refund").degrade(DegradeLayer::text(HAND_OFF));

    let feature = |task, stack: Stack| {
        post(answer).with_state(Feature(task, Client::with_backend(stack, provider.clone())))
    };
    Ok(Router::new()
        .route("/chat", feature("Help the customer.", chat.build()?))
        .route(
            "/summary",
            feature("Summarise the ticket.", summary.build()?),
        )
        .route("/refund", feature("Decide on the refund.", refund.build()?)))
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), Box<dyn Error>> {
    let provider = Mock::from_fn(|request| match request.model().as_deref() {
        Some("small") => Reply::text("Happy to help."),
        _ => Reply::status(503),
    });
    let app = app(&provider)?;
    let visit = async |path: &str, text: &str| {
        let response = app
            .clone()
            .oneshot(http::Request::post(path).body(text.to_owned())?)
            .await?;
        let reply: Value =
            serde_json::from_slice(&axum::body::to_bytes(response.into_body(), 1 << 16).await?)?;
        println!("{path} {reply}");
        Ok::<_, Box<dyn Error>>(reply)
    };

    println!("The main model is down.");
    assert_eq!(
        visit("/chat", "I lost my password").await?["notice"],
        "A backup model wrote this."
    );
    assert_eq!(visit("/refund", "Refund order 7").await?["text"], HAND_OFF);

    println!("Both are down.");
    provider.play([Reply::status(503)]);
    assert_eq!(
        visit("/chat", "I lost my password").await?["text"],
        FAQ[0].1
    );
    let ticket = "The lamp came broken. I want a new one. The box was fine.";
    assert_eq!(
        visit("/summary", ticket).await?["text"],
        "The lamp came broken. I want a new one."
    );
    Ok(())
}
