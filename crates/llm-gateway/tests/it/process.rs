//! The binary as a child process.

use std::{
    fs::{self, File},
    net::SocketAddr,
    path::Path,
};

use tempfile::NamedTempFile;
use tokio::process::{Child, Command};

use crate::rig::{Client, env, eventually};

const VARIABLES: [&str; 8] = [
    "A",
    "B",
    "ACME",
    "ZENITH",
    "CACHE_SECRET",
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "GEMINI_API_KEY",
];

pub(crate) fn command(directory: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_llm-gateway"));
    command
        .envs(VARIABLES.map(|name| (name, env(name).unwrap())))
        .args(arguments.split(' '))
        .current_dir(directory)
        .kill_on_drop(true);
    command
}

/// Whether it succeeded, and all that it printed.
pub(crate) async fn run(directory: &Path, arguments: &str) -> (bool, String) {
    let output = command(directory, arguments).output().await.unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.success(), printed)
}

/// Replaces a file at once, as a deployment tool does.
pub(crate) fn put(directory: &Path, name: &str, text: &str) {
    let draft = directory.join("draft");
    fs::write(&draft, text).unwrap();
    fs::rename(draft, directory.join(name)).unwrap();
}

/// `llm-gateway serve`.
pub(crate) struct Serving {
    pub(crate) child: Child,
    pub(crate) data: Client,
    pub(crate) admin: Client,
    log: NamedTempFile,
    lines_read: usize,
}

impl Serving {
    pub(crate) async fn start(directory: &Path, toml: &str) -> Self {
        put(directory, "gateway.toml", toml);
        Self::spawn(command(directory, "serve")).await
    }

    pub(crate) async fn spawn(mut command: Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let unknown = Client(([127, 0, 0, 1], 0).into());
        let mut serving = Self {
            child: command.stderr(File::create(&log).unwrap()).spawn().unwrap(),
            data: unknown,
            admin: unknown,
            log,
            lines_read: 0,
        };
        let line = serving.logs("message=listening").await;
        serving.data = Client(address(&line, "url="));
        serving.admin = Client(address(&line, "status_page="));
        serving
    }

    /// Waits for the next line that holds `text`.
    pub(crate) async fn logs(&mut self, text: &str) -> String {
        let mut found = None;
        eventually(async || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let log = fs::read_to_string(&self.log).unwrap();
            let lines = log
                .split_inclusive('\n')
                .filter(|line| line.ends_with('\n'));
            for line in lines.skip(self.lines_read) {
                self.lines_read += 1;
                if line.contains(text) {
                    found = Some(line.trim_end().to_owned());
                    return true;
                }
            }
            assert!(
                !has_ended,
                "the gateway ended without logging {text:?}: {log}"
            );
            false
        })
        .await;
        found.unwrap()
    }

    #[cfg(unix)]
    pub(crate) async fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.child.id().unwrap());
        let status = Command::new("sh").args(["-c", &kill]).status().await;
        assert!(status.unwrap().success());
    }

    /// `toml`, with this gateway's addresses in place of the ports that the system chose.
    #[cfg(target_os = "linux")]
    pub(crate) fn with_addresses(&self, toml: &str) -> String {
        toml.replacen("127.0.0.1:0", &self.data.0.to_string(), 1)
            .replacen("127.0.0.1:0", &self.admin.0.to_string(), 1)
    }
}

fn address(line: &str, field: &str) -> SocketAddr {
    let url = line.split(' ').find_map(|pair| pair.strip_prefix(field));
    url.unwrap().split_once("://").unwrap().1.parse().unwrap()
}
