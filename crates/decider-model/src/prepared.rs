//! From a request to token ids, which needs no device and so may happen on any thread.

use std::sync::Arc;

use decider_core::{Prompt, Prompter, Request, RequestError, Window};

use crate::ModelConfig;

/// A request that is tokenized and fits the window of the engine that prepared it.
#[derive(Debug, Clone, PartialEq)]
pub struct Prepared {
    pub(crate) request: Request,
    pub(crate) prompt: Prompt,
}

impl Prepared {
    /// Its `usage.input_tokens`.
    pub fn tokens(&self) -> usize {
        self.prompt.usage().input_tokens
    }

    /// Whether it needs the vision tower.
    pub fn has_images(&self) -> bool {
        !self.request.images.is_empty()
    }

    /// Its token ids, and what was cut.
    pub fn prompt(&self) -> &Prompt {
        &self.prompt
    }
}

/// An engine's tokenizer and window. Clones share the tokenizer.
#[derive(Clone)]
pub struct Preparer {
    pub(crate) prompter: Arc<Prompter>,
    pub(crate) window: Window,
    /// What a request with an image is told, if the model has no tower.
    why_text_only: Option<&'static str>,
}

impl Preparer {
    pub(crate) fn new(prompter: Prompter, window: Window, config: &ModelConfig) -> Self {
        let why_text_only = config.vision.is_none().then(|| config.torso().why_text_only());
        Self { prompter: Arc::new(prompter), window, why_text_only }
    }

    /// Validates `request`, fits it to the window, and then decodes its images.
    pub fn prepare(&self, request: Request) -> Result<Prepared, RequestError> {
        Ok(Prepared { prompt: self.prompt(&request)?, request })
    }

    pub(crate) fn prompt(&self, request: &Request) -> Result<Prompt, RequestError> {
        if !request.images.is_empty() {
            self.check_takes_images()?;
        }
        self.prompter.prompt(request, &self.window)
    }

    pub(crate) fn check_takes_images(&self) -> Result<(), RequestError> {
        let Some(reason) = self.why_text_only else { return Ok(()) };
        Err(RequestError::Invalid { path: vec!["images".to_owned()], reason: reason.to_owned() })
    }
}
