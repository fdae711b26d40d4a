//! The programs that are measured, each on a loopback port of its own.

use std::{
    fs::{self, File},
    net::{SocketAddr, TcpListener, TcpStream},
    path::Path,
    process::{Child, Command, Stdio},
    thread::sleep,
    time::Duration,
};

use llm_stack::Wire;
use tempfile::TempDir;

use crate::{
    Result, backing::REDIS_TABLE, load::SECRET, policy::Case, provider::Pace, requests::POLICY,
    upstream::Upstream,
};

const PYTHON_VARIABLE: &str = "LLM_STACK_PYTHON";

/// A running program. Dropping it ends the program.
pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    pub(crate) chat_path: &'static str,
    /// What a request to it calls the model.
    pub(crate) model: &'static str,
    child: Child,
    _folder: TempDir,
}

impl Server {
    /// The gateway as shipped, with its metrics and its log line for each request.
    pub(crate) fn gateway(
        program: &Path,
        case: Case,
        provider: &Upstream,
        redis: Option<&Self>,
    ) -> Result<Self> {
        Self::start(|folder, address| {
            let policy = case.toml(&provider.origin(case)) + redis.map_or("", |_| REDIS_TABLE);
            let file = folder.join("gateway.toml");
            fs::write(
                &file,
                format!("listen = \"{address}\"\nadmin_listen = \"127.0.0.1:0\"\n{policy}"),
            )?;
            let mut command = Command::new(program);
            command.arg("serve").arg("--config").arg(file);
            command.env("SSL_CERT_FILE", &provider.authority);
            command.envs(redis.map(|redis| ("BENCH_REDIS", format!("redis://{}", redis.address))));
            Ok(command)
        })
    }

    /// One process that keeps its connections and its bodies in memory, and writes no log. It speaks HTTP/1.1
    /// to the provider, also over TLS.
    pub(crate) fn nginx(case: Case, provider: &Upstream) -> Result<Self> {
        let (pace, scheme, provider) = (case.pace, case.scheme(), provider.address(case));
        Self::start(|folder, address| {
            let buffering = if pace == Pace::Whole { "on" } else { "off" };
            let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
                .map(|it| format!("{it}_temp_path {it};"));
            let (pace, temporary) = (pace.name(), temporary.concat());
            let settings = format!(
                r#"daemon off; master_process off; pid nginx.pid; events {{}}
                http {{
                    access_log off; keepalive_requests 100000000; {temporary}
                    client_max_body_size 0; client_body_buffer_size 16m;
                    upstream provider {{ server {provider}; keepalive 64; keepalive_requests 100000000; }}
                    server {{
                        listen {address};
                        location / {{
                            proxy_pass {scheme}://provider/{pace}/; proxy_buffering {buffering};
                            proxy_http_version 1.1; proxy_set_header Connection "";
                        }}
                    }}
                }}"#
            );
            fs::write(folder.join("nginx.conf"), settings)?;
            let mut command = Command::new("nginx");
            command
                .arg("-p")
                .arg(folder)
                .args(["-c", "nginx.conf", "-e", "stderr"]);
            Ok(command)
        })
    }

    /// Whether TensorZero can be pointed at a provider of ours on this wire.
    pub(crate) fn tensorzero_reaches(route: Wire) -> bool {
        matches!(route, Wire::OpenAiChat | Wire::AnthropicMessages)
    }

    /// TensorZero's gateway, with no database and its observability off.
    pub(crate) fn tensorzero(case: Case, provider: &Upstream) -> Result<Self> {
        let wire = if case.route == Wire::AnthropicMessages {
            "anthropic"
        } else {
            "openai"
        };
        let (origin, pace, [model, _]) = (provider.origin(case), case.pace.name(), case.models());
        let folder = TempDir::new()?;
        let settings = format!(
            r#"[gateway]
            disable_pseudonymous_usage_analytics = true
            observability.enabled = false
            [object_storage]
            type = "disabled"
            [models.m]
            routing = ["p"]
            [models.m.providers.p]
            type = "{wire}"
            model_name = "{model}"
            api_base = "{origin}/{pace}/v1/"
            api_key_location = "env::BENCH_SECRET""#
        );
        fs::write(folder.path().join("tensorzero.toml"), settings)?;
        let mut command = python();
        command
            .args(["-c", include_str!("tensorzero_gateway.py")])
            .current_dir(&folder);
        command.env("TENSORZERO_DISABLE_PSEUDONYMOUS_USAGE_ANALYTICS", "1");
        command.env("SSL_CERT_FILE", &provider.authority);
        let chosen = folder.path().join("address");
        let mut server = Self::spawn(command, folder, || {
            fs::read_to_string(&chosen).ok()?.parse().ok()
        })?;
        (server.chat_path, server.model) =
            ("/openai/v1/chat/completions", "tensorzero::model_name::m");
        Ok(server)
    }

    pub(crate) fn redis() -> Result<Self> {
        Self::start(|folder, address| {
            let mut command = Command::new("redis-server");
            command.args([
                "--bind",
                "127.0.0.1",
                "--port",
                &address.port().to_string(),
                "--save",
                "",
            ]);
            command.current_dir(folder);
            Ok(command)
        })
    }

    fn start(prepare: impl FnOnce(&Path, SocketAddr) -> Result<Command>) -> Result<Self> {
        let (folder, address) = (
            TempDir::new()?,
            TcpListener::bind("127.0.0.1:0")?.local_addr()?,
        );
        Self::spawn(prepare(folder.path(), address)?, folder, || {
            TcpStream::connect(address).ok().map(|_| address)
        })
    }

    fn spawn(
        mut command: Command,
        folder: TempDir,
        ready: impl Fn() -> Option<SocketAddr>,
    ) -> Result<Self> {
        let (log, program) = (
            folder.path().join("log"),
            command.get_program().display().to_string(),
        );
        let out = File::create(&log)?;
        command
            .stdin(Stdio::null())
            .stdout(out.try_clone()?)
            .stderr(out)
            .envs([("NO_PROXY", "*"), ("BENCH_SECRET", SECRET)])
            .env("BENCH_OTHER_SECRET", format!("other-{SECRET}"));
        let child = command
            .spawn()
            .map_err(|error| format!("cannot run {program}: {error}"))?;
        let address = ([127, 0, 0, 1], 0).into();
        let mut server = Self {
            address,
            chat_path: "/v1/chat/completions",
            model: POLICY,
            child,
            _folder: folder,
        };
        for _ in 0..3000 {
            if server.child.try_wait()?.is_some() {
                break;
            }
            if let Some(address) = ready() {
                server.address = address;
                return Ok(server);
            }
            sleep(Duration::from_millis(10));
        }
        Err(format!("{program} did not start:\n{}", fs::read_to_string(log)?).into())
    }

    /// The seconds of user and system time that it has used, over all its threads.
    pub(crate) fn cpu(&self) -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let after_name = stat
            .rsplit(')')
            .next()
            .unwrap_or_default()
            .split_whitespace();
        let ticks = after_name
            .skip(11)
            .take(2)
            .map(str::parse::<f64>)
            .sum::<Result<f64, _>>()?;
        Ok(ticks / rustix::param::clock_ticks_per_second() as f64)
    }

    /// The most memory that it has had resident, in MB.
    pub(crate) fn peak_memory(&self) -> Result<f64> {
        self.megabytes("VmHWM:")
    }

    /// The memory that it has resident now, in MB.
    pub(crate) fn memory(&self) -> Result<f64> {
        self.megabytes("VmRSS:")
    }

    fn megabytes(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix(field));
        let line = line.ok_or_else(|| format!("no {field} in /proc"))?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}

fn python() -> Command {
    Command::new(std::env::var_os(PYTHON_VARIABLE).unwrap_or("python3".into()))
}

/// Says at once all that is missing, rather than minutes into a run.
pub(crate) fn require_programs() -> Result<()> {
    let is_there = |program: &str| Command::new(program).arg("-v").output().is_ok();
    let mut missing: Vec<_> = ["nginx", "wrk", "redis-server"]
        .into_iter()
        .filter(|program| !is_there(program))
        .map(|program| format!("{program} is not on the PATH (Debian: apt-get install {program})"))
        .collect();
    if !python()
        .args(["-c", "import tensorzero"])
        .output()
        .is_ok_and(|output| output.status.success())
    {
        let python = python().get_program().display().to_string();
        missing.push(format!(
            "{python} cannot import tensorzero (pip install tensorzero, and name that Python in {PYTHON_VARIABLE})"
        ));
    }
    match missing.is_empty() {
        true => Ok(()),
        false => Err(format!(
            "the parts over HTTP cannot run:\n  {}",
            missing.join("\n  ")
        )
        .into()),
    }
}
