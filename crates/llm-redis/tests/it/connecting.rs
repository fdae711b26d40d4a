use std::fs;

use llm_core::Layer;
use llm_redis::RedisOptions;

use crate::{rig::*, server::RedisServer};

#[test]
fn a_wrong_setting_names_its_key_and_never_the_password() {
    for url in [
        "",
        "127.0.0.1:6379",
        "http://:hunter2@127.0.0.1",
        "redis://:hunter2@127.0.0.1/hunter2",
    ] {
        let error = RedisOptions::new(url).unwrap_err();
        assert!(
            error.key() == "url" && !error.to_string().contains("hunter2"),
            "{error}"
        );
    }
    let options = || RedisOptions::new(" rediss://:hunter2@127.0.0.1\n").unwrap();
    assert!(!format!("{:?}", options()).contains("hunter2"));
    assert_eq!(options().timeout(secs(0)).unwrap_err().key(), "timeout");
    assert_eq!(options().lease(secs(u64::MAX)).unwrap_err().key(), "lease");
    assert_eq!(options().ca(b"not PEM").unwrap_err().key(), "ca");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_wrong_password_is_an_error() {
    let server = RedisServer::with(&["--port", "PORT", "--requirepass", "right"]);
    let connect = |user: &str| {
        RedisOptions::new(&format!("redis://{user}127.0.0.1:{}", server.port))
            .unwrap()
            .connect()
    };
    assert!(connect(":right@").await.unwrap().is_up());
    for user in ["", ":hunter2@"] {
        let error = connect(user).await.unwrap_err().to_string();
        assert!(
            error.contains("user and password") && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_instance_starts_while_redis_is_down_and_joins_later() {
    let mut server = RedisServer::start();
    server.kill();
    let instance = Instance::on(&server).await;
    assert!(!instance.redis.is_up());
    server.revive();
    eventually(async || instance.redis.is_up()).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn tls_works_with_a_trusted_certificate_only() {
    let [own, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, own.cert.pem() + &own.signing_key.serialize_pem()).unwrap();
    let path = file.path().to_str().unwrap();
    let tls = [
        "--tls-cert-file",
        path,
        "--tls-key-file",
        path,
        "--tls-auth-clients",
        "no",
    ];
    let server = RedisServer::with(&[&["--port", "0", "--tls-port", "PORT"][..], &tls].concat());
    let options = RedisOptions::new(&format!("rediss://127.0.0.1:{}", server.port))
        .unwrap()
        .timeout(secs(2))
        .unwrap();

    let trusting = Instance::with(options.clone().ca(own.cert.pem().as_bytes()).unwrap()).await;
    assert_eq!(failure(trusting.budget(1000).layer(provider())).await, None);
    assert!(
        !options
            .ca(other.cert.pem().as_bytes())
            .unwrap()
            .connect()
            .await
            .unwrap()
            .is_up()
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn another_prefix_shares_nothing() {
    let server = RedisServer::start();
    let (ours, options) = (
        Instance::on(&server).await,
        RedisOptions::new(&server.url()).unwrap(),
    );
    let theirs = Instance::with(options.prefix("staging").timeout(secs(2)).unwrap()).await;
    assert_eq!(failure(ours.budget(1000).layer(provider())).await, None);
    assert_eq!((ours.used().await, theirs.used().await), (20, 0));
}
