use std::{fs, path::Path};

use llm_core::{Kind, Layer};
use llm_limit::{Budget, Counters, Owner, Per, Quota, QuotaLayer};
use llm_mock::{Mock, chat_stream};
use tokio::time::sleep;

use crate::rig::*;

/// The first release's gateway wrote this, for one answer of 1,000 and 4,000 tokens to `acme` through `support`.
const FORMAT_1: &[u8] = include_bytes!("spend-format-1.bin");

fn open(path: &Path) -> QuotaLayer {
    let layer = QuotaLayer::new().sharing(&counters().spend_file(path).unwrap(), "support");
    let layer = layer
        .budget(Budget::tokens(5000, Per::Day))
        .unwrap()
        .price(llm_core::Price::new(2.0, 8.0))
        .unwrap();
    layer
        .each_tenant(Quota::new().budget(Budget::usd(1.0, Per::Month)))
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
async fn spend_that_the_first_release_stored_still_binds() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, FORMAT_1).unwrap();
    let layer = open(file.path());
    assert_eq!(used(&layer).await, 5000.0);
    assert_eq!(layer.tenant_balances("acme").await.unwrap()[0].used, 0.034);
    assert_eq!(one_request(&layer).await, Some(Kind::OverBudget));
    assert_eq!(used(&open(file.path())).await, 5000.0);
}

#[tokio::test(start_paused = true)]
async fn a_process_that_is_killed_has_recorded_its_calls_in_flight() {
    let folder = tempfile::tempdir().unwrap();
    let (path, at_the_kill) = (folder.path().join("spend"), folder.path().join("copy"));
    let service = open(&path).layer(Mock::new([using(50, 50), ok().every(secs(1))]));
    send(&service, hi()).await;
    let _in_flight = send(&service, chat_stream("Hi")).await;
    fs::copy(&path, &at_the_kill).unwrap();
    assert_eq!(used(&open(&at_the_kill)).await, 100.0 + 16.0 + 1024.0);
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
        assert!(Counters::check_spend_file(&file).is_err());
        assert_eq!(fs::read(&file).unwrap(), bytes);
    }
}

#[test]
fn a_check_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    Counters::check_spend_file(folder.path().join("spend")).unwrap();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    assert!(Counters::check_spend_file(folder.path().join("missing/spend")).is_err());
}

async fn spend_100(layer: &QuotaLayer, tenant: &str) {
    let service = layer.layer(Mock::new([using(50, 50)]));
    assert_eq!(failure(&service, of(tenant, hi())).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_new_process_starts_while_the_old_one_drains() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let old = open(file.path());
    let slow = Mock::new([using(100, 200).every(secs(1))]);
    let draining = send(&old.layer(slow), chat_stream("Hi")).await;
    let new = open(file.path());
    spend_100(&new, "newcomer").await;
    spend_100(&old, "regular").await;
    spend_100(&new, "regular").await;
    draining.into_body().bytes().await.unwrap();
    for layer in [&old, &new, &open(file.path())] {
        assert_eq!(used(layer).await, 600.0);
        assert_eq!(
            layer.tenant_balances("regular").await.unwrap()[0].used,
            0.001
        );
    }
}

#[test]
fn processes_that_write_at_the_same_moment_lose_nothing() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build();
        runtime.unwrap().block_on(async {
            let layer = open(file.path());
            let layer = layer.budget(Budget::tokens(1_000_000, Per::Day)).unwrap();
            for tenant in 0..50 {
                spend_100(&layer, &tenant.to_string()).await;
            }
            used(&layer).await
        })
    };
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(run);
        }
    });
    assert_eq!(run(), 4.0 * 50.0 * 100.0);
    assert_eq!(fs::metadata(&file).unwrap().len(), (1 + 1 + 50) * 64);
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_replaced_or_deleted_gets_its_spend_back() {
    let replacements: [fn(&Path, &Path); 3] = [
        |backup, path| fs::rename(backup, path).unwrap(),
        |backup, path| fs::write(path, fs::read(backup).unwrap()).unwrap(),
        |_, path| fs::remove_file(path).unwrap(),
    ];
    for replace in replacements {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("spend");
        let backup = folder.path().join("backup");
        let layer = open(&path);
        spend_100(&layer, "idle").await;
        fs::copy(&path, &backup).unwrap();
        spend_100(&layer, "idle").await;
        replace(&backup, &path);
        spend_100(&layer, "busy").await;

        let restarted = open(&path);
        assert_eq!(used(&restarted).await, 300.0);
        assert_eq!(
            restarted.tenant_balances("idle").await.unwrap()[0].used,
            0.001
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_correction_reaches_the_other_process() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let layer = open(file.path());
    assert_eq!(one_request(&layer).await, None);
    let other = counters().spend_file(&file).unwrap();
    let budget = Budget::tokens(5000, Per::Day);
    other
        .set_spent(Owner::Policy("support"), budget, 0.0)
        .await
        .unwrap();
    assert_eq!(one_request(&layer).await, None);
}
