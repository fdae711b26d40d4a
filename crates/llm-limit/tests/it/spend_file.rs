use std::{fs, path::Path};

use llm_core::{Kind, Layer};
use llm_limit::{Budget, Per, Quota, QuotaLayer};
use llm_mock::{Mock, chat_stream};
use tokio::time::sleep;

use crate::rig::*;

/// Written by `one_request`.
const FORMAT_1: &[u8] = include_bytes!("spend-format-1.bin");

fn open(path: &Path) -> QuotaLayer {
    let layer = QuotaLayer::new().sharing(&counters().spend_file(path).unwrap(), "support");
    let layer = layer
        .budget(Budget::tokens(5000, Per::Day))
        .unwrap()
        .price(llm_core::Price::new(2.0, 8.0))
        .unwrap();
    layer
        .each_tenant(Quota::new().budget(Budget::usd(1.0, Per::Hour)))
        .unwrap()
}

async fn one_request(layer: &QuotaLayer) -> Option<Kind> {
    failure(
        &layer.layer(Mock::new([using(1000, 4000)])),
        of("acme", hi()),
    )
    .await
}

#[tokio::test(start_paused = true)]
async fn a_restart_hands_out_no_fresh_budget() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("spend");
    assert_eq!(one_request(&open(&path)).await, None);
    assert_eq!(one_request(&open(&path)).await, Some(Kind::OverBudget));
}

#[tokio::test(start_paused = true)]
async fn format_1_stays_readable() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, FORMAT_1).unwrap();
    let layer = open(file.path());
    assert_eq!(used(&layer).await, 5000.0);
    assert_eq!(layer.tenant_balances("acme").await.unwrap()[0].used, 0.034);
}

#[tokio::test(start_paused = true)]
async fn a_process_that_is_killed_has_recorded_its_calls_in_flight() {
    let folder = tempfile::tempdir().unwrap();
    let (path, at_the_kill) = (folder.path().join("spend"), folder.path().join("copy"));
    let service = open(&path).layer(Mock::new([using(50, 50), ok().every(secs(1))]));
    send(&service, hi()).await;
    let _in_flight = send(&service, chat_stream("Hi")).await;
    fs::copy(&path, &at_the_kill).unwrap();
    assert_eq!(used(&open(&at_the_kill)).await, 100.0 + 19.0 + 1024.0);
}

#[tokio::test(start_paused = true)]
async fn blocks_of_past_periods_are_used_again() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let layer = QuotaLayer::new().sharing(&counters().capacity(10).spend_file(&file).unwrap(), "");
    let layer = layer
        .each_tenant(Quota::new().budget(Budget::tokens(100, Per::Hour)))
        .unwrap();
    for _ in 0..20 {
        let tenants = (0..10).map(|tenant| of(&tenant.to_string(), hi()));
        assert_eq!(answered(&layer.layer(Mock::new([ok()])), tenants).await, 10);
        sleep(secs(3600)).await;
    }
    assert_eq!(fs::metadata(&file).unwrap().len(), 11 * 64);
}

#[tokio::test]
async fn a_file_that_cannot_be_trusted_is_a_clear_error_and_stays_as_it_is() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = || counters().spend_file(&file).unwrap_err().to_string();
    let holder = open(file.path());
    assert!(error().ends_with("it is in use; each process needs a file of its own"));
    drop(holder);

    let with_byte = |at: usize, byte| [&FORMAT_1[..at], &[byte], &FORMAT_1[at + 1..]].concat();
    for (bytes, cause) in [
        (
            with_byte(16, 2),
            "it has format 2, and this version reads up to 1",
        ),
        (with_byte(64 + 24, 7), "it is damaged at byte 64"),
        (FORMAT_1[..150].to_vec(), "it is damaged at byte 128"),
        (b"listen = 1\n".to_vec(), "it is not a spend file"),
    ] {
        fs::write(&file, &bytes).unwrap();
        assert!(error().contains(cause), "{}", error());
        assert_eq!(fs::read(&file).unwrap(), bytes);
    }
}
