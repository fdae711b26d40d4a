//! Times the default local models, and a lookup among 100,000 entries of one scope.
//!
//! Embedding that many questions would take half an hour, so the entries get made-up vectors: those of the
//! sample questions, plus noise.

use std::time::Duration;

use llm_http::HttpService;
use llm_mock::{Mock, Reply, chat};
use llm_semantic::{
    Embedder, Language, ModelError, ModelFuture, SemanticLayer, Verifier,
    local::{LocalEmbedder, LocalVerifier},
};
use tokio::time::Instant;
use tower::Layer;

const ENTRIES: usize = 100_000;
const SAMPLES: [&str; 2] = [
    include_str!("../data/faq_en.tsv"),
    include_str!("../data/faq_ko.tsv"),
];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), ModelError> {
    let (embedder, verifier) = (LocalEmbedder::new()?, LocalVerifier::new()?);
    let (mut topics, mut embedding, mut verifying) = (Vec::new(), Vec::new(), Vec::new());
    for line in SAMPLES.iter().flat_map(|file| file.lines().skip(1)) {
        let [a, b, _] = line.split('\t').collect::<Vec<_>>()[..] else {
            continue;
        };
        topics.push(timed(&mut embedding, embedder.embed(a)).await?);
        timed(&mut verifying, verifier.same_question(a, b)).await?;
    }

    let cache = SemanticLayer::new(Duration::MAX, Scattered(topics), Refuses).audit(0.0);
    let service = cache.layer(Mock::new([Reply::text("An answer.")]));
    let ask = |number| {
        service
            .clone()
            .dispatch(chat(&format!("Where is order {number}")))
    };
    for number in 0..ENTRIES {
        ask(number).await?;
    }
    let (entries, mut looking_up) = (cache.stats().entries, Vec::new());
    for number in (0..ENTRIES).step_by(100) {
        timed(&mut looking_up, ask(number)).await?;
    }

    println!(
        "{entries} entries; {} of {} lookups found theirs",
        cache.stats().hits,
        looking_up.len()
    );
    for (name, mut times) in [
        ("embedding", embedding),
        ("verifying", verifying),
        ("the rest", looking_up),
    ] {
        times.sort();
        println!(
            "{name:<10} median {:.2?}, p99 {:.2?}",
            times[times.len() / 2],
            times[times.len() * 99 / 100]
        );
    }
    Ok(())
}

async fn timed<T>(times: &mut Vec<Duration>, work: impl Future<Output = T>) -> T {
    let start = Instant::now();
    let output = work.await;
    times.push(start.elapsed());
    output
}

/// Gives the question that ends in a number its own place near one of the topics.
struct Scattered(Vec<Vec<f32>>);

impl Embedder for Scattered {
    fn embed<'a>(&'a self, question: &'a str) -> ModelFuture<'a, Vec<f32>> {
        Box::pin(async move {
            let mut random =
                fastrand::Rng::with_seed(question.rsplit(' ').next().unwrap_or_default().parse()?);
            let topic = &self.0[random.usize(..self.0.len())];
            Ok(topic
                .iter()
                .map(|x| x + 0.4 * (random.f32() - 0.5))
                .collect())
        })
    }
}

struct Refuses;

impl Verifier for Refuses {
    fn covers(&self, _: Language) -> bool {
        true
    }

    fn same_question<'a>(&'a self, _: &'a str, _: &'a str) -> ModelFuture<'a, bool> {
        Box::pin(async { Ok(false) })
    }

    fn same_answer<'a>(
        &'a self,
        _: &'a str,
        stored: &'a str,
        fresh: &'a str,
    ) -> ModelFuture<'a, bool> {
        self.same_question(stored, fresh)
    }
}
