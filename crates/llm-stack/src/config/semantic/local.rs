//! Local models, loaded once for all policies and reloads, and freed with their last user.

use std::{
    path::Path,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use llm_semantic::{
    Embedder, Language, Verifier,
    local::{LoadError, LocalEmbedder, LocalVerifier, Source},
};

type Loaded<M> = Mutex<Vec<(Source, Weak<M>)>>;

pub(super) fn embedder(model: &str, beside: &Path) -> Result<Arc<dyn Embedder>, String> {
    static LOADED: Loaded<LocalEmbedder> = Mutex::new(Vec::new());
    Ok(shared(
        &LOADED,
        source(model, beside, LocalEmbedder::DEFAULT_MODEL),
        LocalEmbedder::load,
    )?)
}

pub(super) fn verifier(model: &str, beside: &Path) -> Result<Arc<dyn Verifier>, String> {
    static LOADED: Loaded<LocalVerifier> = Mutex::new(Vec::new());
    let source = source(model, beside, LocalVerifier::DEFAULT_MODEL);
    Ok(shared(&LOADED, source, |source| {
        LocalVerifier::load(source, Language::KNOWN)
    })?)
}

fn source(model: &str, beside: &Path, default: &str) -> Source {
    match model.strip_prefix("folder:") {
        Some(folder) => Source::Folder(beside.with_file_name(folder)),
        None => Source::Hub(model.strip_prefix("hub:").unwrap_or(default).to_owned()),
    }
}

fn shared<M>(
    loaded: &Loaded<M>,
    source: Source,
    load: impl FnOnce(&Source) -> Result<M, LoadError>,
) -> Result<Arc<M>, String> {
    let mut loaded = loaded.lock().unwrap_or_else(PoisonError::into_inner);
    loaded.retain(|(_, model)| model.strong_count() > 0);
    if let Some(model) = loaded
        .iter()
        .filter(|(known, _)| *known == source)
        .find_map(|(_, model)| model.upgrade())
    {
        return Ok(model);
    }
    let model = Arc::new(load(&source).map_err(|error| error.to_string())?);
    loaded.push((source, Arc::downgrade(&model)));
    Ok(model)
}
