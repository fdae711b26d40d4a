use llm_core::Price;
use llm_fallback::{FallbackLayer, Link, Order, Route};
use llm_mock::{Mock, Reply, ask, chat, chat_with};
use serde_json::json;
use tower::Layer;

use crate::{chain, secs, unused};

#[tokio::test]
async fn a_group_shares_traffic_by_weight_and_keeps_a_conversation_on_its_route() {
    let group = Link::group([("a/m", 3), ("b/m", 1), ("c/m", 0)]);
    let service = FallbackLayer::new([group])
        .unwrap()
        .layer(Mock::new([Reply::text("A")]));
    let mut on_a = 0;
    for n in 0..400 {
        let turn = |role, text: &str| json!({ "role": role, "content": text });
        let turns = [
            turn("user", &format!("question {n}")),
            turn("assistant", "A"),
            turn("user", "And then?"),
        ];
        let first = ask(&service, chat_with("", json!({ "messages": turns[..1] }))).await;
        let later = ask(&service, chat_with("", json!({ "messages": turns }))).await;
        assert_eq!(first.header("x-llm-route"), later.header("x-llm-route"));
        assert_ne!(first.header("x-llm-route"), "c/m");
        on_a += usize::from(first.header("x-llm-route") == "a/m");
    }
    assert!((270..330).contains(&on_a), "{on_a} of 400");
}

#[tokio::test]
async fn a_groups_other_routes_go_before_the_next_step_and_count_as_primary() {
    let links = [Link::group([("a/m", 1), ("b/m", 0)]), Link::new("c/m")];
    let service = FallbackLayer::new(links)
        .unwrap()
        .layer(Mock::new([Reply::status(503), Reply::text("B")]));
    let seen = ask(&service, chat("Hi")).await;
    assert_eq!(
        (seen.header("x-llm-trail"), seen.header("x-llm-served")),
        ("a/m=overloaded, b/m=ok", "primary")
    );
}

#[tokio::test]
async fn by_price_the_cheapest_goes_first_and_the_unpriced_last() {
    let priced = |name, usd| Route::new(name).priced(Price::new(usd, usd));
    let layer =
        FallbackLayer::new([Route::new("a/m"), priced("b/m", 8.0), priced("c/m", 1.0)]).unwrap();
    let seen = ask(&layer.order(Order::Price).layer(Mock::new([])), chat("Hi")).await;
    assert_eq!(
        seen.header("x-llm-trail"),
        "c/m=overloaded, b/m=overloaded, a/m=overloaded"
    );
}

#[tokio::test(start_paused = true)]
async fn by_latency_traffic_moves_to_the_fastest_and_the_other_stays_measured() {
    fastrand::seed(3);
    let (layer, [a, _]) = chain([
        Reply::text("A").after(secs(3)),
        Reply::text("B").after(secs(1)),
    ]);
    let service = layer.order(Order::Latency).layer(unused());
    for _ in 0..1000 {
        ask(&service, chat("Hi")).await;
    }
    assert!((18..50).contains(&a.calls()), "{} calls", a.calls());
}

#[tokio::test]
async fn a_long_shared_opening_does_not_send_everyone_to_one_route() {
    let group = Link::group([("a/m", 1), ("b/m", 1)]);
    let service = FallbackLayer::new([group]).unwrap();
    let service = service.layer(Mock::new([Reply::text("A")]));
    let shared = "Be brief. ".repeat(1000);
    let mut on_a = 0;
    for n in 0..100 {
        let messages = json!([
            { "role": "system", "content": shared },
            { "role": "user", "content": format!("{shared} Question {n}") },
        ]);
        let seen = ask(&service, chat_with("", json!({ "messages": messages }))).await;
        on_a += usize::from(seen.header("x-llm-route") == "a/m");
    }
    assert!((30..70).contains(&on_a), "{on_a} of 100");
}
