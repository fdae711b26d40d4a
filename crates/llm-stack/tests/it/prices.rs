//! Prices and output caps from a catalogue, and the budgets that need them.

use llm_mock::{Mock, Reply, chat_with};
use llm_stack::{
    Catalog, ConfigError, Layer, Report, Stack, Tier, Usage,
    config::{Settings, parse},
};
use serde_json::{Value, json};
use tower::ServiceExt;

fn litellm() -> Value {
    json!({
        "sample_spec": { "litellm_provider": "one of a list", "max_output_tokens": "in words" },
        "large": {
            "litellm_provider": "openai",
            "max_output_tokens": 4000,
            "input_cost_per_token": 3e-6,
            "output_cost_per_token": 15e-6,
            "cache_read_input_token_cost": 3e-7,
            "input_cost_per_token_priority": 6e-6,
            "input_cost_per_token_above_2000k_tokens": 6e-6,
            "output_cost_per_token_above_2000k_tokens": 30e-6,
        },
        "gemini/small": {
            "litellm_provider": "gemini",
            "input_cost_per_token": 1e-6,
            "output_cost_per_token": 2e-6,
        },
    })
}

fn models_dev() -> Value {
    let large = json!({
        "limit": { "context": 9_000_000, "output": 4000 },
        "cost": {
            "input": 3, "output": 15, "cache_read": 0.3,
            "tiers": [{ "tier": { "type": "context", "size": 2_000_000 }, "input": 6, "output": 30 }],
        },
        "experimental": { "modes": { "fast": {
            "cost": { "input": 6, "output": 30 },
            "provider": { "body": { "service_tier": "priority" } },
        } } },
    });
    json!({
        "openai": { "models": { "large": large } },
        "google": { "models": { "small": { "cost": { "input": 1, "output": 2 } } } },
    })
}

fn million(input: u64, output: u64) -> Usage {
    Usage {
        input: input * 1_000_000,
        output: output * 1_000_000,
        ..Usage::default()
    }
}

/// The policy `p` in `toml`, which stands in a file beside `catalog`.
fn stack(catalog: &Value, toml: &str) -> Result<Stack, ConfigError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("stack.toml");
    std::fs::write(
        folder.path().join("models.json"),
        format!("\u{feff}{catalog}"),
    )
    .unwrap();
    let provider = "providers.main = { wire = 'openai', base_url = 'https://api.openai.com/v1' }";
    std::fs::write(
        &path,
        format!("catalog = 'models.json'\n{provider}\n{toml}"),
    )
    .unwrap();
    Stack::from_file(path, "p")
}

/// What a million tokens each way cost on `model`, and the cap that is sent for one of 9,000.
async fn cost_and_cap(stack: &Stack, model: &str) -> (Option<f64>, Option<u64>) {
    let provider = Mock::new([Reply::text("Hello").usage(million(1, 1))]);
    let request = chat_with("Hi", json!({ "model": model, "max_tokens": 9000 }));
    let response = stack
        .layer(provider.clone())
        .oneshot(request)
        .await
        .unwrap();
    let cost = response.extensions().get::<Report>().unwrap().cost();
    (cost, provider.requests()[0].max_output_tokens())
}

#[test]
fn both_formats_give_the_same_prices() {
    for json in [litellm(), models_dev()] {
        let catalog = Catalog::parse(&json.to_string()).unwrap();
        let price = |provider, model| *catalog.prices(provider).unwrap().get(model).unwrap();
        let cached_with_priority = Usage {
            cached_input: 1_000_000,
            tier: Tier::Priority,
            ..million(1, 0)
        };
        assert_eq!(
            price("openai", "large").cost(&cached_with_priority),
            Some(0.6)
        );
        assert_eq!(price("openai", "large").cost(&million(3, 1)), Some(48.0));
        assert_eq!(price("gemini", "small").cost(&million(1, 1)), Some(3.0));
    }
    for wrong in ["", "[]", "{}", r#"{"a": {"b": 1}}"#] {
        assert_eq!(Catalog::parse(wrong).unwrap_err().key(), "catalog");
    }
}

#[tokio::test(start_paused = true)]
async fn a_route_takes_its_price_and_cap_from_the_catalogue() {
    for catalog in [litellm(), models_dev()] {
        for route in ["main/large", "main/*"] {
            let policy = format!(
                "policies.p = {{ chain = ['{route}'], budget = {{ usd = 99, per = 'week' }} }}"
            );
            let stack = stack(&catalog, &policy).unwrap();
            assert_eq!(
                cost_and_cap(&stack, "large").await,
                (Some(18.0), Some(4000)),
                "{route}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_typed_price_outranks_the_catalogue() {
    let policy =
        "policies.p.chain = ['main/*']\nroutes.'main/own'.price = { input = 1, output = 1 }\n";
    let listed = stack(&litellm(), policy).unwrap();
    assert_eq!(cost_and_cap(&listed, "own").await.0, Some(2.0));
    assert_eq!(cost_and_cap(&listed, "unlisted").await.0, None);

    let flat = format!("{policy}routes.'main/*'.price = {{ input = 2, output = 2 }}");
    let flat = stack(&litellm(), &flat).unwrap();
    assert_eq!(cost_and_cap(&flat, "own").await.0, Some(2.0));
    assert_eq!(cost_and_cap(&flat, "large").await.0, Some(4.0));

    let limited = format!("{policy}routes.'main/own'.rpm = 5");
    let settings = parse::<Settings>(&limited).unwrap();
    let error = settings.build(&Default::default(), |_| None).unwrap_err();
    assert_eq!(error.key(), r#"routes."main/own""#);
}

#[test]
fn a_usd_budget_needs_prices_only_where_its_tenant_may_go() {
    let mut settings: Settings = parse(
        "providers.a = { wire = 'openai', base_url = 'http://127.0.0.1:1/v1' }
        routes.'a/paid'.price = { input = 1, output = 1 }
        policies.paid.chain = ['a/paid']
        policies.local.chain = ['a/local']
        tenants.acme.budget = [{ usd = 5, per = 'day' }, { usd = 20, per = 'week' }]",
    )
    .unwrap();
    let error = settings.build(&Default::default(), |_| None).unwrap_err();
    assert_eq!(error.key(), "tenants.acme.budget.usd");
    settings.tenants.get_mut("acme").unwrap().policies = Some(["paid".into()].into());
    assert_eq!(
        settings.build(&Default::default(), |_| None).unwrap().len(),
        2
    );
}

#[test]
fn two_budgets_of_one_unit_and_period_are_an_error() {
    let toml = "tenants.acme.budget = [{ usd = 5, per = 'day' }, { usd = 9, per = 'day' }]";
    let error = parse::<Settings>(toml).unwrap_err().to_string();
    assert!(error.contains("the same unit and period"), "{error}");
}
