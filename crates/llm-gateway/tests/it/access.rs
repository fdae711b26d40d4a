use llm_mock::Reply;
use serde_json::json;

use crate::rig::{ACME, CHAIN, CHAT, CLIENTS, Rig, ZENITH, chat};

#[tokio::test]
async fn a_key_is_taken_in_each_sdks_way_and_never_passed_on() {
    let rig = Rig::start(&[CHAIN, CLIENTS].concat()).await;
    let key = "key-of-ACME";
    for header in [
        ACME,
        ("authorization", "bearer  key-of-ACME"),
        ("x-api-key", key),
        ("x-goog-api-key", key),
        ("api-key", key),
    ] {
        assert_eq!(rig.data.ask("p", &[header]).await.status, 200, "{header:?}");
    }
    assert_eq!(
        rig.data
            .post(&format!("{CHAT}?key=key%2Dof-ACME"), &[], chat("p", "Hi"))
            .await
            .status,
        200
    );
    for request in rig.providers.a.requests() {
        let mut sent = request
            .headers()
            .values()
            .map(|value| value.to_str().unwrap());
        assert!(!sent.any(|value| value.contains("ACME")) && request.uri().query().is_none());
    }
}

#[tokio::test]
async fn without_a_known_key_only_the_health_check_answers() {
    let rig = Rig::start(&[CHAIN, CLIENTS].concat()).await;
    for key in [
        "",
        "Bearer",
        "Bearer key-of-ACM",
        "Bearer key-of-A",
        "key-of-ACME",
    ] {
        assert_eq!(
            rig.data.ask("p", &[("authorization", key)]).await.status,
            401,
            "{key}"
        );
    }
    assert_eq!(rig.data.get("/v1/models", &[]).await.status, 401);
    assert_eq!(rig.data.get("/healthz", &[]).await.status, 200);
    assert_eq!(rig.providers.a.calls(), 0);
}

#[tokio::test]
async fn a_client_sees_and_uses_only_its_policies() {
    let rig = Rig::start(&format!(
        "{CHAIN}{CLIENTS}policies.q.chain = ['b/m']\nclients.acme.policies = ['q']"
    ))
    .await;
    assert_eq!(rig.data.ask("p", &[ACME]).await.status, 403);
    assert_eq!(rig.data.ask("q", &[ACME]).await.status, 200);
    assert_eq!(rig.data.ask("p", &[ZENITH]).await.status, 200);
    assert_eq!(
        rig.data.get("/v1/models", &[ACME]).await.json()["data"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert!(
        rig.data
            .ask("r", &[ACME])
            .await
            .text
            .contains("policies: q\"")
    );
}

#[tokio::test]
async fn clients_share_neither_answers_nor_quota() {
    let more = "policies.p = { chain = ['a/m'], cache = { ttl = '1h' } }
        clients.acme.budget = { tokens = 100, per = 'month' }";
    let rig = Rig::start(&[CLIENTS, more].concat()).await;
    rig.providers
        .a
        .play([Reply::text("Hi").usage(llm_core::Usage {
            output: 100,
            ..Default::default()
        })]);
    assert_eq!(rig.data.ask("p", &[ACME]).await.served(), "primary");
    assert_eq!(rig.data.ask("p", &[ACME]).await.served(), "cache");
    assert_eq!(
        rig.data.post(CHAT, &[ACME], chat("p", "More")).await.status,
        429
    );
    assert_eq!(
        rig.data
            .ask("p", &[ZENITH, ("x-llm-scope", "tenant=acme")])
            .await
            .served(),
        "primary"
    );
    assert_eq!(rig.data.ask("p", &[ZENITH]).await.served(), "primary");
}

#[tokio::test]
async fn a_web_page_cannot_use_a_keyless_port() {
    let rig = Rig::start(CHAIN).await;
    let rebound = [
        ("host", "page.example:8080"),
        ("origin", "http://page.example:8080"),
        ("sec-fetch-site", "same-origin"),
    ];
    let pages = [
        &[("origin", "https://page.example")][..],
        &[("origin", "null")],
        &[("origin", "http://localhost:1")],
        &rebound,
    ];
    for headers in pages {
        assert_eq!(rig.data.ask("p", headers).await.status, 403, "{headers:?}");
        assert_eq!(
            rig.admin
                .post("/circuits/open", headers, json!({ "route": "a/m" }))
                .await
                .status,
            403
        );
    }
    for (host, status) in [
        ("localhost:1", 200),
        ("[::1]:1", 200),
        ("127.0.0.1.page.example", 403),
        ("page.example", 403),
    ] {
        assert_eq!(
            rig.data.get("/v1/models", &[("host", host)]).await.status,
            status,
            "{host}"
        );
        assert_eq!(
            rig.admin.get("/status", &[("host", host)]).await.status,
            status,
            "{host}"
        );
    }
    assert_eq!(rig.providers.a.calls(), 0);
}

#[tokio::test]
async fn the_admin_key_guards_the_admin_port() {
    let rig = Rig::start(&format!("admin_key_env = 'ADMIN'\n{CHAIN}{CLIENTS}")).await;
    let (bearer, basic) = (
        ("authorization", "Bearer key-of-ADMIN"),
        ("authorization", "Basic bWU6a2V5LW9mLUFETUlO"),
    );
    for path in ["/", "/status", "/metrics"] {
        assert_eq!(rig.admin.get(path, &[ACME]).await.status, 401);
        assert_eq!(
            rig.admin
                .get(path, &[bearer, ("host", "gateway.example")])
                .await
                .status,
            200
        );
        assert_eq!(rig.admin.get(path, &[basic]).await.status, 200);
    }
    assert!(
        rig.admin
            .get("/", &[])
            .await
            .headers
            .contains_key("www-authenticate")
    );
    assert_eq!(
        rig.admin
            .post(
                "/invalidate",
                &[basic, ("origin", "https://page.example")],
                "{}"
            )
            .await
            .status,
        403
    );
    assert_eq!(rig.data.ask("p", &[bearer]).await.status, 401);
}

#[tokio::test]
async fn other_stored_things_need_the_operators_word() {
    let policies = "policies.o.chain = ['a/m']\npolicies.c.chain = ['claude/m']\npolicies.g.chain = ['gemini/m']";
    let rig = Rig::start(&format!(
        "{CLIENTS}clients.acme.stored_state = true\n{policies}"
    ))
    .await;
    let turn = |part: &str| format!(r#"[{{"role":"user","content":[{part}]}}]"#);
    let chat = |model, part| {
        format!(
            r#"{{"model":"{model}","max_tokens":9,"messages":{}}}"#,
            turn(part)
        )
    };
    let responses = |member: &str| format!(r#"{{"model":"o",{member}}}"#);
    let gemini = "/v1beta/models/g:generateContent";
    let requests = [
        (CHAT, chat("o", r#"{"type":"file","file":{"file_id":"f"}}"#)),
        (CHAT, chat("o", r#"{"type":"file","file":{"file\u005fid":"f"}}"#)),
        (CHAT, chat("o", r#"{"type":"file","file":{"file_id":null,"file_id":"f"}}"#)),
        ("/v1/messages", chat("c", r#"{"type":"document","source":{"type":"file","file_id":"f"}}"#)),
        ("/v1/responses", responses(r#""input":"Hi","conversation":"c""#)),
        ("/v1/responses", responses(r#""input":"Hi","previous\u005fresponse_id":"r""#)),
        ("/v1/responses", responses(r#""input":[{"type":"item_reference","id":"m"}]"#)),
        ("/v1/responses", responses(r#""input":[{"id":"m"}]"#)),
        ("/v1/responses", responses(r#""input":"Hi","tools":[{"type":"file_search","vector_store_ids":["v"]}]"#)),
        ("/v1/responses", responses(r#""input":"Hi","tools":[{"type":"code_interpreter","container":"c"}]"#)),
        (gemini, r#"{"contents":[{"parts":[{"text":"Hi"}]}],"cachedContent":"cachedContents/c"}"#.into()),
        (gemini, r#"{"contents":[{"parts":[{"text":"Hi"}]}],"cached_content":"cachedContents/c"}"#.into()),
        (gemini, r#"{"contents":[{"parts":[{"fileData":{"fileUri":"https://generativelanguage.googleapis.com/v1beta/files/f"}}]}]}"#.into()),
    ];
    for (path, body) in requests {
        assert_eq!(
            rig.data.post(path, &[ZENITH], body.clone()).await.status,
            403,
            "{body}"
        );
        assert_eq!(
            rig.data.post(path, &[ACME], body.clone()).await.status,
            200,
            "{body}"
        );
    }
    let about_files = chat(
        "o",
        r#"{"type":"text","text":"What does \"file_id\": mean?"}"#,
    );
    assert_eq!(
        rig.data.post(CHAT, &[ZENITH], about_files).await.status,
        200
    );
}
