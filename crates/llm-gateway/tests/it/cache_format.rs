//! Answers that an earlier release cached in Redis.
//!
//! `cache-format-1.json` holds a configuration, requests, and the keys and values that the gateway
//! at commit c2941da wrote for them.

use std::{io::Write, process::Command};

use llm_gateway::{Config, Gateway};
use serde_json::{Value, json};

use crate::{redis_server::RedisServer, rig::*};

fn restore(server: &RedisServer, key: &str, hex: &str) {
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    let value: Vec<u8> = (0..hex.len()).step_by(2).map(byte).collect();
    let mut input = tempfile::NamedTempFile::new().unwrap();
    input.write_all(&value).unwrap();
    let output = Command::new("redis-cli")
        .args(["-p", &server.port.to_string(), "-x", "SET", key])
        .stdin(input.reopen().unwrap())
        .output();
    assert_eq!(output.unwrap().stdout, b"OK\n");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn entries_of_format_1_are_found_and_opened() {
    let fixture: Value = serde_json::from_str(include_str!("cache-format-1.json")).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let server = RedisServer::start();
    for (key, hex) in fixture["redis"].as_object().unwrap() {
        restore(&server, key, &text(hex));
    }
    let lines: Vec<_> = fixture["config"]
        .as_array()
        .unwrap()
        .iter()
        .map(text)
        .collect();
    let ports = "listen = '127.0.0.1:0'\nadmin_listen = '127.0.0.1:0'\nredis.timeout = '3s'\n";
    let config = Config::parse(&(ports.to_owned() + &lines.join("\n"))).unwrap();
    let url = server.url();
    let env = move |name: &str| {
        if name == "REDIS_URL" {
            Some(url.clone())
        } else {
            env(name)
        }
    };
    let gateway = Gateway::start(config, env).await.unwrap();

    // The providers' address is part of each key, and is not this test's to call.
    let admin = Client(gateway.admin_address().unwrap());
    for route in ["o/m", "o/e", "c/m", "g/m"] {
        let opened = admin
            .post("/circuits/open", &[], json!({ "route": route }))
            .await;
        assert_eq!(opened.status, 200);
    }
    for request in fixture["requests"].as_array().unwrap() {
        let headers = request["headers"].as_object().unwrap().iter();
        let headers = headers.map(|(name, value)| (name.as_str(), value.as_str().unwrap()));
        let headers: Vec<_> = headers.chain([ACME]).collect();
        let path = text(&request["path"]);
        let got = Client(gateway.address())
            .post(&path, &headers, text(&request["body"]))
            .await;
        assert_eq!(got.served(), "cache", "{path}");
        assert!(got.text.contains("Kept since format 1.") || got.text.contains("[0.5]"));
    }
}
