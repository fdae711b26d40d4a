//! A `redis-server` of one test's own, on loopback. The gateway's tests use it too.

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
            server.port = TcpListener::bind("127.0.0.1:0")
                .unwrap()
                .local_addr()
                .unwrap()
                .port();
            server.launch()
        });
        assert!(started, "{}", server.log());
        server
    }

    fn launch(&mut self) -> bool {
        let arguments = self.arguments.iter().map(|it| {
            if it == "PORT" {
                self.port.to_string()
            } else {
                it.clone()
            }
        });
        let process = Command::new("redis-server")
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
            if self.log().contains("Ready to accept connections") {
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
