//! Times a lookup among 100,000 entries of one scope, without its models.
//!
//! Embedding that many questions would take half an hour, so the entries get made-up vectors: those of the
//! sample questions, plus noise.

use std::time::Duration;

use llm_mock::{Mock, Reply, chat};
use llm_semantic::{
    Embedder, Language, ModelError, ModelFuture, SemanticLayer, Verdict, Verifier,
    local::LocalEmbedder,
};
use tokio::time::Instant;
use tower::{Layer, ServiceExt};

const ENTRIES: usize = 100_000;
const SAMPLES: [&str; 2] = [
    include_str!("../data/faq_en.tsv"),
    include_str!("../data/heldout_en.tsv"),
];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), ModelError> {
    let embedder = LocalEmbedder::new()?;
    let mut topics = Vec::new();
    for line in SAMPLES.iter().flat_map(|file| file.lines().skip(1)) {
        let question = line.split('\t').next().unwrap_or(line);
        topics.push(embedder.embed(question, Language::English).await?);
    }

    let cache = SemanticLayer::new(Duration::MAX, Scattered(topics), Agrees).audit(0.0);
    let service = cache.layer(Mock::new([Reply::text("An answer.")]));
    for number in 0..ENTRIES {
        let request = chat(&format!("Where is my order {number}"));
        service.clone().oneshot(request).await?;
    }
    let entries = cache.stats().entries;
    let mut times = Vec::new();
    for number in (0..ENTRIES).step_by(100) {
        let request = chat(&format!("Where's my order {number}"));
        let start = Instant::now();
        service.clone().oneshot(request).await?;
        times.push(start.elapsed());
    }

    times.sort();
    let hits = cache.stats().hits;
    let lookups = times.len();
    println!("{entries} entries; {hits} of {lookups} lookups found theirs");
    println!(
        "median {:.2?}, p99 {:.2?}",
        times[lookups / 2],
        times[lookups * 99 / 100]
    );
    Ok(())
}

/// Gives the question that ends in a number its own place near one of the topics.
struct Scattered(Vec<Vec<f32>>);

impl Embedder for Scattered {
    fn embed<'a>(&'a self, question: &'a str, _: Language) -> ModelFuture<'a, Vec<f32>> {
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

struct Agrees;

impl Verifier for Agrees {
    fn covers(&self, _: Language) -> bool {
        true
    }

    fn same_question<'a>(&'a self, _: &'a str, _: &'a str) -> ModelFuture<'a, Verdict> {
        Box::pin(async { Ok(Verdict::Same) })
    }

    fn same_answer<'a>(&'a self, _: &'a str, _: &'a str, _: &'a str) -> ModelFuture<'a, bool> {
        Box::pin(async { Ok(true) })
    }
}
