use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use llm_mock::{Mock, Reply};
use llm_stack::{CacheLayer, Chat, Client, Http, Kind, Route, Scope, Served, Stack};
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

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Order {
    /// The schema says only that this is a string.
    placed: std::net::Ipv4Addr,
}

#[tokio::test]
async fn an_answer_that_the_type_cannot_read_falls_back_and_is_not_cached() {
    let provider = Mock::new([r#"{"placed":"here"}"#, r#"{"placed":"10.0.0.1"}"#].map(Reply::text));
    let stack = Stack::builder()
        .route("a/m")
        .route("b/m")
        .cache(CacheLayer::new(Duration::from_secs(60)));
    let client = Client::with_backend(stack.build().unwrap(), provider);
    for served in [Served::Fallback, Served::Cache] {
        let order = client
            .ask_as::<Order>("Where was it placed?")
            .await
            .unwrap();
        assert_eq!(
            (order.served(), order.placed.octets()),
            (served, [10, 0, 0, 1])
        );
    }
}

#[tokio::test]
async fn a_chat_route_embeds_with_the_model_that_is_asked_for() {
    let vectors =
        json!({ "data": [{ "index": 1, "embedding": [2.0] }, { "index": 0, "embedding": [1.0] }] });
    let provider = Mock::new([Reply::raw(200, "application/json", vectors.to_string())]);
    let client = client(&provider);
    assert_eq!(
        *client.embed("small", ["a", "b"]).await.unwrap(),
        [[1.0], [2.0]]
    );
    assert_eq!(provider.requests()[0].model().unwrap(), "small");
    let short = client.embed("small", ["a", "b", "c"]).await.unwrap_err();
    assert_eq!(short.kind(), Kind::InvalidOutput);
}

#[tokio::test(start_paused = true)]
async fn a_failure_carries_its_report() {
    let provider = Mock::new([Reply::status(400).header("x-request-id", "req_7")]);
    let failure = client(&provider).ask("Hi").await.unwrap_err();
    let report = failure.report().unwrap();
    assert_eq!(report.trail(), "main/large=invalid_request");
    assert_eq!(report.request_id().as_deref(), Some("req_7"));
}

#[tokio::test(start_paused = true)]
async fn a_step_of_ones_own_runs_for_each_request_or_each_attempt() {
    use llm_stack::step::{Call, Next, Outcome, Step};

    #[derive(Clone, Default)]
    struct Count(Arc<AtomicUsize>);

    impl Step<Http> for Count {
        async fn run(&self, call: Call<Http>, next: &impl Next<Http>) -> Outcome<Http> {
            self.0.fetch_add(1, Relaxed);
            next.run(call).await
        }
    }

    let counts = [Count::default(), Count::default()];
    let stack = Stack::builder()
        .each_request(counts[0].clone())
        .each_attempt(counts[1].clone());
    let provider = Mock::new([Reply::status(503), Reply::text("Hello")]);
    Client::with_backend(stack.build().unwrap(), provider)
        .ask("Hi")
        .await
        .unwrap();
    assert_eq!(counts.map(|count| count.0.load(Relaxed)), [1, 2]);
}
