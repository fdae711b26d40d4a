//! Circuits stay in each instance's memory. Only their changes pass through Redis.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use llm_breaker::{CircuitId, Circuits, Event, State};
use llm_limit::store::Unavailable;
use redis::Script;
use serde::{Deserialize, Serialize};
use tokio::{sync::Notify, time::sleep};

use crate::link::{Link, Topic, millis, unique};

/// How long an instance that joins takes over an open circuit: the default cooldown.
const OPEN: Duration = Duration::from_secs(60);
/// How long a reset is kept for instances that missed it.
const RESET: Duration = Duration::from_secs(24 * 60 * 60);
const RETRY: Duration = Duration::from_millis(250);

static NOTES: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lua/circuits.lua")));

#[derive(Serialize, Deserialize)]
struct Message {
    sender: u64,
    route: String,
    partition: Option<[u8; 16]>,
    #[serde(with = "Written")]
    event: Event,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Event", rename_all = "snake_case")]
enum Written {
    Opened,
    Paused(Duration),
    Closed,
    ForcedOpen,
    Reset,
}

struct Sharing {
    link: Arc<Link>,
    circuits: Circuits,
    sender: u64,
}

/// Listens from now on, and returns the work of telling.
pub(crate) fn share(link: Arc<Link>, circuits: Circuits) -> impl Future<Output = ()> {
    let (mut changes, sender, gap) = (circuits.watch(), unique(), Arc::new(Notify::new()));
    let (listener, after_gap) = (circuits.clone(), gap.clone());
    link.listen(Topic::Circuits, move |message| {
        match message.map(serde_json::from_slice::<Message>) {
            Some(Ok(message)) if message.sender != sender => {
                listener.apply(&message.circuit(), message.event)
            }
            Some(_) => {}
            None => after_gap.notify_one(),
        }
    });
    let this = Sharing {
        link,
        circuits,
        sender,
    };
    async move {
        // An operator's word waits for Redis. Other news would be stale by then.
        let mut untold = HashMap::new();
        let mut is_behind = this.catch_up(&mut untold).await.is_err();
        loop {
            tokio::select! {
                Some(change) = changes.next() => {
                    let Some(event) = change.event else { continue };
                    let is_told = this.tell(&change.circuit, event).await.is_ok();
                    if matches!(event, Event::ForcedOpen | Event::Reset) && change.circuit.partition.is_none() {
                        untold.remove(&change.circuit);
                        untold.extend((!is_told).then_some((change.circuit, event)));
                    }
                    is_behind |= !untold.is_empty();
                }
                () = gap.notified() => is_behind = true,
                () = sleep(RETRY), if is_behind => {}
            }
            is_behind = is_behind && this.catch_up(&mut untold).await.is_err();
        }
    }
}

impl Message {
    fn circuit(&self) -> CircuitId {
        CircuitId {
            route: self.route.as_str().into(),
            partition: self.partition,
        }
    }
}

impl Sharing {
    async fn tell(&self, circuit: &CircuitId, event: Event) -> Result<(), Unavailable> {
        let CircuitId { route, partition } = circuit;
        let field = |slot: &str| {
            format!(
                "{slot}:{:x}:{route}",
                partition.map_or(0, u128::from_be_bytes)
            )
        };
        let (slot, lasts, cleared): (_, _, &[_]) = match event {
            Event::Opened | Event::Closed => ("open", OPEN, &[]),
            Event::Paused(pause) => ("pause", pause, &[]),
            Event::ForcedOpen => ("steer", Duration::MAX, &[]),
            Event::Reset if partition.is_some() => ("open", OPEN, &["pause"]),
            Event::Reset => ("steer", RESET, &["open", "pause"]),
        };
        let message = Message {
            sender: self.sender,
            route: route.to_string(),
            partition: *partition,
            event,
        };
        let mut script = NOTES.key(self.link.key("notes", "circuits"));
        script
            .arg(self.link.channel(Topic::Circuits))
            .arg(llm_wire::json::to_bytes(&message));
        script
            .arg(field(slot))
            .arg(millis(lasts))
            .arg(cleared.iter().copied().map(field).collect::<Vec<_>>());
        self.link.run(&script).await
    }

    /// Tells what is `untold`, and then takes over what the others have said.
    async fn catch_up(&self, untold: &mut HashMap<CircuitId, Event>) -> Result<(), Unavailable> {
        for (circuit, event) in untold.clone() {
            self.tell(&circuit, event).await?;
            untold.remove(&circuit);
        }
        let notes: Vec<(u64, Vec<u8>)> = self
            .link
            .run(&NOTES.key(self.link.key("notes", "circuits")))
            .await?;
        for (left, message) in notes {
            let Ok(message) = serde_json::from_slice::<Message>(&message) else {
                continue;
            };
            let event = match message.event {
                _ if message.sender == self.sender => continue,
                Event::Paused(_) => Event::Paused(Duration::from_millis(left)),
                // An old reset or recovery says nothing of what has failed here since.
                Event::Reset if self.circuits.status(&message.route).state != State::ForcedOpen => {
                    continue;
                }
                Event::Closed => continue,
                event => event,
            };
            self.circuits.apply(&message.circuit(), event);
        }
        Ok(())
    }
}
