//! The secrets that sign the ids which clients are given.
//!
//! They are derived from secrets that instances have in common anyway, so that there is nothing to
//! configure. Each one is also kept in a file, so that marks outlive the key that they came from.

use std::{
    fs,
    hash::{BuildHasher, RandomState},
    io::{self, Write},
    path::Path,
};

use llm_http::credential::{secret_from_env, secret_from_file};

use crate::{Config, Env, config::ClientSettings};

pub(crate) type Secret = [u8; 32];

const MAX_SOURCES: usize = 4;
const MAX_SECRETS: usize = 64;
/// A client could find a shorter key by trying guesses against its marks.
const MIN_SOURCE_CHARS: usize = 20;

/// The first secret signs, and all of them verify.
#[derive(Default)]
pub(crate) struct Secrets(Vec<Secret>);

impl Secrets {
    /// The secrets that `config` gives, followed by these and by those in its file.
    pub(crate) fn renewed(&self, config: &Config, env: &Env) -> Self {
        let is_restricted =
            |client: &ClientSettings| !client.stored_state.unwrap_or(config.clients.len() == 1);
        let file = config
            .file
            .as_ref()
            .filter(|_| config.clients.values().any(is_restricted));
        let file = file.map(|file| file.with_added_extension("secrets"));
        let file = file.as_deref();
        let derived = sources(config, env)
            .into_iter()
            .filter(|source| source.len() >= MIN_SOURCE_CHARS)
            .take(MAX_SOURCES)
            .map(|source| blake3::derive_key("llm-gateway 2027-01 marks", source.as_bytes()));
        let stored = file.map(read).unwrap_or_default();
        let mut all = Vec::new();
        for secret in derived.chain(self.0.iter().chain(&stored).copied()) {
            if !all.contains(&secret) && all.len() < MAX_SECRETS {
                all.push(secret);
            }
        }
        if all.is_empty() {
            all.push(random());
        }
        if let Some(file) = file.filter(|_| all != stored && all != self.0)
            && let Err(error) = write(file, &all)
        {
            tracing::warn!(
                "{}: {error}; clients' stored ids last over a restart only under the same provider key or Redis secret",
                file.display()
            );
        }
        Self(all)
    }

    pub(crate) fn current(&self) -> &Secret {
        &self.0[0]
    }

    pub(crate) fn all(&self) -> &[Secret] {
        &self.0
    }
}

/// The secrets that every instance with this configuration has, the most lasting one first.
fn sources(config: &Config, env: &Env) -> Vec<String> {
    let redis = config.redis(env).ok().flatten();
    let mut sources = Vec::from_iter(redis.map(|plan| plan.secret));
    for provider in config.settings().providers.values() {
        let variables = provider.api_key_env.0.iter();
        sources.extend(variables.filter_map(|name| secret_from_env("", name, env).ok()));
        let files = provider.api_key_file.0.iter();
        sources.extend(files.filter_map(|path| secret_from_file("", path).ok()));
    }
    sources
}

fn random() -> Secret {
    let mut hasher = blake3::Hasher::new();
    for part in 0..4 {
        hasher.update(&RandomState::new().hash_one(part).to_le_bytes());
    }
    hasher.finalize().into()
}

/// One secret to a line, in hex.
fn read(file: &Path) -> Vec<Secret> {
    let text = fs::read_to_string(file).unwrap_or_default();
    let parse =
        |line: &str| blake3::Hash::from_hex(line.trim().trim_start_matches('\u{feff}')).ok();
    text.lines().filter_map(parse).map(Secret::from).collect()
}

fn write(file: &Path, secrets: &[Secret]) -> io::Result<()> {
    let draft = file.with_added_extension(std::process::id().to_string());
    let mut options = fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut out = options
        .write(true)
        .create(true)
        .truncate(true)
        .open(&draft)?;
    for secret in secrets {
        writeln!(out, "{}", blake3::Hash::from(*secret))?;
    }
    out.sync_all()?;
    fs::rename(draft, file)
}
