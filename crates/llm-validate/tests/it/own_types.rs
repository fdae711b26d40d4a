use super::*;

#[tokio::test]
async fn own_responses_meet_a_sync_and_an_async_check() {
    let layer = ValidateLayer::custom(|_: &u32, half: &u32| {
        if *half > 0 {
            Ok(())
        } else {
            Err("zero".into())
        }
    })
    .check(|whole, half| {
        std::future::ready(if half * 2 == *whole {
            Ok(())
        } else {
            Err("odd".into())
        })
    })
    .classify(|_: &Result<u32, Failure>| None::<Kind>);
    let service = layer.layer(tower::service_fn(|whole: u32| async move { Ok(whole / 2) }));
    assert_eq!(service.clone().oneshot(4).await.unwrap(), 2);
    assert_eq!(
        service.clone().oneshot(0).await.unwrap_err().message(),
        "zero"
    );
    assert_eq!(service.oneshot(5).await.unwrap_err().message(), "odd");
}
