//! Measures the semantic cache, with the default local models, on a file of question pairs.

mod pairs;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use clap::Parser;
use llm_core::Served;
use llm_http::ResponseExt;
use llm_mock::{Mock, Reply, chat};
use llm_semantic::{
    Embedder, ModelError, SemanticLayer,
    local::{LocalEmbedder, LocalVerifier},
};
use tower::{Layer, ServiceExt};

use crate::pairs::Pair;

/// The thresholds of the plain similarity caches that the result is set beside.
const COSINES: [f32; 2] = [0.8, 0.95];

/// For each pair, asks `a` and then `b` through an empty cache, and counts the hits.
#[derive(Parser)]
#[command(name = "semantic-eval")]
struct Arguments {
    /// A tab-separated file with the columns `a`, `b` and `same` (1 if one answer serves both, else 0).
    pairs: PathBuf,
}

#[derive(Clone, Copy, Default)]
struct Score {
    same: usize,
    hits: usize,
    different: usize,
    false_hits: usize,
}

impl Score {
    fn count(&mut self, pair: &Pair, hit: bool) {
        let (pairs, hits) = if pair.same {
            (&mut self.same, &mut self.hits)
        } else {
            (&mut self.different, &mut self.false_hits)
        };
        *pairs += 1;
        *hits += usize::from(hit);
    }

    fn print(&self, method: &str) {
        let percent = |part: usize, of: usize| match of {
            0 => "-".to_owned(),
            _ => format!("{:.1}%", 100.0 * part as f64 / of as f64),
        };
        let (recall, false_hits) = (
            percent(self.hits, self.same),
            percent(self.false_hits, self.different),
        );
        println!("{method:<16}{recall:>8}{false_hits:>12}");
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match evaluate(&Arguments::parse().pairs).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn evaluate(path: &Path) -> Result<(), ModelError> {
    let pairs = std::fs::read(path)
        .map_err(|error| error.to_string())
        .and_then(|file| pairs::parse(&file));
    let pairs = pairs.map_err(|cause| format!("{}: {cause}", path.display()))?;
    let (embedder, verifier) = (LocalEmbedder::new()?, LocalVerifier::new()?);

    let (mut cache, mut baselines) = (Score::default(), [Score::default(); COSINES.len()]);
    for pair in &pairs {
        let hit = hits(pair, &embedder, &verifier).await?;
        if hit && !pair.same {
            println!("false hit: {:?} and {:?}", pair.a, pair.b);
        }
        cache.count(pair, hit);
        let cosine = cosine(
            &embedder.embed(&pair.a).await?,
            &embedder.embed(&pair.b).await?,
        );
        baselines
            .iter_mut()
            .zip(COSINES)
            .for_each(|(score, least)| score.count(pair, cosine >= least));
    }

    println!("{:<16}{:>8}{:>12}", "", "recall", "false hits");
    baselines
        .iter()
        .zip(COSINES)
        .for_each(|(score, least)| score.print(&format!("cosine {least}")));
    cache.print("semantic cache");
    let Score {
        same,
        hits,
        different,
        false_hits,
    } = cache;
    println!(
        r#"{{"same": {same}, "hits": {hits}, "different": {different}, "false_hits": {false_hits}}}"#
    );
    Ok(())
}

/// Whether `b` gets the answer to `a`. Every setting is the default but the timeout, so that a busy machine
/// cannot change the result.
async fn hits(
    pair: &Pair,
    embedder: &LocalEmbedder,
    verifier: &LocalVerifier,
) -> Result<bool, ModelError> {
    let cache = SemanticLayer::new(Duration::MAX, embedder.clone(), verifier.clone())
        .timeout(Duration::MAX);
    let service = cache.layer(Mock::new([Reply::text("An answer.")]));
    service
        .clone()
        .oneshot(chat(&pair.a))
        .await?
        .error_for_failure()?;
    let second = service.oneshot(chat(&pair.b)).await?.error_for_failure()?;
    if cache.stats().unavailable > 0 {
        return Err(format!("a model failed on {:?} and {:?}", pair.a, pair.b).into());
    }
    Ok(second.report().and_then(|report| report.served()) == Some(Served::Semantic))
}

fn cosine(a: &[f32], b: &[f32]) -> f32 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}
