use tokio::join;

use super::*;

fn from(tenant: &str, user: &str) -> Request {
    scoped(chat("Hi"), Scope::new().tenant(tenant).label("user", user))
}

#[tokio::test]
async fn a_selector_removes_what_it_selects_and_nothing_else() {
    let entries = [
        ("faq", "acme", "1"),
        ("faq", "acme", "2"),
        ("faq", "zenith", "1"),
        ("sales", "acme", "1"),
    ];
    let cases = [
        (Selector::all(), [true, true, true, true]),
        (Selector::all().policy("faq"), [true, true, true, false]),
        (Selector::all().tenant("acme"), [true, true, false, true]),
        (
            Selector::all().label("user", "1"),
            [true, false, true, true],
        ),
        (
            Selector::all()
                .policy("faq")
                .tenant("acme")
                .label("user", "1"),
            [true, false, false, false],
        ),
        (Selector::all().tenant("nobody"), [false; 4]),
    ];
    for (selector, expected) in cases {
        let (store, provider) = (CacheStore::default(), counting(secs(0)));
        let misses = |(policy, tenant, user)| {
            let layer = cache()
                .sharing(&store)
                .namespace(Namespace::new(policy, ""));
            let answer = ask(&layer.layer(provider.clone()), from(tenant, user));
            async { answer.await.ends_with("(primary)") }
        };
        futures_util::future::join_all(entries.map(misses)).await;
        store
            .invalidator()
            .invalidate(selector.clone())
            .await
            .unwrap();
        assert_eq!(
            store.entries(),
            expected.iter().filter(|gone| !**gone).count()
        );
        assert_eq!(
            futures_util::future::join_all(entries.map(misses)).await,
            expected,
            "{selector:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_in_flight_is_neither_kept_nor_shared() {
    let layer = cache();
    let service = layer.layer(counting(secs(5)));
    let later = async {
        sleep(secs(1)).await;
        layer
            .invalidator()
            .invalidate(Selector::all().tenant("acme"))
            .await
            .unwrap();
        ask(&service, from("acme", "1")).await
    };
    let earlier = futures_util::future::join_all([0, 1].map(|_| ask(&service, from("acme", "1"))));
    let (earlier, later) = join!(earlier, later);
    assert_eq!(
        (earlier, later),
        (
            vec!["1 (primary)".into(), "2 (cache)".into()],
            "2 (primary)".into()
        )
    );
    assert_eq!(ask(&service, from("acme", "1")).await, "2 (cache)");
}

#[tokio::test(start_paused = true)]
async fn an_invalidated_answer_is_not_served_stale() {
    let layer = cache().stale_if_error(secs(600));
    let service = layer.layer(Mock::new([
        Reply::text("Old"),
        Reply::status(503).after(secs(5)),
    ]));
    ask(&service, chat("Hi")).await;
    sleep(secs(601)).await;
    let invalidate = async {
        sleep(secs(1)).await;
        layer
            .invalidator()
            .invalidate(Selector::all())
            .await
            .unwrap();
    };
    assert_eq!(join!(ask(&service, chat("Hi")), invalidate).0, "overloaded");
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_invalidations_forgets_none_and_spares_the_rest() {
    let layer = cache();
    let service = layer.layer(Mock::new([
        Reply::text("Kept"),
        Reply::text("A b").every(secs(1)),
        Reply::text("New"),
    ]));
    ask(&service, from("zenith", "1")).await;
    let stream = || scoped(chat_stream("Hi"), Scope::new().tenant("acme"));
    let in_flight = send(&service, stream()).await;
    layer
        .invalidator()
        .invalidate_locally(Selector::all().tenant("acme"));
    for user in 2..10_000 {
        layer
            .invalidator()
            .invalidate_locally(Selector::all().label("user", user.to_string()));
    }
    in_flight.into_body().bytes().await.unwrap();
    assert_eq!(ask(&service, stream()).await, "New (primary)");
    assert_eq!(ask(&service, from("zenith", "1")).await, "Kept (cache)");
}
