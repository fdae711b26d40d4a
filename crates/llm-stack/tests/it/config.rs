use llm_mock::{Mock, Reply, ask, chat};
use llm_stack::{
    ConfigError, Layer, Shared, Stack,
    config::{Settings, parse},
};

use crate::secs;

const PROVIDER: &str =
    "[providers.p]\nwire = \"openai\"\nbase_url = \"http://p.test/v1\"\napi_key_env = \"KEY\"\n";

fn build(rest: &str, shared: &Shared) -> Result<Stack, ConfigError> {
    let settings: Settings = parse(&format!("{PROVIDER}{rest}"))?;
    let mut stacks = settings.build(shared, |name| {
        (name == "KEY").then(|| "secret-key\n".into())
    })?;
    Ok(stacks.remove("x").unwrap())
}

#[test]
fn a_bad_setting_names_its_key_and_cause() {
    let policy = |more: &str| format!("[policies.x]\nchain = [\"p/m\"]\n{more}");
    let provider = |more: &str| {
        format!("[providers.q]\nwire = \"openai\"\n{more}\n[policies.x]\nchain = [\"q/m\"]")
    };
    let cases = [
        (
            policy("dealine = \"8s\""),
            "policies.x.dealine: unknown field `dealine`",
        ),
        (
            policy("deadline = 8"),
            "policies.x.deadline: invalid type: integer `8`",
        ),
        (
            policy("deadline = \"8\""),
            "policies.x.deadline: expected a duration",
        ),
        (
            policy("deadline = \"0s\""),
            "policies.x.deadline: must be longer than zero",
        ),
        (
            policy("retry = { max_retries = -1 }"),
            "policies.x.retry.max_retries: invalid value",
        ),
        (
            policy("retry = { on = [\"overload\"] }"),
            "policies.x.retry.on[0]: unknown variant `overload`",
        ),
        (
            policy("cache = {}"),
            "policies.x.cache: missing field `ttl`",
        ),
        (
            policy("hedge = \"p100\""),
            "policies.x.hedge: expected \"auto\"",
        ),
        (
            policy("hedge_budget = nan"),
            "policies.x.hedge_budget: expected a number from 0 to 1",
        ),
        (
            policy("validate = { schema = { type = 5 } }"),
            "policies.x.validate.schema: ",
        ),
        (policy("budget = { usd = 5, per = \"day\" }"), "price"),
        (
            policy("[routes.\"p/mm\"]\nrpm = 5"),
            "routes.\"p/mm\": is in no policy's chain",
        ),
        (policy("[routes.\"p/m\"]\nrpm = 0"), "routes.\"p/m\".rpm: "),
        (
            policy("[routes.\"p/m\"]\nprice = { input = -1, output = 1 }"),
            "routes.\"p/m\".price: must be finite",
        ),
        (policy("deadline = "), "line 7: "),
        (
            "[policies.x]".into(),
            "policies.x: missing field `chain` (line 5)",
        ),
        (
            "[policies.x]\nchain = []".into(),
            "policies.x.chain: needs at least one route",
        ),
        (
            "[policies.x]\nchain = [\"m\"]".into(),
            "policies.x.chain: \"m\" is not of the form provider/model",
        ),
        (
            "[policies.x]\nchain = [\"q/m\"]".into(),
            "policies.x.chain: \"q/m\" needs [providers.q]",
        ),
        (
            "[policies.x]\nchain = [\"p/m\", \"p/m\"]".into(),
            "policies.x.chain: names \"p/m\" twice",
        ),
        (
            provider("base_url = \"q.test\""),
            "providers.q.base_url: must be a URL",
        ),
        (
            provider("base_url = \"http://q\"\napi_key_env = \"NONE\""),
            "providers.q.api_key_env: the environment variable NONE is not set",
        ),
        (
            provider("base_url = \"http://q\"\napi_key_env = \"sk-live-123\""),
            "not the secret itself",
        ),
        (
            provider("base_url = \"http://q\"\napi_key = \"sk-live-123\""),
            "providers.q.api_key: unknown field",
        ),
    ];
    for (text, expected) in cases {
        let error = build(&text, &Shared::new()).unwrap_err().to_string();
        assert!(
            error.contains(expected) && !error.contains("sk-live"),
            "{text}\n{error}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_routes_keys_override_the_policys_one_by_one() {
    let text = r#"
        [policies.x]
        chain = ["p/a", { "p/b" = 1 }]
        retry = { max_retries = 1, base = "2s", jitter = "none" }
        [routes."p/a"]
        retry = { max_retries = 2 }
        set = { top_p = 0.5 }
    "#;
    let provider = Mock::new([Reply::status(503)]);
    let seen = ask(
        &build(text, &Shared::new()).unwrap().layer(provider.clone()),
        chat("Hi"),
    )
    .await;
    assert_eq!((provider.calls(), seen.elapsed), (5, secs(2 + 4 + 2)));
    let (first, last) = (&provider.requests()[0], &provider.requests()[4]);
    assert_eq!(
        (
            first.json().unwrap().get("top_p"),
            last.json().unwrap().get::<f64>("top_p")
        ),
        (Some(0.5), None)
    );
    assert_eq!(first.headers()["authorization"], "Bearer secret-key");
}

#[tokio::test]
async fn a_providers_own_signals_come_first() {
    let text =
        "signals = { statuses = { 418 = \"quota_exhausted\" } }\n[policies.x]\nchain = [\"p/a\"]";
    let seen = ask(
        &build(text, &Shared::new())
            .unwrap()
            .layer(Mock::new([Reply::status(418)])),
        chat("Hi"),
    )
    .await;
    assert_eq!(seen.header("x-llm-trail"), "p/a=quota_exhausted");
}

#[tokio::test]
async fn cached_answers_outlive_a_rebuild_unless_the_chain_changed() {
    let (shared, provider) = (Shared::new(), Mock::new([Reply::text("A")]));
    for (model, deadline, served) in [
        ("a", "5s", "primary"),
        ("a", "9s", "cache"),
        ("b", "9s", "primary"),
    ] {
        let text = format!(
            "[policies.x]\nchain = [\"p/{model}\"]\ndeadline = \"{deadline}\"\ncache = {{ ttl = \"1h\" }}"
        );
        let service = build(&text, &shared).unwrap().layer(provider.clone());
        assert_eq!(
            ask(&service, chat("Hi")).await.header("x-llm-served"),
            served
        );
    }
}

#[tokio::test]
async fn a_file_saved_on_windows_works_and_its_schema_lies_beside_it() {
    let folder = tempfile::tempdir().unwrap();
    let text = "\u{feff}[providers.p]\nwire = \"openai\"\nbase_url = \"http://p.test\"\n\n\
        [policies.x]\nchain = [\"p/m\"]\nvalidate = { schema_file = \"list.json\" }\n";
    let path = folder.path().join("llm.toml");
    std::fs::write(&path, text.replace('\n', "\r\n")).unwrap();
    let missing = Stack::from_file(&path, "x").unwrap_err().to_string();
    assert!(
        missing.contains("llm.toml: policies.x.validate.schema_file: "),
        "{missing}"
    );

    std::fs::write(
        folder.path().join("list.json"),
        "\u{feff}{\"type\": \"array\"}\r\n",
    )
    .unwrap();
    let service = Stack::from_file(&path, "x")
        .unwrap()
        .layer(Mock::new([Reply::text("{}"), Reply::text("[]")]));
    assert_eq!(
        (
            ask(&service, chat("Hi")).await.status,
            ask(&service, chat("Hi")).await.status
        ),
        (502, 200)
    );
}

#[test]
fn debug_output_holds_no_key_or_prompt() {
    let text = r#"
        providers.p = { wire = "anthropic", base_url = "http://p.test/?key=hidden", headers.x-key = "hidden" }
        routes."p/m".set.system = "hidden"
    "#;
    let shown = format!("{:?}", parse::<Settings>(text).unwrap());
    assert!(
        shown.contains("system") && !shown.contains("hidden"),
        "{shown}"
    );
}
