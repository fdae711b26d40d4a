//! The likeliest mistakes do not build, and the compiler says how to mend each.

use std::{fs, path::Path, process::Command};

use crate::root;

/// Each file in `tests/mistakes` is a program whose first line holds the hint that it must get.
#[test]
fn each_mistake_gets_its_hint() {
    let package = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mistakes");
    fs::create_dir_all(package.join("src")).unwrap();
    let (cache, retry) = (
        root().join("crates/llm-cache"),
        root().join("crates/llm-retry"),
    );
    let manifest = format!(
        r#"
        package = {{ name = "mistake", edition = "2024" }}
        workspace = {{}}

        [dependencies]
        http = "1"
        llm-cache.path = {cache:?}
        llm-retry.path = {retry:?}
        tower = {{ version = "0.5", features = ["util"] }}
        "#
    );
    fs::write(package.join("Cargo.toml"), manifest).unwrap();
    fs::copy(root().join("Cargo.lock"), package.join("Cargo.lock")).unwrap();

    let mistakes: Vec<_> = fs::read_dir(root().join("examples/tests/mistakes"))
        .unwrap()
        .collect();
    assert_eq!(mistakes.len(), 5);
    for mistake in mistakes {
        let program = fs::read_to_string(mistake.unwrap().path()).unwrap();
        let (hint, code) = program
            .strip_prefix("// Hint: ")
            .unwrap()
            .split_once('\n')
            .unwrap();
        fs::write(package.join("src/main.rs"), code).unwrap();
        let check = ["check", "--offline", "--quiet", "--target-dir=target"];
        let output = Command::new(env!("CARGO"))
            .current_dir(&package)
            .args(check)
            .output()
            .unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && message.contains(hint),
            "no `{hint}` in:\n{message}"
        );
    }
}
