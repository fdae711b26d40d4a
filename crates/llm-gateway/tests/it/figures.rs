//! Each figure that the docs promise, worked out from `/metrics` after a scripted run.

use std::time::Duration;

use llm_core::Kind;
use llm_mock::Reply;
use serde_json::json;

use crate::rig::{CHAT, Got, Rig, chat, chat_stream, eventually, skip};

// The tests share one recorder, so these names are used nowhere else.
const CONFIG: &str = "client_timeout = '1h'
    routes.'a/counted'.price = { input = 2.0, output = 8.0 }
    routes.'b/counted'.price = { input = 1.0, output = 2.0 }
    [policies.counted]
    chain = ['a/counted', 'b/counted']
    retry = { max_retries = 1, base = '1ms' }
    cache = { ttl = '1h' }
    degrade = { text = 'Sorry.' }
    [policies.timed]
    chain = ['a/timed']";

struct Metrics(String);

impl Metrics {
    /// The labels and value of each series of `name` that has all of `labels`.
    fn series(&self, name: &str, labels: &[&str]) -> impl Iterator<Item = (&str, f64)> {
        let series = self.0.lines().filter_map(move |line| {
            line.strip_prefix(name)?
                .strip_prefix('{')?
                .rsplit_once("} ")
        });
        let series = series.filter(|(own, _)| labels.iter().all(|label| own.contains(label)));
        series.map(|(labels, value)| (labels, value.parse().unwrap()))
    }

    fn sum(&self, name: &str, labels: &[&str]) -> f64 {
        self.series(name, labels).map(|(_, value)| value).sum()
    }

    /// The upper bound of the bucket that holds the 95th percentile.
    fn p95(&self, name: &str, route: &str) -> f64 {
        let rank = 0.95 * self.sum(&format!("{name}_count"), &[route]);
        let (buckets, route) = (format!("{name}_bucket"), [route]);
        let (labels, _) = self
            .series(&buckets, &route)
            .find(|(_, count)| *count >= rank)
            .unwrap();
        labels.split('"').nth_back(1).unwrap().parse().unwrap()
    }
}

#[tokio::test]
async fn ratios_and_cost_come_out_as_scripted() {
    let rig = Rig::start(CONFIG).await;
    let (ok, down) = (Reply::text("Hi"), Reply::error(Kind::ServerError));
    let script = [
        ("one", vec![ok.clone()], &ok, "primary"),
        ("one", vec![], &ok, "cache"),
        ("one", vec![], &ok, "cache"),
        ("two", vec![down.clone(), ok.clone()], &ok, "primary"),
        ("two", vec![], &ok, "cache"),
        ("three", vec![down.clone()], &ok, "fallback"),
        ("four", vec![ok.clone()], &ok, "primary"),
        ("five", vec![down.clone()], &down, "degraded"),
    ];
    for (prompt, a, b, served) in script {
        rig.providers.a.play(a);
        rig.providers.b.play([b.clone()]);
        assert_eq!(
            rig.data
                .post(CHAT, &[], chat("counted", prompt))
                .await
                .served(),
            served,
            "{prompt}"
        );
    }
    rig.admin
        .post("/circuits/open", &[], json!({ "route": "a/counted" }))
        .await;
    skip(600).await;

    let (metrics, policy) = (
        Metrics(rig.admin.get("/metrics", &[]).await.text),
        r#"policy="counted""#,
    );
    let requests = |label| metrics.sum("llm_requests_total", &[policy, label]);
    assert_eq!(requests(r#"served="cache""#) / requests(""), 3.0 / 8.0);
    assert_eq!(requests(r#"served="fallback""#) / requests(""), 1.0 / 8.0);
    assert_eq!(requests(r#"served="degraded""#) / requests(""), 1.0 / 8.0);
    assert_eq!(
        metrics.sum("llm_retries_total", &[policy]) / requests(""),
        4.0 / 8.0
    );
    // An answer takes 12 + 8 tokens: three at 88 millionths of a dollar, and one at 28.
    let successes = requests(r#"outcome="ok""#) - requests(r#"served="degraded""#);
    assert_eq!(
        metrics.sum("llm_cost_nanousd_total", &[policy]) / successes,
        292_000.0 / 7.0
    );
    let minutes_open =
        |route| (metrics.sum("llm_circuit_open_seconds_total", &[route]) / 60.0).floor();
    assert_eq!(
        (minutes_open("a/counted"), minutes_open("b/counted")),
        (10.0, 0.0)
    );
    assert_eq!(metrics.sum("llm_circuit_open", &["a/counted"]), 1.0);
}

#[tokio::test]
async fn percentiles_come_out_as_scripted() {
    let rig = Rig::start(CONFIG).await;
    for _ in 0..9 {
        rig.data.ask("timed", &[]).await;
    }
    rig.providers.a.play([Reply::text("Slow")
        .after(Duration::from_secs(31))
        .every(Duration::from_secs(100))]);
    let client = rig.data;
    let slow = tokio::spawn(async move {
        client
            .open("POST", CHAT, &[], chat_stream("timed", "Hi"))
            .await
    });
    eventually(async || rig.providers.a.in_flight() == 1).await;
    skip(31).await;
    let stream = slow.await.unwrap();
    skip(100).await;
    Got::read(stream).await;

    let metrics = Metrics(rig.admin.get("/metrics", &[]).await.text);
    assert_eq!(
        metrics.p95("llm_route_first_content_seconds", "a/timed"),
        60.0
    );
    assert_eq!(metrics.p95("llm_route_latency_seconds", "a/timed"), 300.0);
    let route = rig.admin.get("/status", &[]).await.json()["policies"][1]["routes"][0].take();
    assert!(
        (120e3..150e3).contains(&route["p95_latency_ms"].as_f64().unwrap()),
        "{route}"
    );
}

#[cfg(feature = "semantic")]
#[tokio::test]
async fn the_safe_hit_ratio_comes_out_as_scripted() {
    let policy = "[policies.audited]
        chain = ['a/m']
        semantic = { ttl = '1h', embedder = 'b/embed', verifier = 'b/judge', timeout = '1m', audit = 1.0 }";
    let rig = Rig::start(policy).await;
    rig.providers.b.follow(|request| match request.wire() {
        Some(llm_http::Wire::OpenAiEmbeddings) => {
            Reply::raw(200, "application/json", r#"{"data":[{"embedding":[1]}]}"#)
        }
        _ if String::from_utf8_lossy(request.bytes().unwrap()).contains("Changed") => {
            Reply::text("NO")
        }
        _ => Reply::text("YES"),
    });
    let audits = async |label| {
        let metrics = Metrics(rig.admin.get("/metrics", &[]).await.text);
        metrics.sum("llm_semantic_audits_total", &[r#"policy="audited""#, label])
    };
    rig.providers
        .a
        .play(["Same", "Same", "Same", "Same", "Changed"].map(Reply::text));
    rig.data
        .post(CHAT, &[], chat("audited", "How do I reset my password?"))
        .await;
    for audited in 1..=4 {
        let got = rig
            .data
            .post(CHAT, &[], chat("audited", "How can I reset my password?"))
            .await;
        assert_eq!(got.served(), "semantic");
        eventually(async || audits("").await == f64::from(audited)).await;
    }
    let (agreed, disagreed) = (
        audits(r#"result="agreed""#).await,
        audits(r#"result="disagreed""#).await,
    );
    assert_eq!(agreed / (agreed + disagreed), 0.75);
    assert_eq!(
        rig.admin.get("/status", &[]).await.json()["safe_hit_ratio"],
        0.75
    );
}
