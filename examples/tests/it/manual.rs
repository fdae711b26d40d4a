//! The manual's snippets. Those in Rust are the crate's doctests.

use std::{collections::BTreeSet, fs};

use examples::PAGES;
use llm_stack::{Shared, config::Settings};
use toml::Table;

use crate::root;

/// Every fenced block, as its page, its info string and its text.
fn snippets() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    PAGES.iter().flat_map(|(page, text)| {
        let blocks = text
            .split("```")
            .skip(1)
            .step_by(2)
            .filter_map(|block| block.split_once('\n'));
        blocks.map(|(info, text)| (*page, info.trim(), text))
    })
}

fn file_names(directory: &str) -> impl Iterator<Item = String> {
    fs::read_dir(root().join(directory))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
}

#[test]
fn no_page_is_left_out() {
    let files = file_names("docs").chain(file_names(".").filter(|name| name.starts_with("README")));
    let pages: BTreeSet<_> = files.filter(|name| name.ends_with(".md")).collect();
    assert_eq!(
        PAGES
            .iter()
            .map(|(name, _)| name.to_string())
            .collect::<BTreeSet<_>>(),
        pages
    );
}

#[test]
fn no_snippet_is_left_out() {
    for (page, info, _) in snippets() {
        assert!(
            !info.contains("ignore") && info != "rs",
            "{page} has a block marked `{info}`"
        );
    }
}

#[test]
fn every_example_is_run() {
    let manifest: Table = include_str!("../../Cargo.toml").parse().unwrap();
    let run = manifest["example"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["test"].as_bool() == Some(true));
    let run: BTreeSet<_> = run
        .map(|example| format!("{}.rs", example["name"].as_str().unwrap()))
        .collect();
    assert_eq!(run, file_names("examples/examples").collect());
}

#[test]
fn every_toml_snippet_works() {
    let toml = snippets().filter(|(_, info, _)| *info == "toml");
    let check = |text: &str| match text.trim_start().starts_with("[dependencies]") {
        true => check_manifest(text),
        false => check_configuration(text),
    };
    let faults: Vec<_> = toml
        .filter_map(|(page, _, text)| Some(format!("{page}: {}", check(text).err()?)))
        .collect();
    assert!(faults.is_empty(), "{faults:#?}");
}

type Checked = Result<(), Box<dyn std::error::Error>>;

fn check_configuration(text: &str) -> Checked {
    llm_gateway::Config::parse(text)?;
    let mut tables: Table = text.parse()?;
    tables.retain(|key, _| ["providers", "routes", "policies"].contains(&key));
    let mut settings: Settings = tables.try_into()?;
    for policy in settings.policies.values_mut() {
        // These would read files and load models.
        (policy.validate.schema_file, policy.semantic) = (None, None);
    }
    match settings.build(&Shared::new(), |_| Some("a key".into())) {
        // A cloud's table is built only when the tests run with that feature.
        Err(error) if !error.cause().contains("the feature `cloud`") => Err(error.into()),
        _ => Ok(()),
    }
}

fn check_manifest(text: &str) -> Checked {
    let manifest: Table = text.parse()?;
    let dependencies = manifest
        .values()
        .filter_map(|table| table.as_table())
        .flatten();
    for (name, dependency) in dependencies.filter(|(name, _)| name.starts_with("llm-")) {
        dependency
            .get("git")
            .or(dependency.get("path"))
            .ok_or(format!("{name} would come from crates.io"))?;
        let ours: Table =
            fs::read_to_string(root().join("crates").join(name).join("Cargo.toml"))?.parse()?;
        for feature in dependency
            .get("features")
            .and_then(|list| list.as_array())
            .into_iter()
            .flatten()
        {
            let known = feature
                .as_str()
                .and_then(|feature| ours.get("features")?.get(feature));
            known.ok_or(format!("{name} has no feature {feature}"))?;
        }
    }
    Ok(())
}
