//! The binary, as a person or a supervisor runs it.

use std::{fs, time::Duration};

use llm_mock::Reply;
use llm_stack::Kind;

use crate::{
    process::{Serving, put, run},
    rig::{ACME, CHAIN, CHAT, CLIENTS, Got, Providers, chat, chat_stream, eventually},
};

#[tokio::test]
async fn init_writes_a_valid_file_and_never_overwrites_one() {
    let directory = tempfile::tempdir().unwrap();
    let (directory, file) = (directory.path(), directory.path().join("gateway.toml"));
    assert!(run(directory, "init").await.0);
    let written = fs::read_to_string(&file).unwrap();
    fs::write(&file, written.replace(":8080", ":0").replace(":9090", ":0")).unwrap();
    let (succeeded, printed) = run(directory, "check").await;
    assert!(
        succeeded && printed.ends_with("gateway.toml is valid.\n"),
        "{printed}"
    );

    fs::write(&file, "\n\nlisten = 5").unwrap();
    assert!(!run(directory, "init").await.0);
    for subcommand in ["check", "serve"] {
        let (succeeded, printed) = run(directory, subcommand).await;
        assert!(
            !succeeded
                && ["gateway.toml", "listen", "line 3"]
                    .iter()
                    .all(|it| printed.contains(it)),
            "{printed}"
        );
    }
}

#[tokio::test]
async fn each_request_logs_one_line_without_its_prompt_or_key() {
    let (providers, directory) = (Providers::start(), tempfile::tempdir().unwrap());
    providers.a.play([Reply::error(Kind::Overloaded)]);
    let mut serving = Serving::start(
        directory.path(),
        &providers.toml(&[CHAIN, CLIENTS].concat()),
    )
    .await;
    let client = serving.data;
    client.post(CHAT, &[ACME], chat("p", "private words")).await;
    client
        .post(CHAT, &[ACME], chat("private words", "Hi"))
        .await;

    let (answered, refused) = (serving.logs("outcome").await, serving.logs("outcome").await);
    let facts = r#"policy=p tenant=acme outcome=ok served=fallback route=b/m model=m trail="a/m=overloaded, b/m=ok""#;
    assert!(
        answered.contains(facts) && answered.contains("input_tokens=12 output_tokens=8"),
        "{answered}"
    );
    assert!(refused.contains("status=404"), "{refused}");
    assert!(
        [answered, refused]
            .iter()
            .all(|line| !line.contains("private") && !line.contains("key-of"))
    );
}

#[tokio::test]
async fn a_changed_file_is_loaded_and_a_bad_one_is_not() {
    let (providers, directory) = (Providers::start(), tempfile::tempdir().unwrap());
    let mut serving = Serving::start(directory.path(), &providers.toml(CHAIN)).await;
    let client = serving.data;
    let file = directory.path().join("gateway.toml");
    fs::write(&file, providers.toml("policies.p.chain = ['b/m']")).unwrap();
    serving.logs("reloaded").await;
    fs::write(&file, "[policies").unwrap();
    serving.logs("refused").await;
    assert_eq!(client.ask("p", &[]).await.headers["x-llm-route"], "b/m");
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_that_stops_within_a_client_lifts_nothing_until_sighup_or_a_rename() {
    let providers = Providers::start();
    let directory = tempfile::tempdir().unwrap();
    let cut = providers.toml(&format!(
        "{CHAIN}policies.q.chain = ['b/m']\nclients.acme.key_env = 'ACME'\n"
    ));
    let whole = format!("{cut}\nclients.acme.policies = ['p']\n");
    let mut serving = Serving::start(directory.path(), &whole).await;

    fs::write(directory.path().join("gateway.toml"), &cut).unwrap();
    serving.logs("clients.acme.policies: is gone").await;
    assert_eq!(serving.data.ask("q", &[ACME]).await.status, 403);

    serving.signal("HUP").await;
    serving.logs("reloaded").await;
    assert_eq!(serving.data.ask("q", &[ACME]).await.status, 200);

    for (text, status) in [(&whole, 403), (&cut, 200)] {
        put(directory.path(), "gateway.toml", text);
        serving.logs("reloaded").await;
        assert_eq!(serving.data.ask("q", &[ACME]).await.status, status);
    }
}

#[tokio::test]
async fn the_log_has_the_trace_id_of_whole_streamed_and_refused_requests() {
    const ID: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
    let providers = Providers::start();
    let directory = tempfile::tempdir().unwrap();
    let mut serving = Serving::start(directory.path(), &providers.toml(CHAIN)).await;
    let parent = format!("00-{ID}-00f067aa0ba902b7-01");
    for request in [
        chat("p", "Hi"),
        chat_stream("p", "Hi"),
        chat("unknown", "Hi"),
    ] {
        serving
            .data
            .post(CHAT, &[("traceparent", &parent)], request)
            .await;
        let line = serving.logs("outcome=").await;
        assert!(line.ends_with(&format!(" trace_id={ID}")), "{line}");
    }
    serving
        .data
        .ask("p", &[("traceparent", "00-private words-01")])
        .await;
    assert!(!serving.logs("outcome=").await.contains("trace_id"));
}

#[tokio::test]
async fn a_clients_key_file_is_read_again_when_it_changes() {
    let providers = Providers::start();
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    put(directory, "acme.key", "\u{feff}first-key\r\n");
    let toml = providers.toml(&format!("{CHAIN}clients.acme.key_file = 'acme.key'\n"));
    let mut serving = Serving::start(directory, &toml).await;
    let client = serving.data;
    let status = async |key| client.ask("p", &[("x-api-key", key)]).await.status;
    assert_eq!(status("first-key").await, 200);

    put(directory, "acme.key", "other-key\n");
    eventually(async || status("other-key").await == 200).await;
    assert_eq!(status("first-key").await, 401);

    // The new client's key arrives after the file that names it.
    put(
        directory,
        "gateway.toml",
        &format!("{toml}clients.new.key_file = 'new.key'"),
    );
    serving.logs("clients.new.key_file").await;
    put(directory, "new.key", "third-key");
    eventually(async || status("third-key").await == 200).await;
}

#[tokio::test]
async fn check_names_unserved_callers_and_leaves_no_file() {
    let providers = Providers::start();
    let directory = tempfile::tempdir().unwrap();
    let policies = "policies.all.chain = ['a/m', 'claude/m', 'gemini/m']
        policies.one = { chain = ['claude/m'], budget = { tokens = 1, per = 'day' } }";
    put(directory.path(), "gateway.toml", &providers.toml(policies));
    let (succeeded, printed) = run(directory.path(), "check").await;
    let note = "note: policies.one: callers of /v1/embeddings cannot be served";
    assert!(
        succeeded && printed.contains(note) && !printed.contains("policies.all"),
        "{printed}"
    );
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn check_fails_where_serve_would() {
    let providers = Providers::start();
    let directory = tempfile::tempdir().unwrap();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    let budget = "policies.p = { chain = ['a/m'], budget = { tokens = 1, per = 'day' } }";
    for (toml, key) in [
        (
            providers.toml(&format!("spend_file = 'missing/spend'\n{budget}")),
            "spend_file",
        ),
        (
            providers.toml(CHAIN).replacen("127.0.0.1:0", &taken, 1),
            "listen",
        ),
        (
            providers.toml(&format!("{CHAIN}clients.x.key_file = 'missing'")),
            "clients.x.key_file",
        ),
        (
            providers.toml(&format!(
                "{CHAIN}tls = {{ cert_file = 'a', key_file = 'b' }}"
            )),
            "tls.cert_file",
        ),
    ] {
        put(directory.path(), "gateway.toml", &toml);
        for subcommand in ["check", "serve"] {
            let (succeeded, printed) = run(directory.path(), subcommand).await;
            assert!(
                !succeeded && printed.contains(key),
                "{subcommand}: {printed}"
            );
        }
    }
}

#[cfg(unix)]
#[tokio::test]
async fn sighup_reloads_and_sigterm_drains() {
    let (providers, directory) = (Providers::start(), tempfile::tempdir().unwrap());
    providers
        .a
        .play([Reply::text("one two three").every(Duration::from_millis(200))]);
    let mut serving = Serving::start(directory.path(), &providers.toml(CHAIN)).await;
    let client = serving.data;
    serving.signal("HUP").await;
    serving.logs("reloaded").await;

    let stream = client.open("POST", CHAT, &[], chat_stream("p", "Hi")).await;
    serving.signal("TERM").await;
    assert!(Got::read(stream).await.text.ends_with("data: [DONE]\n\n"));
    serving.logs("stopped").await;
    assert!(serving.child.wait().await.unwrap().success());
}

#[tokio::test]
async fn probe_tries_every_route_with_nothing_standing_in() {
    let (providers, directory) = (Providers::start(), tempfile::tempdir().unwrap());
    let policy = "policies.p = { chain = ['a/m', 'b/m'], validate = { min_chars = 3 }, cache = { ttl = '1h' }, \
                  degrade = { text = 'Sorry.' } }";
    let prompts = "\u{feff}\"Hi\"\r\n\r\n{\"id\": 1, \"prompt\": \"Hi\"}\r\n\
        {\"messages\": [{\"role\": \"user\", \"content\": \"Hi\"}], \"stream\": true}\r\n\
        {\"url\": \"/v1/responses\", \"body\": {\"input\": \"Hi\"}}";
    fs::write(
        directory.path().join("gateway.toml"),
        providers.toml(policy),
    )
    .unwrap();
    fs::write(directory.path().join("good.jsonl"), prompts).unwrap();
    fs::write(directory.path().join("bad.jsonl"), "\"Hi\"\nHi").unwrap();
    let probe =
        async |arguments| run(directory.path(), &format!("probe --policy {arguments}")).await;

    let (succeeded, printed) = probe("p good.jsonl").await;
    let row: Vec<_> = printed
        .lines()
        .nth(2)
        .expect(&printed)
        .split_whitespace()
        .collect();
    assert!(succeeded && row.starts_with(&["b/m", "4/4"]), "{printed}");
    assert_eq!((providers.a.calls(), providers.b.calls()), (4, 4));

    providers.b.play([Reply::text("No")]);
    let (succeeded, printed) = probe("p good.jsonl").await;
    assert!(
        !succeeded && printed.contains("b/m failed:\n  line 1: invalid_output"),
        "{printed}"
    );
    assert!(
        printed.contains("0/4") && !printed.contains("a/m failed"),
        "{printed}"
    );

    assert!(probe("p bad.jsonl").await.1.contains("bad.jsonl, line 2"));
    assert!(probe("q good.jsonl").await.1.contains("policies.q"));
}
