//! The status page in a real browser.

use std::time::Duration;

use llm_core::Kind;
use llm_mock::Reply;
use serde_json::json;
use tokio::process::Command;

use crate::rig::Rig;

/// The page's body once its script has run, without that script.
async fn render(url: &str) -> String {
    let profile = tempfile::tempdir().unwrap();
    let mut browser = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    browser.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
    ]);
    browser.args([
        "--disable-background-networking",
        "--disable-component-update",
    ]);
    // Chromium does not start as root with its sandbox on.
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&profile.path().metadata().unwrap()) == 0 {
        browser.arg("--no-sandbox");
    }
    browser.arg(format!("--user-data-dir={}", profile.path().display()));
    browser
        .args(["--virtual-time-budget=2500", "--dump-dom", url])
        .kill_on_drop(true);
    let output = tokio::time::timeout(Duration::from_secs(120), browser.output())
        .await
        .unwrap();
    let html = String::from_utf8(
        output
            .expect("chromium is on PATH or named in CHROMIUM")
            .stdout,
    )
    .unwrap();
    html.split_once("<body")
        .and_then(|(_, body)| body.split_once("<script"))
        .expect(&html)
        .0
        .to_owned()
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_page_shows_the_spare_engine_and_keeps_names_as_text() {
    let route = "a/<img src=x onerror=alert(1)>";
    let policy = format!(
        "policies.'<b>p</b>' = {{ chain = ['{route}', 'b/m'], retry = {{ max_retries = 0 }} }}"
    );
    let rig = Rig::start(&format!("admin_key_env = 'ADMIN'\n{policy}")).await;
    let url = format!("http://me:key-of-ADMIN@{}/", rig.admin.0);
    for _ in 0..3 {
        rig.data.ask("<b>p</b>", &[]).await;
    }
    let page = render(&url).await;
    assert!(
        page.contains(r#"data-state="ok""#) && page.contains("All is normal"),
        "{page}"
    );

    rig.providers.a.play([Reply::error(Kind::Overloaded)]);
    rig.data.ask("<b>p</b>", &[]).await;
    let key = ("authorization", "Bearer key-of-ADMIN");
    rig.admin
        .post("/circuits/open", &[key], json!({ "route": route }))
        .await;
    let page = render(&url).await;
    for expected in [
        "Flying on the spare engine",
        "Fallback rate</span><strong>25%",
        "taken out",
        "<h3>&lt;b&gt;p&lt;/b&gt;",
        "a/&lt;img src=x onerror=alert(1)&gt; overloaded",
        "<rect",
    ] {
        assert!(page.contains(expected), "{expected} is not in {page}");
    }
}
