use std::{collections::BTreeSet, fs, process::Command};

use crate::root;

/// The crates that a user of `package` builds.
fn dependencies(package: &str, more: &[&str]) -> BTreeSet<String> {
    let tree = [
        "tree",
        "--offline",
        "--edges=no-dev",
        "--prefix=none",
        "--package",
        package,
    ];
    let output = Command::new(env!("CARGO"))
        .current_dir(root())
        .args(tree)
        .args(more)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let lines = String::from_utf8(output.stdout).unwrap();
    lines
        .lines()
        .filter_map(|line| line.split(' ').next())
        .map(String::from)
        .collect()
}

fn is_transport(name: &str) -> bool {
    let parts = [
        "hyper",
        "h2",
        "reqwest",
        "axum",
        "tower-http",
        "tls",
        "ssl",
        "aws-lc",
        "socket",
        "mio",
    ];
    name == "ring" || parts.iter().any(|part| name.contains(part))
}

#[test]
fn the_light_layers_bring_nothing_heavy() {
    for layer in ["llm-retry", "llm-breaker", "llm-fallback"] {
        let all = dependencies(layer, &[]);
        let ours: BTreeSet<_> = all
            .iter()
            .map(String::as_str)
            .filter(|name| name.starts_with("llm-"))
            .collect();
        assert_eq!(ours, ["llm-core", "llm-http", "llm-wire", layer].into());
        let heavy: Vec<_> = all
            .iter()
            .filter(|name| is_transport(name) || name.contains("schema"))
            .collect();
        assert!(heavy.is_empty(), "{layer} brings {heavy:?}");
    }
}

#[test]
fn a_retry_brings_few_packages() {
    let own_types = dependencies("llm-retry", &["--no-default-features"]);
    assert!(own_types.len() <= 20, "{own_types:?}");
    let with_http = dependencies("llm-retry", &[]);
    assert!(with_http.len() <= 40, "{with_http:?}");
}

#[test]
fn the_stack_needs_neither_a_validator_nor_toml() {
    let all = dependencies("llm-stack", &["--no-default-features"]);
    assert!(
        !all.contains("jsonschema") && !all.contains("toml"),
        "{all:?}"
    );
}

#[test]
fn the_adapters_choose_no_tls_for_their_users() {
    let all = dependencies(
        "llm-stack",
        &[
            "--no-default-features",
            "--features=async-openai,reqwest,rig",
        ],
    );
    assert!(
        all.contains("reqwest")
            && !all
                .iter()
                .any(|name| name.contains("tls") || name == "ring"),
        "{all:?}"
    );
}

#[test]
fn every_crate_carries_the_licences() {
    for directory in fs::read_dir(root().join("crates"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        for licence in ["LICENSE-APACHE", "LICENSE-MIT"] {
            let text = fs::read(directory.join(licence)).ok();
            assert!(
                text == fs::read(root().join(licence)).ok(),
                "{directory:?} needs a link to {licence}"
            );
        }
    }
}

#[test]
fn no_package_can_resolve_to_a_namesake_on_crates_io() {
    let manifest: toml::Table = include_str!("../../../Cargo.toml").parse().unwrap();
    let pinned = format!("={}", env!("CARGO_PKG_VERSION"));
    assert!(!env!("CARGO_PKG_VERSION_PRE").is_empty());
    let dependencies = manifest["workspace"]["dependencies"].as_table().unwrap();
    for (name, dependency) in dependencies
        .iter()
        .filter(|(name, _)| name.starts_with("llm-"))
    {
        assert_eq!(dependency["version"].as_str(), Some(&*pinned), "{name}");
    }
}
