//! Snapshots of what users see of each published crate, so that no change to it goes unnoticed.

use std::{error::Error, fs, path::Path, process::ExitCode};

#[derive(clap::Args)]
pub(crate) struct Api {
    /// Fails if a snapshot is out of date, instead of writing it
    #[arg(long)]
    check: bool,
}

impl Api {
    pub(crate) fn run(self) -> Result<ExitCode, Box<dyn Error>> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        let documented = crate::nested::cargo()
            .current_dir(&root)
            .args([
                "doc",
                "--quiet",
                "--workspace",
                "--no-deps",
                "--all-features",
                "--lib",
            ])
            .args(["--target-dir", "target"])
            .env("RUSTDOC", root.join("xtask/rustdoc-json"))
            .env("RUSTDOCFLAGS", "-Z unstable-options --output-format json")
            .status()?;
        if !documented.success() {
            return Ok(ExitCode::FAILURE);
        }

        let mut code = ExitCode::SUCCESS;
        for entry in fs::read_dir(root.join("crates"))? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let json = root.join(format!("target/doc/{}.json", name.replace('-', "_")));
            let items = items(&json)?;
            let snapshot = root.join(format!("api/{name}.txt"));
            if !self.check {
                fs::write(snapshot, items)?;
            } else if fs::read_to_string(snapshot).ok() != Some(items) {
                eprintln!(
                    "The public API of {name} has changed. Run `cargo xtask api`, and review the diff."
                );
                code = ExitCode::FAILURE;
            }
        }
        Ok(code)
    }
}

/// One line for each item, without the implementations that the compiler adds.
fn items(rustdoc_json: &Path) -> Result<String, public_api::Error> {
    let api = public_api::Builder::from_rustdoc_json(rustdoc_json)
        .omit_blanket_impls(true)
        .omit_auto_trait_impls(true)
        .omit_auto_derived_impls(true)
        .build()?;
    Ok(api.to_string())
}
