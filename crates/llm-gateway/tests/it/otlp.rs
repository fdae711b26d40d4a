//! Traces over OTLP.

use llm_mock::{Mock, Reply};
use memchr::memmem;

use crate::{
    process::{Serving, command, put},
    rig::{ACME, CHAIN, CHAT, CLIENTS, Providers, chat_stream},
};

const TRACE_ID: u128 = 0x4bf9_2f35_77b3_4da6_a3ce_929d_0e0e_4736;
const CALLERS_SPAN: u64 = 0x00f0_67aa_0ba9_02b7;

#[tokio::test]
async fn spans_join_the_callers_trace_and_are_sent_before_the_process_ends() {
    let providers = Providers::start();
    let collector = Mock::new([Reply::raw(200, "application/x-protobuf", "")]);
    let server = collector.serve().unwrap();
    let directory = tempfile::tempdir().unwrap();
    put(
        directory.path(),
        "gateway.toml",
        &providers.toml(&[CHAIN, CLIENTS].concat()),
    );
    let mut serve = command(directory.path(), "serve");
    serve.env("OTEL_EXPORTER_OTLP_ENDPOINT", server.url());
    serve.env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=llm");
    let mut gateway = Serving::spawn(serve).await;

    let parent = format!("00-{TRACE_ID:032x}-{CALLERS_SPAN:016x}-01");
    let request = chat_stream("p", "private words");
    gateway
        .data
        .post(CHAT, &[ACME, ("traceparent", &parent)], request)
        .await;
    assert!(
        gateway
            .logs("outcome=")
            .await
            .ends_with(&format!("trace_id={TRACE_ID:032x}"))
    );
    let sent_on = providers.a.requests()[0].headers()["traceparent"].clone();
    assert!(sent_on != parent && sent_on.as_bytes()[..35] == parent.as_bytes()[..35]);
    gateway.data.ask("p", &[ACME]).await;
    assert!(gateway.logs("outcome=").await.contains("trace_id="));
    gateway.signal("TERM").await;
    gateway.child.wait().await.unwrap();

    let exports = collector.requests();
    assert_eq!(exports[0].uri(), "/v1/traces");
    assert_eq!(exports[0].headers()["x-team"], "llm");
    let exported: Vec<u8> = exports
        .iter()
        .flat_map(|it| it.bytes().unwrap().to_vec())
        .collect();
    let holds = |bytes: &[u8]| memmem::find(&exported, bytes).is_some();
    assert!(holds(&TRACE_ID.to_be_bytes()) && holds(&CALLERS_SPAN.to_be_bytes()));
    assert!(holds(b"gen_ai.usage.output_tokens") && holds(b"llm-gateway"));
    assert!(!holds(b"private words") && !holds(b"key-of-"));
}
