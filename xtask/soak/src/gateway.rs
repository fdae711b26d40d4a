//! The gateway's binary as a child process, so that its memory and sockets are its own.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::SocketAddr,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{Arc, OnceLock},
};

use serde_json::Value;
use tempfile::TempDir;

use crate::{Result, config, connection};

const FILE: &str = "gateway.toml";

pub(crate) struct Gateway {
    pub(crate) address: SocketAddr,
    pub(crate) admin: SocketAddr,
    panic: Arc<OnceLock<String>>,
    process: Process,
    directory: TempDir,
}

/// Where a tenant's budget stands, in dollars.
pub(crate) struct Budget {
    pub(crate) spent: f64,
    pub(crate) reserved: f64,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

pub(crate) fn build() -> Result<PathBuf> {
    let mut cargo = crate::nested::cargo();
    if !cargo
        .args(["build", "--profile=fast", "--package=llm-gateway"])
        .status()?
        .success()
    {
        return Err("the gateway did not build".into());
    }
    Ok(std::env::current_exe()?.with_file_name("../fast/llm-gateway"))
}

impl Gateway {
    pub(crate) fn start(binary: &Path, toml: &str) -> Result<Self> {
        let directory = tempfile::tempdir()?;
        let file = directory.path().join(FILE);
        fs::write(&file, toml)?;
        let keys = (0..=config::HOSTILE).map(|tenant| (config::key(tenant), config::key(tenant)));
        let mut command = Command::new(binary);
        command
            .args(["serve", "--config"])
            .arg(file)
            .envs(keys)
            .stderr(Stdio::piped());
        let mut process = Process(
            command
                .spawn()
                .map_err(|error| format!("{}: {error}", binary.display()))?,
        );

        let mut log =
            BufReader::new(process.0.stderr.take().ok_or("the gateway has no log")?).lines();
        let first = log.next().transpose()?.unwrap_or_default();
        let mut addresses = first
            .split("http://")
            .filter_map(|it| it.split([' ', '"']).next()?.parse().ok());
        let (address, admin) = addresses
            .next()
            .zip(addresses.next())
            .ok_or(format!("the gateway did not start: {first}"))?;
        let panic = Arc::new(OnceLock::new());
        let first_panic = panic.clone();
        std::thread::spawn(move || {
            for line in log
                .map_while(|line| line.ok())
                .filter(|line| line.contains("panicked"))
            {
                first_panic.get_or_init(|| line);
            }
        });
        Ok(Self {
            address,
            admin,
            panic,
            process,
            directory,
        })
    }

    pub(crate) fn rewrite(&self, toml: &str) -> Result<()> {
        Ok(fs::write(self.directory.path().join(FILE), toml)?)
    }

    pub(crate) async fn budget(&self, tenant: u64) -> Result<Budget> {
        let listed: Value = serde_json::from_str(&connection::get(self.admin, "/budgets").await?)?;
        let mut budgets = listed["budgets"].as_array().into_iter().flatten();
        let own = budgets.find(|budget| budget["client"] == format!("tenant-{tenant}"));
        let figure = |name| {
            own.and_then(|own| own[name].as_f64())
                .ok_or("a budget is not listed")
        };
        Ok(Budget {
            spent: figure("spent")?,
            reserved: figure("reserved")?,
        })
    }

    pub(crate) fn check_no_panic(&self) -> Result<()> {
        match self.panic.get() {
            Some(line) => Err(format!("the gateway panicked: {line}").into()),
            None => Ok(()),
        }
    }

    pub(crate) fn resident_mb(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.0.id()))?;
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:"))
            .ok_or("the gateway has died")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
    }

    pub(crate) fn sockets(&self) -> Result<usize> {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.process.0.id()))?;
        let targets = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        Ok(targets
            .filter(|target| target.to_string_lossy().starts_with("socket:"))
            .count())
    }
}
