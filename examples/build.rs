//! Lists the manual's pages, so that a new one is tested without anyone having to name it.

use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut pages = vec![root.join("README.md"), root.join("README.ko.md")];
    for entry in fs::read_dir(root.join("docs"))? {
        pages.push(entry?.path());
    }
    pages.retain(|page| {
        page.is_file() && page.extension().is_some_and(|extension| extension == "md")
    });
    pages.sort();

    let (mut modules, mut list) = (String::new(), String::new());
    for page in pages {
        let name = page.file_name().unwrap_or_default().to_string_lossy();
        let module = name.to_lowercase().replace(['.', '-'], "_");
        modules += &format!("#[cfg(doctest)] #[doc = include_str!({page:?})] mod {module} {{}}\n");
        list += &format!("({name:?}, include_str!({page:?})),");
    }
    let list = format!(
        "/// Each page's file name and text.\npub const PAGES: &[(&str, &str)] = &[{list}];\n"
    );
    for watched in ["docs", "README.md", "README.ko.md"] {
        println!("cargo::rerun-if-changed=../{watched}");
    }
    fs::write(
        Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("pages.rs"),
        modules + &list,
    )
}
