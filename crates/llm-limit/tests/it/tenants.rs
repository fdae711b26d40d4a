use llm_core::{Kind, Layer};
use llm_limit::{Budget, Limit, Per, Quota, QuotaLayer};
use llm_mock::{Mock, Reply, chat_stream};
use llm_retry::RetryLayer;
use tokio::time::sleep;

use crate::rig::*;

fn at_once(limit: Limit) -> Quota {
    Quota::new().limit(limit.max_wait(secs(0)))
}

#[tokio::test(start_paused = true)]
async fn each_tenant_has_the_default_unless_it_has_its_own() {
    let layer = quota().each_tenant(at_once(Limit::new().rpm(3))).unwrap();
    let layer = layer
        .tenant("big", at_once(Limit::new().rpm(7)))
        .unwrap()
        .tenant("free", Quota::new())
        .unwrap();
    let service = layer.layer(Mock::new([ok()]));
    for (tenant, expected) in [("a", 3), ("b", 3), ("big", 7), ("free", 10)] {
        assert_eq!(
            answered(&service, (0..10).map(|_| of(tenant, hi()))).await,
            expected,
            "{tenant}"
        );
    }
    // Naming no tenant is no way around the limit.
    assert_eq!(answered(&service, (0..10).map(|_| hi())).await, 3);
}

#[tokio::test(start_paused = true)]
async fn a_tenant_is_admitted_once_however_many_attempts_it_takes() {
    let provider = Mock::new([Reply::status(503), Reply::status(503), ok()]);
    let layer = quota().each_tenant(at_once(Limit::new().rpm(2))).unwrap();
    let service = layer.layer(RetryLayer::new().layer(provider));
    assert_eq!(failure(&service, hi()).await, None);
    assert_eq!(failure(&service, hi()).await, None);
    assert_eq!(failure(&service, hi()).await, Some(Kind::Throttled));
}

#[tokio::test(start_paused = true)]
async fn one_tenants_queue_holds_up_no_other() {
    let layer = quota()
        .each_tenant(Quota::new().limit(Limit::new().max_in_flight(1)))
        .unwrap();
    let service = layer.layer(Mock::new([ok().every(secs(1))]));
    let _open = send(&service, of("busy", chat_stream("Hi"))).await;
    let (busy, quiet) = (
        of("busy", within(secs(5), hi())),
        of("quiet", within(ms(10), hi())),
    );
    let failures = tokio::join!(failure(&service, busy), failure(&service, quiet));
    assert_eq!(failures, (Some(Kind::Throttled), None));
}

#[tokio::test(start_paused = true)]
async fn policies_share_a_tenants_budget_and_keep_their_own() {
    let (counters, provider) = (counters(), Mock::new([using(20, 80)]));
    let policy = |name| {
        let layer = QuotaLayer::new()
            .sharing(&counters, name)
            .budget(Budget::tokens(1000, Per::Day))
            .unwrap();
        layer
            .each_tenant(Quota::new().budget(Budget::tokens(300, Per::Day)))
            .unwrap()
    };
    let (support, search) = (policy("support"), policy("search"));
    for layer in [&support, &support, &search] {
        assert_eq!(
            failure(&layer.layer(provider.clone()), of("acme", hi())).await,
            None
        );
    }
    assert_eq!(
        failure(&search.layer(provider.clone()), of("acme", hi())).await,
        Some(Kind::OverBudget)
    );
    assert_eq!((used(&support).await, used(&search).await), (200.0, 100.0));
    assert_eq!(search.tenant_balances("acme").await.unwrap()[0].left, 0.0);
}

#[tokio::test(start_paused = true)]
async fn a_hundred_thousand_tenants_reset_no_budget_and_fill_no_more_than_the_capacity() {
    let each = Quota::new()
        .limit(Limit::new().rpm(60))
        .budget(Budget::tokens(20, Per::Hour));
    let layer = QuotaLayer::new()
        .sharing(&counters().capacity(2000), "policy")
        .each_tenant(each)
        .unwrap();
    let service = layer.layer(Mock::new([ok()]));
    let mut admitted = 0;
    for tenant in 0..100_000 {
        admitted +=
            usize::from(send(&service, of(&tenant.to_string(), hi())).await.status() == 200);
        if tenant % 1000 == 0 {
            sleep(secs(2)).await;
        }
    }
    assert_eq!(admitted, 2000);
    assert_eq!(
        failure(&service, of("0", hi())).await,
        Some(Kind::OverBudget)
    );

    sleep(secs(3600)).await;
    assert_eq!(
        answered(
            &service,
            (0..2000).map(|tenant| of(&format!("new {tenant}"), hi()))
        )
        .await,
        2000
    );
}
