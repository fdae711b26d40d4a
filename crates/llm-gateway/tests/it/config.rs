use llm_gateway::{Config, Gateway, STARTER};

use crate::rig::env;

const VALID: &str = "providers.a = { wire = 'openai', base_url = 'http://127.0.0.1:1/v1' }\npolicies.p.chain = ['a/m']\n";

fn check(text: &str) -> Result<(), String> {
    Config::parse(text)
        .and_then(|config| Gateway::check(config, env))
        .map_err(|error| error.to_string())
}

#[test]
fn a_wrong_setting_is_named() {
    for (line, expected) in [
        ("listen = '0.0.0.0:8080'", "listen: reaches beyond loopback"),
        ("listen = '[::]:8080'", "listen: reaches beyond loopback"),
        (
            "admin_listen = '192.0.2.1:9090'",
            "admin_listen: reaches beyond loopback",
        ),
        ("listen = '8080'", "an IP address and a port"),
        ("lisen = '127.0.0.1:8080'", "lisen"),
        (
            "max_request_bytes = 0",
            "max_request_bytes: must be above zero",
        ),
        (
            "max_answer_bytes = 0",
            "max_answer_bytes: must be above zero",
        ),
        (
            "max_buffered_bytes = 1",
            "max_buffered_bytes: must be at least",
        ),
        ("max_connections = 0", "max_connections: must be above zero"),
        (
            "client_timeout = '9999years'",
            "client_timeout: must be between",
        ),
        (
            "clients.x.key_env = 'UNSET'",
            "clients.x.key_env: the environment variable UNSET is not set",
        ),
        (
            "clients.x = { key_env = 'K', policies = ['q'] }",
            "clients.x.policies: \"q\" is not a policy",
        ),
        ("clients.x = { key_env = 'K', rpm = 0 }", "clients.x.rpm"),
        (
            "clients.x.key_env = 'K'\nclients.y.key_env = 'K'",
            "clients.y.key_env: holds the same key as clients.x",
        ),
        (
            "clients.x.key_env = 'K'\nadmin_key_env = 'K'",
            "admin_key_env: holds the key of clients.x",
        ),
    ] {
        let error = check(&format!("{VALID}{line}")).unwrap_err();
        assert!(error.contains(expected), "{line}: {error}");
    }
    assert!(
        check("")
            .unwrap_err()
            .starts_with("policies: needs at least one")
    );
}

#[test]
fn keys_open_the_ports_beyond_loopback() {
    let open = "listen = '0.0.0.0:8080'\nadmin_listen = '0.0.0.0:9090'\nadmin_key_env = 'A'\nclients.x.key_env = 'K'";
    assert_eq!(check(&format!("{VALID}{open}")), Ok(()));
    assert_eq!(check(&format!("{VALID}listen = 'localhost:8080'")), Ok(()));
}

#[test]
fn a_key_in_place_of_a_variable_is_not_repeated() {
    let config = Config::parse(&format!("{VALID}clients.x.key_env = 'sk-live-1234'")).unwrap();
    assert!(
        !Gateway::check(config, |_| None)
            .unwrap_err()
            .to_string()
            .contains("1234")
    );
}

#[test]
fn the_starter_is_valid_as_written_as_windows_saves_it_and_with_every_example() {
    assert_eq!(check(STARTER), Ok(()));
    assert_eq!(
        check(&format!("\u{feff}{}", STARTER.replace('\n', "\r\n"))),
        Ok(())
    );
    let is_example = |line: &&str| line.starts_with('[') || line.contains(" = ");
    let lines = STARTER
        .lines()
        .map(|line| line.strip_prefix("# ").filter(is_example).unwrap_or(line));
    assert_eq!(check(&lines.collect::<Vec<_>>().join("\n")), Ok(()));
}

#[test]
fn the_published_schema_is_current() {
    let published = include_str!("../../../../docs/gateway.schema.json");
    let advice = "run: cargo run -p llm-gateway -- schema > docs/gateway.schema.json";
    assert!(published.lines().eq(Config::schema().lines()), "{advice}");
}
