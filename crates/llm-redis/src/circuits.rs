//! Circuits stay in each instance's memory. Only their changes pass through Redis.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use llm_breaker::{CircuitId, Circuits, Event, Source, State};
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
    #[serde(with = "EventFormat")]
    event: Event,
    /// Whose calls a circuit opened for, if not for everyone's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    source: Option<[u64; 2]>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Event", rename_all = "snake_case")]
enum EventFormat {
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

/// Applies other instances' changes from now on, and returns the task that publishes this one's.
pub(crate) fn share(link: Arc<Link>, circuits: Circuits) -> impl Future<Output = ()> {
    let mut changes = circuits.watch();
    let sender = unique();
    let gap = Arc::new(Notify::new());
    let listener = circuits.clone();
    let after_gap = gap.clone();
    link.listen(Topic::Circuits, move |message| {
        match message.map(serde_json::from_slice::<Message>) {
            Some(Ok(message)) if message.sender != sender => {
                message.apply_to(&listener, message.event);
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
        // What an operator did is published once Redis is back. Other changes would be stale by then.
        let mut unpublished = HashMap::new();
        let mut is_behind = this.catch_up(&mut unpublished).await.is_err();
        loop {
            tokio::select! {
                Some(change) = changes.next() => {
                    let Some(event) = change.event else { continue };
                    let is_published = this.publish(&change.circuit, event, change.source).await.is_ok();
                    if matches!(event, Event::ForcedOpen | Event::Reset) && change.circuit.partition.is_none() {
                        unpublished.remove(&change.circuit);
                        if !is_published {
                            unpublished.insert(change.circuit, event);
                        }
                    }
                    is_behind |= !unpublished.is_empty();
                }
                () = gap.notified() => is_behind = true,
                () = sleep(RETRY), if is_behind => {}
            }
            is_behind = is_behind && this.catch_up(&mut unpublished).await.is_err();
        }
    }
}

impl Message {
    fn apply_to(&self, circuits: &Circuits, event: Event) {
        let circuit = CircuitId {
            route: self.route.as_str().into(),
            partition: self.partition,
        };
        match self.source {
            Some(source) => circuits.open_for(&circuit, Source(source)),
            None => circuits.apply(&circuit, event),
        }
    }
}

impl Sharing {
    async fn publish(
        &self,
        circuit: &CircuitId,
        event: Event,
        source: Option<Source>,
    ) -> Result<(), Unavailable> {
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
            source: source.map(|Source(source)| source),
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

    /// Publishes what is `unpublished`, and then takes over what the others have said.
    async fn catch_up(
        &self,
        unpublished: &mut HashMap<CircuitId, Event>,
    ) -> Result<(), Unavailable> {
        for (circuit, event) in unpublished.clone() {
            self.publish(&circuit, event, None).await?;
            unpublished.remove(&circuit);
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
            message.apply_to(&self.circuits, event);
        }
        Ok(())
    }
}
