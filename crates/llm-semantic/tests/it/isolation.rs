//! With models that find all questions alike, only the context keeps requests apart.

use llm_cache::reuse::Namespace;
use llm_core::Scope;
use llm_http::Body;
use llm_mock::post;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::json;

use crate::fakes::{QUESTION, REWORDED, Rig, with_header, with_scope};

const FIELDS: usize = 15;

fn request(question: &str, fields: &[String; FIELDS]) -> http::Request<Body> {
    let [
        model,
        system,
        asked,
        said,
        name,
        tool,
        unknown,
        query,
        key,
        cookie,
        tenant,
        permission,
        label,
        beta,
        _,
    ] = fields;
    let body = json!({
        "model": model,
        "messages": [
            { "role": "system", "content": system },
            { "role": "user", "content": asked },
            { "role": "assistant", "content": said },
            { "role": "user", "name": name, "content": question },
        ],
        "tools": [{ "type": "function", "function": { "name": tool } }],
        "a_field_of_tomorrow": unknown,
    });
    let mut request = post(&format!("/v1/chat/completions?v={query}"), body);
    let label = format!("snapshot={label}");
    for (name, value) in [
        ("authorization", key),
        ("cookie", cookie),
        ("x-llm-scope", &label),
        ("x-beta", beta),
    ] {
        request = with_header(request, name, value);
    }
    with_scope(request, Scope::new().tenant(tenant).permission(permission))
}

async fn ask(rig: &mut Rig, question: &str, fields: &[String; FIELDS]) -> String {
    rig.cache = rig
        .cache
        .clone()
        .namespace(Namespace::new(&fields[FIELDS - 1], ""));
    rig.ask(request(question, fields)).await
}

proptest! {
    #![proptest_config(Config { cases: 32, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn requests_that_differ_in_any_field_credential_or_scope_share_nothing(
        fields in proptest::array::uniform15("[ab]{0,2}"),
        addition in "[abA0]",
    ) {
        tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
            let mut rig = Rig::new();
            ask(&mut rig, QUESTION, &fields).await;
            for field in 0..FIELDS {
                let mut changed = fields.clone();
                changed[field] += &addition;
                assert_eq!(ask(&mut rig, REWORDED, &changed).await, format!("answer {}", field + 2));
            }
            assert_eq!(ask(&mut rig, REWORDED, &fields).await, "answer 1");
        });
    }
}

#[tokio::test(start_paused = true)]
async fn a_tenant_that_floods_the_cache_evicts_only_its_own_answers() {
    let rig = Rig::with(|cache| cache.max_bytes(16_000));
    let ask = |tenant: &str, user: u32| {
        let request = llm_mock::chat_with(QUESTION, json!({ "user": user.to_string() }));
        rig.ask(with_scope(request, Scope::new().tenant(tenant)))
    };
    assert_eq!(ask("acme", 0).await, "answer 1");
    for user in 1..=50 {
        ask("noisy", user).await;
    }
    assert_eq!(ask("acme", 0).await, "answer 1");
    assert_eq!(ask("noisy", 50).await, "answer 51");
    assert_eq!(ask("noisy", 1).await, "answer 52");
}
