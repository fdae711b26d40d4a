//! Compressed requests.

use std::{
    io::{self, Cursor, Read},
    mem,
    sync::Arc,
};

use bytes::Bytes;
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use futures_util::stream;
use http::{HeaderMap, StatusCode, header};
use http_body::Frame;
use http_body_util::StreamBody;
use llm_stack::{Body, Failure, Kind, MemoryBudget};
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    task::spawn_blocking,
};

/// How much is decompressed between two checks of the size limit.
const STEP_BYTES: u64 = 256 << 10;

/// The largest window that RFC 9659 allows in HTTP. A decoder may allocate as much.
const MAX_ZSTD_WINDOW_BYTES: u64 = 8 << 20;

#[derive(Clone, Copy)]
pub(crate) enum ContentCoding {
    Gzip,
    Deflate,
    Zstd,
}

impl ContentCoding {
    /// The coding that `content-encoding` names; `None` for a body that is not compressed.
    pub(crate) fn of(headers: &HeaderMap) -> Result<Option<Self>, Failure> {
        let mut values = headers.get_all(header::CONTENT_ENCODING).iter();
        let Some(name) = values.next() else {
            return Ok(None);
        };
        let name = name.as_bytes().trim_ascii().to_ascii_lowercase();
        match (name.as_slice(), values.next()) {
            (b"" | b"identity", None) => Ok(None),
            (b"gzip" | b"x-gzip", None) => Ok(Some(Self::Gzip)),
            (b"deflate", None) => Ok(Some(Self::Deflate)),
            (b"zstd", None) => Ok(Some(Self::Zstd)),
            _ => {
                let cause = "content-encoding must be one of gzip, deflate and zstd";
                Err(Failure::new(Kind::InvalidRequest, cause)
                    .with_status(StatusCode::UNSUPPORTED_MEDIA_TYPE))
            }
        }
    }

    fn decoder(self, compressed: Bytes) -> Box<dyn Read + Send> {
        let source = Cursor::new(compressed);
        match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(source)),
            Self::Deflate => Box::new(ZlibDecoder::new(source)),
            Self::Zstd => Box::new(ZstdFrames {
                rest: source,
                frame: None,
            }),
        }
    }
}

/// Decompresses one client's requests, one at a time and off the async threads. A few kilobytes can ask for a second
/// of work, and this way that delays nobody but their sender.
#[derive(Clone, Default)]
pub(crate) struct Decompressor(Arc<Mutex<()>>);

struct Job {
    decoder: Box<dyn Read + Send>,
    _turn: OwnedMutexGuard<()>,
}

impl Decompressor {
    /// What `compressed` stands for. It stops as soon as that passes `limit` or does not fit in `budget`.
    pub(crate) async fn decompress(
        &self,
        coding: ContentCoding,
        compressed: Bytes,
        limit: usize,
        budget: &MemoryBudget,
    ) -> Result<Bytes, Failure> {
        let job = Job {
            _turn: self.0.clone().lock_owned().await,
            decoder: coding.decoder(compressed),
        };
        let frames = stream::try_unfold(job, |job| async {
            match spawn_blocking(|| job.step()).await {
                Ok(Ok(step)) => Ok(step),
                _ => Err(Failure::new(
                    Kind::InvalidRequest,
                    "the request body cannot be decompressed as its content-encoding says",
                )),
            }
        });
        let body = Body::new(StreamBody::new(frames));
        body.read_request(limit, budget).await
    }
}

impl Job {
    fn step(mut self) -> io::Result<Option<(Frame<Bytes>, Self)>> {
        let mut output = Vec::new();
        let size = (&mut self.decoder)
            .take(STEP_BYTES)
            .read_to_end(&mut output)?;
        Ok((size > 0).then(|| (Frame::data(output.into()), self)))
    }
}

/// A zstd body can hold several frames, and `ruzstd` reads one.
struct ZstdFrames {
    rest: Cursor<Bytes>,
    frame: Option<StreamingDecoder<Cursor<Bytes>, FrameDecoder>>,
}

impl Read for ZstdFrames {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(frame) = &mut self.frame {
                let size = frame.read(output)?;
                if size > 0 || output.is_empty() {
                    return Ok(size);
                }
                self.rest = mem::take(frame.get_mut());
                self.frame = None;
            }
            if self.rest.position() >= self.rest.get_ref().len() as u64 {
                return Ok(0);
            }
            let source = mem::take(&mut self.rest);
            let frame = StreamingDecoder::new_with_max_window_size(source, MAX_ZSTD_WINDOW_BYTES);
            self.frame = Some(frame.map_err(io::Error::other)?);
        }
    }
}
