//! A `redis-server` of one test's own, on loopback. The gateway's tests use it too.

#![allow(dead_code, reason = "each crate's tests use a part of it")]

use std::{
    fs,
    net::TcpListener,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use tempfile::TempDir;

pub(crate) struct RedisServer {
    pub(crate) port: u16,
    arguments: Vec<String>,
    folder: TempDir,
    process: Option<Child>,
}

fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

impl RedisServer {
    pub(crate) fn start() -> Self {
        Self::with(&["--port", "PORT"])
    }

    /// A server with these arguments, in which `PORT` stands for a free port.
    pub(crate) fn with(arguments: &[&str]) -> Self {
        let arguments = arguments.iter().map(ToString::to_string).collect();
        let mut server = Self {
            port: 0,
            arguments,
            folder: tempfile::tempdir().unwrap(),
            process: None,
        };
        // Another test may take the port first.
        let started = (0..5).any(|_| {
            server.port = free_port();
            server.launch()
        });
        assert!(started, "{}", server.log());
        server
    }

    fn launch(&mut self) -> bool {
        let arguments = self.arguments.iter().map(|it| match it.as_str() {
            "PORT" => self.port.to_string(),
            "SECOND_PORT" => free_port().to_string(),
            other => other.to_owned(),
        });
        // A sentinel needs a file to keep its state in.
        fs::write(self.folder.path().join("redis.conf"), "").unwrap();
        let process = Command::new("redis-server")
            .arg("./redis.conf")
            .args([
                "--bind",
                "127.0.0.1",
                "--save",
                "",
                "--rdbcompression",
                "no",
            ])
            .args(arguments)
            .current_dir(&self.folder)
            .stdout(fs::File::create(self.folder.path().join("log")).unwrap())
            .spawn();
        self.process = Some(process.expect("redis-server is installed"));
        while self
            .process
            .as_mut()
            .is_some_and(|process| process.try_wait().unwrap().is_none())
        {
            let log = self.log();
            if log.contains("Ready to accept connections") || log.contains("Sentinel ID is") {
                return true;
            }
            thread::sleep(Duration::from_millis(5));
        }
        false
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub(crate) fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// Starts it again on the same port, with no data.
    pub(crate) fn revive(&mut self) {
        assert!(self.launch(), "{}", self.log());
    }

    pub(crate) fn freeze(&self) {
        self.signal("STOP");
    }

    pub(crate) fn thaw(&self) {
        self.signal("CONT");
    }

    fn signal(&self, name: &str) {
        let command = format!("kill -{name} {}", self.process.as_ref().unwrap().id());
        assert!(
            Command::new("sh")
                .args(["-c", &command])
                .status()
                .unwrap()
                .success()
        );
    }

    pub(crate) fn ask(&self, command: &[&str]) -> String {
        let mut client = Command::new("redis-cli");
        let output = client
            .args(["-p", &self.port.to_string()])
            .args(command)
            .stdin(Stdio::null())
            .output();
        String::from_utf8_lossy(&output.unwrap().stdout)
            .trim()
            .to_owned()
    }

    /// Runs `commands`, which are written one to a line as for `redis-cli`.
    pub(crate) fn load(&self, commands: &str) {
        let path = self.folder.path().join("commands");
        fs::write(&path, commands).unwrap();
        let mut client = Command::new("redis-cli");
        client.args(["-p", &self.port.to_string()]);
        let output = client.stdin(fs::File::open(path).unwrap()).output();
        assert!(output.unwrap().status.success());
    }

    /// All that it stores, uncompressed.
    pub(crate) fn dump(&self) -> String {
        assert_eq!(self.ask(&["SAVE"]), "OK");
        let path = self.folder.path().join("dump.rdb");
        let dump = fs::read(&path).unwrap();
        fs::remove_file(path).unwrap();
        String::from_utf8_lossy(&dump).into_owned()
    }
}

impl Drop for RedisServer {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Waits for servers to agree on something.
fn wait_until(mut holds: impl FnMut() -> bool) {
    for _ in 0..1200 {
        if holds() {
            return;
        }
        thread::sleep(Duration::from_millis(50));
    }
    panic!("the servers have not agreed within a minute");
}

/// A primary with a replica, and a sentinel that watches them.
pub(crate) struct Sentinels {
    sentinel: RedisServer,
    primary: RedisServer,
    _replica: RedisServer,
}

impl Sentinels {
    /// The name that the sentinel knows the primary by.
    pub(crate) const NAME: &str = "main";

    pub(crate) fn start() -> Self {
        let primary = RedisServer::with(&["--port", "PORT", "--repl-diskless-sync-delay", "0"]);
        let port = primary.port.to_string();
        let replica = RedisServer::with(&["--port", "PORT", "--replicaof", "127.0.0.1", &port]);
        wait_until(|| replica.ask(&["ROLE"]).contains("connected"));
        let sentinel = RedisServer::with(&["--port", "PORT", "--sentinel"]);
        sentinel.ask(&["SENTINEL", "MONITOR", Self::NAME, "127.0.0.1", &port, "1"]);
        for (setting, millis) in [
            ("down-after-milliseconds", "2000"),
            ("failover-timeout", "5000"),
        ] {
            sentinel.ask(&["SENTINEL", "SET", Self::NAME, setting, millis]);
        }
        let replicas = || sentinel.ask(&["SENTINEL", "REPLICAS", Self::NAME]);
        wait_until(|| replicas().contains("master-link-status\nok"));
        Self {
            sentinel,
            primary,
            _replica: replica,
        }
    }

    pub(crate) fn urls(&self) -> Vec<String> {
        vec![self.sentinel.url()]
    }

    pub(crate) fn kill_primary(&mut self) {
        self.primary.kill();
    }
}

/// Three primaries, each with a replica.
pub(crate) struct Cluster(Vec<RedisServer>);

impl Cluster {
    pub(crate) fn start() -> Self {
        let node = |_| {
            let cluster = ["--cluster-enabled", "yes", "--cluster-node-timeout", "2000"];
            let ports = ["--port", "PORT", "--cluster-port", "SECOND_PORT"];
            RedisServer::with(
                &[&ports[..], &cluster, &["--repl-diskless-sync-delay", "0"]].concat(),
            )
        };
        let nodes: Vec<_> = (0..6).map(node).collect();
        let created = Command::new("redis-cli")
            .args(["--cluster", "create"])
            .args(nodes.iter().map(|it| format!("127.0.0.1:{}", it.port)))
            .args(["--cluster-replicas", "1", "--cluster-yes"])
            .output();
        assert!(created.unwrap().status.success());
        // A replica takes over only once it has some data and the others know of it.
        let is_ready = |node: &RedisServer| {
            let role = node.ask(&["ROLE"]);
            node.ask(&["CLUSTER", "INFO"]).contains("cluster_state:ok")
                && node.ask(&["CLUSTER", "NODES"]).matches("slave").count() == 3
                && (role.starts_with("master") || role.contains("connected"))
        };
        wait_until(|| nodes.iter().all(is_ready));
        Self(nodes)
    }

    pub(crate) fn urls(&self) -> Vec<String> {
        self.0.iter().map(RedisServer::url).collect()
    }

    /// Kills the primary that holds a key which matches `pattern`.
    pub(crate) fn kill_primary_of(&mut self, pattern: &str) {
        let mut primaries = self
            .0
            .iter_mut()
            .filter(|it| it.ask(&["ROLE"]).starts_with("master"));
        let holder = primaries.find(|node| !node.ask(&["KEYS", pattern]).is_empty());
        holder.expect("a primary has such a key").kill();
    }
}
