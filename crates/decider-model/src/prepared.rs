//! From a request to token ids, which needs no device and so may happen on any thread.

use std::sync::Arc;

use decider_core::fit::Fit;
use decider_core::policy::Rules;
use decider_core::{Prompt, Prompter, Question, Request, RequestError, Window};

use crate::ModelConfig;

/// A request that is tokenized and fits the window of the engine that prepared it.
#[derive(Debug, Clone, PartialEq)]
pub struct Prepared {
    pub(crate) request: Request,
    pub(crate) prompt: Prompt,
    pub(crate) adjustments: Adjustments,
}

/// The fit and the policy that are applied between a model's logits and its response. Each request
/// carries its own, so callers with different ones can share a model and its passes.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Adjustments {
    /// The fit that corrects the answers.
    /// [`Manifest::check_fit`](crate::folder::Manifest::check_fit) says whether it was made for
    /// this model.
    pub fit: Option<Arc<Fit>>,
    /// The policy that turns answers into decisions.
    pub policy: Option<Arc<Rules>>,
}

impl Prepared {
    /// The request's `usage.input_tokens`.
    pub fn tokens(&self) -> usize {
        self.prompt.usage().input_tokens
    }

    /// Whether the request needs the vision tower.
    pub fn has_images(&self) -> bool {
        !self.request.images.is_empty()
    }

    /// The request's token ids, and what was cut to fit the window.
    pub fn prompt(&self) -> &Prompt {
        &self.prompt
    }
}

/// An engine's tokenizer and window. Clones share the tokenizer.
#[derive(Clone)]
pub struct Preparer {
    pub(crate) prompter: Arc<Prompter>,
    pub(crate) window: Window,
    pub(crate) adjustments: Adjustments,
    /// The error message for a request with an image, if the model has no tower.
    why_text_only: Option<&'static str>,
}

impl Preparer {
    pub(crate) fn new(prompter: Prompter, window: Window, config: &ModelConfig) -> Self {
        let why_text_only = config.vision.is_none().then(|| config.torso().why_text_only());
        Self {
            prompter: Arc::new(prompter),
            window,
            adjustments: Adjustments::default(),
            why_text_only,
        }
    }

    /// The fit and policy of the requests that it prepares. At first these are the model folder's
    /// fit, if any, and no policy.
    pub fn adjustments(&self) -> &Adjustments {
        &self.adjustments
    }

    /// The same preparer, for requests that are answered with `adjustments`.
    #[must_use]
    pub fn with(self, adjustments: Adjustments) -> Self {
        Self { adjustments, ..self }
    }

    /// Validates `request`, fits it to the window, and then decodes its images.
    pub fn prepare(&self, mut request: Request) -> Result<Prepared, RequestError> {
        let adjustments = self.adjustments.clone();
        let Some(fit) = &adjustments.fit else {
            return Ok(Prepared { prompt: self.prompt(&request)?, request, adjustments });
        };
        // A decoder's hidden states depend on the order of the options, so the model is shown a
        // fitted question in the order that the fit has learned.
        let as_fitted = |(name, asked): (&String, &Question)| {
            (name.clone(), fit.find(name, asked).map_or(asked, |(fitted, _)| fitted).clone())
        };
        let shown = request.questions.iter().map(as_fitted).collect();
        let asked = std::mem::replace(&mut request.questions, shown);
        let prompt = self.prompt(&request)?;
        request.questions = asked;
        Ok(Prepared { prompt, request, adjustments })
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
