//! The quota layer alone: a tenant who has spent its budget is refused, and others are not.

use llm_limit::{Budget, Chat, Kind, Per, Quota, QuotaLayer, ResponseExt, Scope};
use llm_mock::{Mock, Reply};
use tower::{ServiceBuilder, ServiceExt};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let quota =
        QuotaLayer::new().each_tenant(Quota::new().budget(Budget::tokens(30, Per::Month)))?;
    let service = ServiceBuilder::new()
        .layer(quota)
        .service(Mock::new([Reply::text("This uses 20 tokens")]));

    for (tenant, expected) in [
        ("acme", None),
        ("acme", Some(Kind::OverBudget)),
        ("globex", None),
    ] {
        let request = Chat::new()
            .user("Hi")
            .scope(Scope::new().tenant(tenant))
            .into_request()?;
        let refusal = service
            .clone()
            .oneshot(request)
            .await?
            .into_answer()
            .await
            .err();
        println!("{tenant}: {refusal:?}");
        assert_eq!(refusal.map(|failure| failure.kind()), expected);
    }
    Ok(())
}
