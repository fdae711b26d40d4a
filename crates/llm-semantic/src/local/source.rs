use std::{fmt, fs, path::PathBuf};

use candle_core::{DType, Device};
use candle_nn::VarBuilder;
use hf_hub::{HFClientSync, split_id};
use serde::de::DeserializeOwned;
use tokenizers::Tokenizer;

use crate::model::ModelError;

/// Where a model's `config.json`, `tokenizer.json` and `model.safetensors` come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A model on the Hugging Face Hub, as `owner/name`. `HF_HOME`, `HF_ENDPOINT` and `HF_TOKEN` are honoured.
    Hub(String),
    /// A folder that holds the three files.
    Folder(PathBuf),
}

/// A model could not be fetched, read or understood.
#[derive(Debug, thiserror::Error)]
#[error("cannot load the model {model}: {cause}")]
pub struct LoadError {
    model: Source,
    cause: ModelError,
}

impl Source {
    /// Runs `load`, naming this model in its error.
    pub(super) fn load<T>(
        &self,
        load: impl FnOnce(&Self) -> Result<T, ModelError>,
    ) -> Result<T, LoadError> {
        load(self).map_err(|cause| LoadError {
            model: self.clone(),
            cause,
        })
    }

    pub(super) fn config<T: DeserializeOwned>(&self) -> Result<T, ModelError> {
        Ok(serde_json::from_slice(&self.read("config.json")?)
            .map_err(|error| format!("config.json: {error}"))?)
    }

    pub(super) fn weights(&self) -> Result<VarBuilder<'static>, ModelError> {
        Ok(VarBuilder::from_buffered_safetensors(
            self.read("model.safetensors")?,
            DType::F32,
            &Device::Cpu,
        )?)
    }

    pub(super) fn tokenizer(&self) -> Result<Tokenizer, ModelError> {
        let mut tokenizer = Tokenizer::from_bytes(self.read("tokenizer.json")?)?;
        // Cutting a question short could cut off the very word that sets it apart.
        tokenizer.with_truncation(None)?.with_padding(None);
        // A "[SEP]" that a user types is text.
        tokenizer.set_encode_special_tokens(true);
        Ok(tokenizer)
    }

    fn read(&self, file: &str) -> Result<Vec<u8>, ModelError> {
        let path = match self {
            Self::Hub(id) => {
                let (owner, name) = split_id(id);
                HFClientSync::new()?
                    .model(owner, name)
                    .download_file()
                    .filename(file)
                    .send()?
            }
            Self::Folder(folder) => folder.join(file),
        };
        Ok(fs::read(path).map_err(|error| format!("{file}: {error}"))?)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hub(name) => name.fmt(f),
            Self::Folder(folder) => write!(f, "in {}", folder.display()),
        }
    }
}
