//! `cargo xtask demo`: the same outages, over real HTTP, with and without the stack.

mod client;
mod scenes;

use std::{error::Error, net::SocketAddr, process::ExitCode, time::Duration};

use futures_util::future::join_all;
use llm_gateway::{Config, Gateway};
use llm_mock::{Mock, Server};
use serde_json::json;
use tokio::time::{Instant, sleep};

use self::{
    client::{Client, Got, Question},
    scenes::{CALM, SCENES, Scene},
};

const REQUESTS: usize = 20;
const COLUMN: usize = 48;
const SCENE_LASTS: Duration = Duration::from_secs(25);

#[derive(clap::Args)]
pub(crate) struct Demo {
    /// Keep the outages running behind the gateway's status page
    #[arg(long)]
    watch: bool,
    /// The status page's port
    #[arg(long, default_value_t = 9090, requires = "watch")]
    port: u16,
}

impl Demo {
    #[tokio::main]
    pub(crate) async fn run(self) -> Result<ExitCode, Box<dyn Error>> {
        let stage = Stage::start(if self.watch { self.port } else { 0 }).await?;
        if self.watch {
            stage.watch().await
        } else {
            stage.compare().await
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Two providers, and a gateway that prefers the first.
struct Stage {
    providers: [(Mock, Server); 2],
    gateway: Gateway,
    admin: SocketAddr,
    client: Client,
}

impl Stage {
    async fn start(admin_port: u16) -> Result<Self, Box<dyn Error>> {
        let provider = || {
            let mock = Mock::new([]);
            mock.serve().map(|server| (mock, server))
        };
        let providers = [provider()?, provider()?];
        let [main, spare] = providers.each_ref().map(|(_, server)| server.url());
        let config = format!(
            r#"
            listen = "127.0.0.1:0"
            admin_listen = "127.0.0.1:{admin_port}"
            providers.main = {{ wire = "openai", base_url = "{main}/v1" }}
            providers.spare = {{ wire = "openai", base_url = "{spare}/v1" }}
            routes."main/large" = {{ price = {{ input = 2.0, output = 8.0 }}, breaker = {{ cooldown = "5s" }} }}
            routes."spare/medium" = {{ price = {{ input = 3.0, output = 15.0 }}, breaker = {{ cooldown = "5s" }} }}

            [policies.support]
            chain = ["main/large", "spare/medium"]
            deadline = "8s"
            retry = {{ base = "100ms" }}
            cache = {{ ttl = "20s" }}
            degrade = {{ text = "An agent will reply shortly." }}
            "#
        );
        let gateway = Gateway::start(Config::parse(&config)?, |_| None).await?;
        let admin = gateway
            .admin_address()
            .ok_or("the demo's gateway has no admin port")?;
        Ok(Self {
            providers,
            gateway,
            admin,
            client: Client::default(),
        })
    }

    fn set(&self, scene: &'static Scene) {
        for ((mock, _), behave) in self.providers.iter().zip([scene.main, scene.spare]) {
            mock.follow(move |request| scenes::reply(behave, request));
        }
    }

    async fn compare(&self) {
        println!(
            "{REQUESTS} requests in each outage, over HTTP, to two built-in providers: main and spare."
        );
        println!(
            "The bare client makes one call to main. The stack is llm-gateway with the chain main, spare.\n"
        );
        println!("  {:COLUMN$}THE STACK", "BARE CLIENT");
        for (number, scene) in SCENES.iter().enumerate() {
            let (bare, stack) = self.play(number, scene).await;
            println!("\n{}", scene.title);
            let (bare, stack) = (summary(&bare), summary(&stack));
            for line in 0..bare.len().max(stack.len()) {
                let [bare, stack] =
                    [&bare, &stack].map(|lines| lines.get(line).map_or("", String::as_str));
                println!("  {}", format!("{bare:COLUMN$}{stack}").trim_end());
            }
        }
        println!("\nTo see it on the status page: cargo xtask demo --watch");
    }

    /// What the bare client and the stack each got.
    async fn play(&self, number: usize, scene: &'static Scene) -> (Vec<Got>, Vec<Got>) {
        self.set(scene);
        for route in ["main/large", "spare/medium"] {
            self.client
                .post(self.admin, "/circuits/reset", json!({ "route": route }))
                .await;
        }
        let ask = |address| {
            join_all((0..REQUESTS).map(move |at| async move {
                sleep(Duration::from_millis(25) * at as u32).await;
                self.client
                    .ask(
                        address,
                        Question {
                            number: number * REQUESTS + at,
                            form: scene.form,
                        },
                    )
                    .await
            }))
        };
        tokio::join!(
            ask(self.providers[0].1.address()),
            ask(self.gateway.address())
        )
    }

    async fn watch(&self) {
        println!(
            "The status page is at http://{}/. Ctrl-C ends the demo.\n",
            self.admin
        );
        let outages = SCENES.iter().filter(|scene| scene.title != CALM.title);
        for scene in outages.flat_map(|outage| [&CALM, outage]).cycle() {
            println!("{}", scene.title);
            self.set(scene);
            let end = Instant::now() + SCENE_LASTS;
            while Instant::now() < end {
                // A third of the questions are popular ones, which the cache answers.
                let number = if fastrand::u8(..3) == 0 {
                    fastrand::usize(..10)
                } else {
                    fastrand::usize(..)
                };
                let (client, address) = (self.client.clone(), self.gateway.address());
                tokio::spawn(async move {
                    client
                        .ask(
                            address,
                            Question {
                                number,
                                form: scene.form,
                            },
                        )
                        .await
                });
                sleep(Duration::from_millis(fastrand::u64(10..90))).await;
            }
        }
    }
}

/// A line for each different thing that was got, with how often.
fn summary(all: &[Got]) -> Vec<String> {
    let mut all = all.to_vec();
    all.sort();
    all.chunk_by(Got::eq)
        .map(|same| format!("{:>2} {}", same.len(), same[0]))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn every_outage_hurts_the_bare_client_and_none_gets_a_wrong_answer_past_the_stack() {
        let stage = Stage::start(0).await.unwrap();
        for (number, scene) in SCENES.iter().enumerate() {
            let (bare, stack) = stage.play(number, scene).await;
            let is_right = |got: &Got| matches!(got, Got::Right(_));
            assert_eq!(
                bare.iter().all(is_right),
                scene.title == CALM.title,
                "{}",
                scene.title
            );
            assert!(
                !stack.iter().any(|got| matches!(got, Got::Wrong(_))),
                "{}: {stack:?}",
                scene.title
            );
            assert!(
                stack.iter().any(|got| !matches!(got, Got::Error(_))),
                "{}: {stack:?}",
                scene.title
            );
        }
    }
}
