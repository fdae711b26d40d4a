use llm_core::{Kind, Usage};
use llm_mock::Reply;
use serde_json::{Value, json};

use crate::rig::{ACME, CHAIN, CLIENTS, Rig, ZENITH, skip};

#[tokio::test]
async fn a_route_is_taken_out_and_put_back() {
    let rig = Rig::start(CHAIN).await;
    let route = json!({ "route": "a/m" });
    assert_eq!(
        rig.admin
            .post("/circuits/open", &[], route.clone())
            .await
            .json()["circuit"],
        "forced_open"
    );
    assert_eq!(rig.data.ask("p", &[]).await.served(), "fallback");
    let page = format!("http://{}", rig.admin.0);
    assert_eq!(
        rig.admin
            .post("/circuits/reset", &[("origin", &page)], route)
            .await
            .json()["circuit"],
        "closed"
    );
    assert_eq!(rig.data.ask("p", &[]).await.served(), "primary");

    assert_eq!(
        rig.admin
            .post("/circuits/open", &[], json!({ "route": "a/typo" }))
            .await
            .status,
        404
    );
    assert_eq!(
        rig.admin
            .post("/circuits/open", &[], "route=a/m")
            .await
            .status,
        400
    );
    assert_eq!(rig.admin.get("/circuits/open", &[]).await.status, 404);
}

#[tokio::test]
async fn invalidation_drops_what_it_names_and_no_more() {
    let rig = Rig::start(&format!(
        "{CLIENTS}policies.p = {{ chain = ['a/m'], cache = {{ ttl = '1h' }} }}"
    ))
    .await;
    let callers = [
        &[ACME][..],
        &[ACME, ("x-llm-scope", "snapshot=42")],
        &[ZENITH],
    ];
    let served = async || {
        let mut served = Vec::new();
        for headers in callers {
            served.push(rig.data.ask("p", headers).await.served().to_owned());
        }
        served.join(" ")
    };
    served().await;
    for (selection, status, expected) in [
        (json!({ "client": "zenith" }), 200, "cache cache primary"),
        (
            json!({ "client": "acme", "label": "snapshot=42" }),
            200,
            "cache primary cache",
        ),
        (json!({ "policy": "p" }), 200, "primary primary primary"),
        (json!({ "all": true }), 200, "primary primary primary"),
        (json!({}), 400, "cache cache cache"),
        (json!({ "cilent": "acme" }), 400, "cache cache cache"),
        (json!({ "policy": "typo" }), 404, "cache cache cache"),
    ] {
        assert_eq!(
            rig.admin
                .post("/invalidate", &[], selection.clone())
                .await
                .status,
            status,
            "{selection}"
        );
        assert_eq!(served().await, expected, "{selection}");
    }
}

#[tokio::test]
async fn the_status_counts_calls_and_trails_for_five_minutes() {
    let rig = Rig::start(&format!("client_timeout = '1h'\n{CHAIN}")).await;
    rig.data.ask("p", &[]).await;
    rig.providers.a.play([Reply::error(Kind::Overloaded)]);
    for _ in 0..2 {
        rig.data.ask("p", &[]).await;
    }
    let status = rig.admin.get("/status", &[]).await.json();
    let route = &status["policies"][0]["routes"][0];
    assert_eq!((&route["calls"], &route["failed"]), (&json!(3), &json!(2)));
    let trail = &status["trails"][0];
    assert_eq!(
        trail["attempts"],
        json!([["a/m", "overloaded"], ["b/m", "ok"]])
    );
    assert_eq!(trail["times"], 2);
    // No route has a price, and an unknown cost is not zero.
    assert_eq!(status["total"]["unknown_cost_calls"], 3);

    skip(300).await;
    let status = rig.admin.get("/status", &[]).await.json();
    assert_eq!(status["policies"][0]["routes"][0]["calls"], 0);
}

#[tokio::test]
async fn a_callers_misspelt_model_is_no_outage_of_a_wildcard_route() {
    let rig = Rig::start("policies.'*'.chain = ['a/*']").await;
    rig.data.ask("real", &[]).await;
    rig.providers.a.play([Reply::error(Kind::ModelUnavailable)]);
    for _ in 0..8 {
        rig.data.ask("typo", &[]).await;
    }
    let status = rig.admin.get("/status", &[]).await.json();
    assert_eq!(status["problems"], json!([]), "{}", status["trails"]);
}

#[tokio::test]
async fn budgets_are_listed_exported_and_corrected() {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::start(&budgeted(&folder)).await;
    let usage = Usage {
        output: 40,
        ..Usage::default()
    };
    rig.providers.a.play([Reply::text("Hi").usage(usage)]);
    rig.data.ask("p", &[ACME]).await;
    let spent = async || {
        let budgets = rig.admin.get("/budgets", &[]).await.json()["budgets"].take();
        let budgets = budgets.as_array().unwrap().iter();
        Value::from_iter(
            budgets.map(|it| json!([it["client"], it["policy"], it["spent"], it["limit"]])),
        )
    };
    assert_eq!(
        spent().await,
        json!([["acme", null, 0.04, 5.0], [null, "p", 40.0, 1e6]])
    );
    let metrics = rig.admin.get("/metrics", &[]).await.text;
    let series = r#"llm_budget_spent{client="acme",unit="usd",per="month"} 0.04"#;
    assert!(metrics.contains(series), "{metrics}");

    for (correction, status, next_request) in [
        (json!({ "client": "acme", "spent": 5 }), 200, false),
        (json!({ "client": "acme", "spent": -1 }), 400, false),
        (
            json!({ "client": "acme", "per": "day", "spent": 0 }),
            404,
            false,
        ),
        (json!({ "client": "zenith", "spent": 0 }), 404, false),
        (json!({ "spent": 0 }), 400, false),
        (
            json!({ "client": "acme", "unit": "USD", "spent": 1 }),
            200,
            true,
        ),
    ] {
        let got = rig.admin.post("/budgets", &[], correction.clone()).await;
        assert_eq!(got.status, status, "{correction}: {}", got.text);
        assert_eq!(
            rig.data.ask("p", &[ACME]).await.status == 200,
            next_request,
            "{correction}"
        );
    }
    assert_eq!(spent().await[0][2], 1.04);
}

/// acme may spend 5 USD a month, at a thousandth of a dollar for each token of an answer.
pub(crate) fn budgeted(folder: &tempfile::TempDir) -> String {
    format!(
        "spend_file = {:?}
        {CLIENTS}
        clients.acme.budget = {{ usd = 5, per = 'month' }}
        routes.'a/m'.price = {{ input = 0, output = 1000 }}
        policies.p = {{ chain = ['a/m'], budget = {{ tokens = 1000000, per = 'month' }} }}",
        folder.path().join("spend")
    )
}
