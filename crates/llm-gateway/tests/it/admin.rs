use llm_core::Kind;
use llm_mock::Reply;
use serde_json::{Value, json};

use crate::rig::{ACME, CHAIN, CLIENTS, Rig, ZENITH, skip};

async fn policy(rig: &Rig) -> Value {
    rig.admin.get("/status", &[]).await.json()["policies"][0].take()
}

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
async fn the_status_follows_an_outage_and_the_recovery() {
    let rig = Rig::start(&format!("client_timeout = '1h'\n{CHAIN}")).await;
    assert_eq!(policy(&rig).await["state"], "idle");
    let (good, bad) = (Reply::text("Hi"), Reply::error(Kind::Overloaded));
    let wrong = Reply::error(Kind::InvalidRequest);
    for (a, b, state) in [
        (&good, &good, "ok"),
        (&bad, &good, "spare"),
        (&bad, &bad, "down"),
        (&wrong, &good, "ok"),
    ] {
        skip(20).await;
        rig.providers.a.play([a.clone()]);
        rig.providers.b.play([b.clone()]);
        rig.data.ask("p", &[]).await;
        assert_eq!(policy(&rig).await["state"], state);
    }
    let route = policy(&rig).await["routes"][0].take();
    assert_eq!((&route["calls"], &route["failed"]), (&json!(4), &json!(2)));
    let trails = rig.admin.get("/status", &[]).await.json()["trails"].take();
    assert_eq!(
        trails[2]["attempts"],
        json!([["a/m", "overloaded"], ["b/m", "ok"]])
    );

    rig.data.ask("p", &[]).await;
    assert_eq!(
        rig.admin.get("/status", &[]).await.json()["trails"][0]["times"],
        2
    );

    skip(300).await;
    assert_eq!(policy(&rig).await["routes"][0]["calls"], 0);
}
