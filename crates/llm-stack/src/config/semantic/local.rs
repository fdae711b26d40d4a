//! Local models, loaded once for all policies and reloads, and freed with their last user.

use std::{
    path::Path,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use llm_semantic::{
    Embedder, Language, Verifier,
    local::{LoadError, LocalEmbedder, LocalVerifier, Source},
};

type Loaded<M> = Mutex<Vec<(Option<Source>, Weak<M>)>>;

pub(super) fn embedder(model: &str, config_file: &Path) -> Result<Arc<dyn Embedder>, String> {
    static LOADED: Loaded<LocalEmbedder> = Mutex::new(Vec::new());
    let load =
        |source: Option<&Source>| source.map_or_else(LocalEmbedder::new, LocalEmbedder::load);
    Ok(load_once(&LOADED, source(model, config_file), load)?)
}

pub(super) fn verifier(model: &str, config_file: &Path) -> Result<Arc<dyn Verifier>, String> {
    static LOADED: Loaded<LocalVerifier> = Mutex::new(Vec::new());
    let load = |source: Option<&Source>| match source {
        Some(source) => LocalVerifier::load(source, Language::KNOWN),
        None => LocalVerifier::new(),
    };
    Ok(load_once(&LOADED, source(model, config_file), load)?)
}

/// `None` for `local`, the default models.
fn source(model: &str, config_file: &Path) -> Option<Source> {
    if let Some(folder) = model.strip_prefix("folder:") {
        return Some(Source::Folder(config_file.with_file_name(folder)));
    }
    let name = model.strip_prefix("hub:")?;
    Some(Source::Hub(name.to_owned()))
}

fn load_once<M>(
    loaded: &Loaded<M>,
    source: Option<Source>,
    load: impl FnOnce(Option<&Source>) -> Result<M, LoadError>,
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
    let model = Arc::new(load(source.as_ref()).map_err(|error| error.to_string())?);
    loaded.push((source, Arc::downgrade(&model)));
    Ok(model)
}
