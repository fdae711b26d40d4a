//! The status page in a real browser.

mod browser;

use llm_core::Kind;
use llm_mock::Reply;
use serde_json::json;

use self::browser::Browser;
use crate::{
    admin::budgeted,
    rig::{ACME, CHAIN, CHAT, Rig, ZENITH, chat, eventually, skip},
};

const PATIENT: &str = "client_timeout = '1h'\n";

async fn open(rig: &Rig, width: u32) -> Browser {
    Browser::open(&format!("http://{}/", rig.admin.0), width).await
}

/// Checks that the alerts, which read this metric, see what the banner shows.
async fn assert_exported(rig: &Rig, state: &str, kind: &str, subject: &str) {
    let metrics = rig.admin.get("/metrics", &[]).await.text;
    let series =
        format!(r#"llm_gateway_problem{{state="{state}",kind="{kind}",subject="{subject}"}} 1"#);
    assert!(metrics.contains(&series), "{series} is not in {metrics}");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_hang_is_red_and_says_how_many_wait() {
    let rig = Rig::start(&format!("{PATIENT}{CHAIN}")).await;
    let mut page = open(&rig, 1280).await;
    page.sees_banner("idle", "Waiting for requests").await;
    rig.providers.a.play([Reply::hang()]);
    rig.providers.b.play([Reply::hang()]);
    let client = rig.data;
    let callers = [(); 3].map(|()| tokio::spawn(client.ask("p", &[])));
    eventually(async || rig.providers.a.in_flight() == 3).await;
    skip(25).await;
    page.sees_banner("failing", "3 requests wait for “p”").await;
    assert_exported(&rig, "failing", "hang", "p").await;

    for caller in callers {
        caller.abort();
    }
    page.sees_banner("failing", "No route answers for “p”")
        .await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn sparse_failures_are_red_until_a_request_succeeds() {
    let config = "policies.p = { chain = ['a/m'], retry = { max_retries = 0 } }";
    let rig = Rig::start(&format!("{PATIENT}{config}")).await;
    let mut page = open(&rig, 1280).await;
    rig.providers
        .a
        .play([Reply::error(Kind::ServerError), Reply::text("Hi")]);
    rig.data.ask("p", &[]).await;
    page.sees("#policies", "server_error").await;
    skip(600).await;
    page.sees("#figures [data-key=Requests]", "Requests\n0")
        .await;
    page.sees_banner("failing", "Requests are failing").await;
    assert_exported(&rig, "failing", "unanswered", "p").await;

    rig.data.ask("p", &[]).await;
    page.sees_banner("normal", "All is normal").await;
    let metrics = rig.admin.get("/metrics", &[]).await.text;
    assert!(!metrics.contains("llm_gateway_problem{"), "{metrics}");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_groups_main_route_down_is_amber_and_so_is_draining() {
    let config =
        "policies.p = { chain = [{ 'a/m' = 99, 'b/m' = 1 }], retry = { max_retries = 0 } }";
    let rig = Rig::start(config).await;
    let mut page = open(&rig, 1280).await;
    rig.providers.a.play([Reply::error(Kind::Overloaded)]);
    for number in 0..20 {
        let got = rig
            .data
            .post(CHAT, &[], chat("p", &number.to_string()))
            .await;
        assert_eq!(got.status, 200);
    }
    page.sees_banner("impaired", "a/m is down (overloaded)")
        .await;
    assert_exported(&rig, "impaired", "route", "a/m").await;

    rig.providers.b.play([Reply::hang()]);
    let _in_flight = tokio::spawn(rig.data.ask("p", &[]));
    eventually(async || rig.providers.b.in_flight() == 1).await;
    let _draining = tokio::spawn(rig.gateway.shutdown());
    page.sees_banner("impaired", "The gateway is shutting down")
        .await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn stale_answers_are_red_and_can_be_dropped() {
    let config = "policies.p = { chain = ['a/m'], retry = { max_retries = 0 }, cache = { ttl = '1m', stale_if_error = '1h' } }";
    let rig = Rig::start(&format!("{PATIENT}{config}")).await;
    let mut page = open(&rig, 1280).await;
    rig.data.ask("p", &[]).await;
    skip(120).await;
    rig.providers.a.play([Reply::error(Kind::Overloaded)]);
    assert_eq!(rig.data.ask("p", &[]).await.served(), "stale");
    page.sees_banner("failing", "callers get stale answers")
        .await;

    page.click(".policy [data-action=invalidate]", "yes").await;
    page.sees("#notice", "Done").await;
    assert_ne!(rig.data.ask("p", &[]).await.status, 200);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn wrong_keys_are_counted_and_a_client_over_budget_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::start(&budgeted(&folder)).await;
    let mut page = open(&rig, 1280).await;
    for (model, headers) in [("p", &[][..]), ("p", &[]), ("typo", &[ACME])] {
        rig.data.ask(model, headers).await;
    }
    page.sees_banner("idle", "2 had a wrong key and 1 an unknown model")
        .await;
    page.sees("#headline", "Every request is turned away").await;

    rig.data.ask("p", &[ZENITH]).await;
    page.click("[data-key='client acme'] [data-action=budgets]", "5")
        .await;
    page.sees("#spend", "$5.00 of $5.00 this month").await;
    for _ in 0..10 {
        rig.data.ask("p", &[ACME]).await;
    }
    page.sees_banner("impaired", "Requests from “acme” are refused")
        .await;
    assert_exported(&rig, "impaired", "over_budget", "acme").await;
    page.sees(".policy[data-state=normal]", "in service").await;
    page.sees("[data-key='Total cost']", "$0.008").await;
    page.until("parseFloat(document.querySelector('[data-key=\"Requests a second\"] strong').innerText) > 0").await;

    page.click("[data-key='client acme'] [data-action=budgets]", "0")
        .await;
    page.sees_banner("normal", "All is normal").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn on_a_phone_one_bad_route_stands_out_and_the_reader_keeps_their_place() {
    const ROUTE: &str = "a/<img src=x onerror=alert(1)>";
    let mut config = format!(
        "admin_key_env = 'ADMIN'
        policies.'z<b>' = {{ chain = ['{ROUTE}', 'b/m'], retry = {{ max_retries = 0 }} }}\n"
    );
    for number in 0..29 {
        config += &format!("policies.p{number}.chain = ['b/a-model-with-a-long-name-{number}']\n");
    }
    let rig = Rig::start(&config).await;
    let url = format!("http://me:key-of-ADMIN@{}/", rig.admin.0);
    let mut page = Browser::open(&url, 390).await;
    let ask_the_others = async |numbers: std::ops::Range<u32>| {
        for number in numbers {
            rig.data.ask(&format!("p{number}"), &[]).await;
        }
    };
    rig.providers.a.play([Reply::status(503)]);
    for number in 0..8 {
        rig.data
            .post(CHAT, &[], chat("z<b>", &number.to_string()))
            .await;
    }
    ask_the_others(5..29).await;
    page.sees("[data-key=Requests]", "32").await;
    for text in ["z<b>", ROUTE, "down", "(HTTP 503)", "next probe in"] {
        page.sees(".policy", text).await;
    }
    page.sees("#trails", ROUTE).await;
    assert_eq!(page.eval("document.images.length").await, 0);
    let fits = "document.documentElement.scrollWidth <= innerWidth";
    let names_have_one_line =
        "[...document.querySelectorAll('td.name')].every((it) => it.offsetHeight < 30)";
    assert_eq!(
        page.eval(&format!("[{fits}, {names_have_one_line}]")).await,
        json!([true, true])
    );

    // The next requests move idle policies above the one that has the focus.
    for _ in 0..8 {
        page.press_tab().await;
    }
    page.eval("window.focused = document.activeElement; getSelection().selectAllChildren(document.querySelector('.cause'))").await;
    let place = "[document.activeElement === focused, focused.tagName, getSelection().toString(), \
                 focused.getBoundingClientRect().bottom > 0 && scrollY > 0]";
    let before = page.eval(place).await;
    assert_eq!(
        before,
        json!([true, "BUTTON", "overloaded (HTTP 503)", true])
    );
    ask_the_others(0..2).await;
    page.sees("[data-key=Requests]", "34").await;
    assert_eq!(page.eval(place).await, before);
}
