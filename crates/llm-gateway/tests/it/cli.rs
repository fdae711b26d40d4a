//! The binary, as a person or a supervisor runs it.

use std::{fs, path::Path, process::Stdio, time::Duration};

use llm_core::Kind;
use llm_mock::Reply;
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStderr, Command},
};

use crate::rig::{ACME, CHAIN, CHAT, CLIENTS, Client, Got, Providers, chat, chat_stream, env};

fn command(directory: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_llm-gateway"));
    let variables = [
        "A",
        "B",
        "ACME",
        "ZENITH",
        "OPENAI_API_KEY",
        "ANTHROPIC_API_KEY",
    ];
    command.envs(variables.map(|name| (name, env(name).unwrap())));
    command
        .args(arguments.split(' '))
        .current_dir(directory)
        .kill_on_drop(true);
    command
}

/// Whether it succeeded, and all that it printed.
async fn run(directory: &Path, arguments: &str) -> (bool, String) {
    let output = command(directory, arguments).output().await.unwrap();
    (
        output.status.success(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

struct Serving {
    child: Child,
    log: Lines<BufReader<ChildStderr>>,
}

impl Serving {
    async fn start(directory: &Path, toml: &str) -> (Self, Client) {
        fs::write(directory.join("gateway.toml"), toml).unwrap();
        let mut child = command(directory, "serve")
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut serving = Self {
            log: BufReader::new(child.stderr.take().unwrap()).lines(),
            child,
        };
        let line = serving.logs("listening").await;
        let address = line
            .split(' ')
            .find_map(|field| field.strip_prefix("url=http://"))
            .unwrap();
        (serving, Client(address.parse().unwrap()))
    }

    async fn logs(&mut self, text: &str) -> String {
        loop {
            let line = tokio::time::timeout(Duration::from_secs(30), self.log.next_line()).await;
            let line = line.expect(text).unwrap().expect(text);
            if line.contains(text) {
                return line;
            }
        }
    }

    #[cfg(unix)]
    async fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.child.id().unwrap());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .await
                .unwrap()
                .success()
        );
    }
}

#[tokio::test]
async fn init_writes_a_valid_file_and_never_overwrites_one() {
    let directory = tempfile::tempdir().unwrap();
    let (directory, file) = (directory.path(), directory.path().join("gateway.toml"));
    assert!(run(directory, "init").await.0);
    assert_eq!(
        run(directory, "check").await,
        (true, "gateway.toml is valid.\n".into())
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
    let (mut serving, client) = Serving::start(
        directory.path(),
        &providers.toml(&[CHAIN, CLIENTS].concat()),
    )
    .await;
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
    let (mut serving, client) = Serving::start(directory.path(), &providers.toml(CHAIN)).await;
    let file = directory.path().join("gateway.toml");
    fs::write(&file, providers.toml("policies.p.chain = ['b/m']")).unwrap();
    serving.logs("reloaded").await;
    fs::write(&file, "[policies").unwrap();
    serving.logs("refused").await;
    assert_eq!(client.ask("p", &[]).await.headers["x-llm-route"], "b/m");
}

#[cfg(unix)]
#[tokio::test]
async fn sighup_reloads_and_sigterm_drains() {
    let (providers, directory) = (Providers::start(), tempfile::tempdir().unwrap());
    providers
        .a
        .play([Reply::text("one two three").every(Duration::from_millis(200))]);
    let (mut serving, client) = Serving::start(directory.path(), &providers.toml(CHAIN)).await;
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
