use std::{collections::BTreeMap, time::Duration};

use llm_mock::{Mock, Reply};
use llm_stack::{CacheLayer, Chat, Client, Kind, Route, Scope, Served, Stack};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

fn client(provider: &Mock) -> Client {
    let stack = Stack::builder()
        .route("main/large")
        .cache(CacheLayer::new(Duration::from_secs(60)));
    Client::with_backend(stack.build().unwrap(), provider.clone())
}

#[tokio::test]
async fn a_chat_is_an_openai_request() {
    let provider = Mock::new([Reply::text("Hello")]);
    let chat = Chat::new()
        .system("Be \"brief\".")
        .user("안녕")
        .set("temperature", 1)
        .set("temperature", 0);
    client(&provider).ask(chat).await.unwrap();
    let sent: Value = serde_json::from_slice(provider.requests()[0].bytes().unwrap()).unwrap();
    let messages = json!([{ "role": "system", "content": "Be \"brief\"." }, { "role": "user", "content": "안녕" }]);
    assert_eq!(
        sent,
        json!({ "model": "large", "temperature": 0, "messages": messages })
    );
}

#[tokio::test(start_paused = true)]
async fn every_failure_is_an_err_of_its_own_kind() {
    for (reply, kind) in [
        (Reply::disconnect(), Kind::Network),
        (Reply::error(Kind::Auth), Kind::Auth),
        (Reply::refusal(), Kind::Refused),
    ] {
        assert_eq!(
            client(&Mock::new([reply]))
                .ask("Hi")
                .await
                .unwrap_err()
                .kind(),
            kind
        );
    }
    let client = client(&Mock::new([Reply::text("Hello")]));
    assert_eq!(
        client
            .ask("Hi")
            .await
            .unwrap()
            .json::<u8>()
            .unwrap_err()
            .kind(),
        Kind::InvalidOutput
    );
    let not_json = Chat::from("Hi").set("logit_bias", BTreeMap::from([((1, 2), 3)]));
    assert!(
        client
            .ask(not_json)
            .await
            .unwrap_err()
            .to_string()
            .contains("logit_bias")
    );
}

#[tokio::test]
async fn neither_the_clients_scope_nor_the_requests_is_lost() {
    let client = client(&Mock::new([Reply::text("Hello")]));
    let (none, tenant) = (Scope::new, |name| Scope::new().tenant(name));
    let pairs = [
        (none(), none()),
        (tenant("a"), none()),
        (none(), tenant("b")),
        (tenant("a"), tenant("b")),
        (tenant("a"), none().locale("ko")),
        (tenant("b"), none().locale("ko")),
    ];
    for expected in [Served::Primary, Served::Cache] {
        for (clients, own) in pairs.clone() {
            assert_eq!(
                client
                    .scope(clients)
                    .ask(Chat::from("Hi").scope(own))
                    .await
                    .unwrap()
                    .served(),
                expected
            );
        }
    }
    // Scoping a scoped client narrows it too.
    let twice = client.scope(tenant("a")).scope(none().locale("en"));
    assert_eq!(
        client
            .scope(none().locale("en"))
            .ask("Hi")
            .await
            .unwrap()
            .served(),
        Served::Primary
    );
    assert_eq!(twice.ask("Hi").await.unwrap().served(), Served::Primary);
}

#[tokio::test(start_paused = true)]
async fn the_shortest_deadline_counts_from_sending() {
    let secs = Duration::from_secs;
    for (clients, own) in [(2, 5), (5, 2)] {
        let (client, chat) = (
            client(&Mock::new([Reply::hang()])),
            Chat::from("Hi").deadline(secs(own)),
        );
        let client = client.deadline(secs(clients));
        sleep(secs(60)).await;
        let started = Instant::now();
        assert_eq!(
            (
                client.ask(chat).await.unwrap_err().kind(),
                started.elapsed()
            ),
            (Kind::Timeout, secs(2))
        );
    }
}

#[test]
fn a_missing_key_names_its_variable() {
    let route = Route::openai("gpt-5.5").api_key_env("LLM_STACK_TEST_UNSET_KEY");
    assert!(
        Stack::builder()
            .route(route)
            .build()
            .unwrap_err()
            .to_string()
            .contains("LLM_STACK_TEST_UNSET_KEY")
    );
}
