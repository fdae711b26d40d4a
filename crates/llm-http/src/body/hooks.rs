use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_core::future::BoxFuture;
use llm_core::{Ending, Failure};
use llm_wire::Answer;
use sync_wrapper::SyncWrapper;

/// What a hook given to [`Body::on_end`](super::Body::on_end) is told.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct BodyEnd<'a> {
    /// How the body ended.
    pub ending: Ending<'a>,
    /// As much of the answer as arrived, with its usage; `None` on an unknown wire.
    pub answer: Option<&'a Answer>,
    /// A completed stream's bytes as the caller gets them, if `Body::keep_transcript` asked for them.
    #[doc(hidden)]
    pub transcript: Option<&'a [u8]>,
}

impl<'a> BodyEnd<'a> {
    pub(super) fn new(ending: Ending<'a>, answer: Option<&'a Answer>) -> Self {
        Self {
            ending,
            answer,
            transcript: None,
        }
    }

    pub(super) fn completed(answer: Option<&'a Answer>) -> Self {
        Self::new(Ending::Completed, answer)
    }
}

impl std::fmt::Debug for BodyEnd<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("BodyEnd")
            .field("ending", &self.ending)
            .finish_non_exhaustive()
    }
}

type Verdict = BoxFuture<'static, Result<(), Failure>>;

/// Gets each frame of a stream, which is a run of whole events, and may give another in its place.
pub(super) type Editor = Box<dyn FnMut(&[u8]) -> Option<String> + Send>;

pub(super) enum Hook {
    Observe(Box<dyn FnOnce(&BodyEnd<'_>) + Send>),
    Check(Box<dyn FnOnce(Arc<Answer>) -> Verdict + Send>),
    Checking(Verdict),
}

/// What layers have hung on a body's end, innermost first.
#[derive(Default)]
pub(super) struct Hooks {
    queue: VecDeque<SyncWrapper<Hook>>,
    has_check: bool,
    editors: Vec<SyncWrapper<Editor>>,
}

impl Hooks {
    pub(super) fn push(&mut self, hook: Hook) {
        self.has_check |= matches!(hook, Hook::Check(_));
        self.queue.push_back(SyncWrapper::new(hook));
    }

    pub(super) fn push_editor(&mut self, editor: Editor) {
        self.editors.push(SyncWrapper::new(editor));
    }

    pub(super) fn edit(&mut self, mut frame: Vec<u8>) -> Vec<u8> {
        for editor in &mut self.editors {
            if let Some(edited) = editor.get_mut()(&frame) {
                frame = edited.into();
            }
        }
        frame
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(super) fn has_check(&self) -> bool {
        self.has_check
    }

    /// Tells the observers and drops the checks.
    pub(super) fn notify(&mut self, end: &BodyEnd<'_>) {
        for hook in self.queue.drain(..) {
            if let Hook::Observe(observe) = hook.into_inner() {
                observe(end);
            }
        }
    }

    /// Runs every hook in turn. A check that objects changes `result` for the hooks after it.
    pub(super) fn poll_run(
        &mut self,
        cx: &mut Context<'_>,
        result: &mut Result<(), Failure>,
        answer: &Arc<Answer>,
        transcript: Option<&[u8]>,
    ) -> Poll<()> {
        while let Some(hook) = self.queue.front_mut() {
            if let Hook::Checking(verdict) = hook.get_mut()
                && let Err(objection) = ready!(verdict.as_mut().poll(cx))
            {
                *result = Err(objection.with_partial_text(answer.text()));
            }
            match self.queue.pop_front().map(SyncWrapper::into_inner) {
                Some(Hook::Observe(observe)) => observe(&match &*result {
                    Ok(()) => BodyEnd {
                        transcript,
                        ..BodyEnd::completed(Some(answer))
                    },
                    Err(failure) => BodyEnd::new(Ending::Failed(failure), Some(answer)),
                }),
                Some(Hook::Check(check))
                    if result.as_ref().err().is_none_or(Failure::is_answer) =>
                {
                    self.queue
                        .push_front(SyncWrapper::new(Hook::Checking(check(answer.clone()))));
                }
                _ => {}
            }
        }
        Poll::Ready(())
    }
}
