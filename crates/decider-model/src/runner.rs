//! From token ids to logits, pass by pass.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use decider_core::plan::{Schedule, StateCache, TokenTree};
use decider_core::{Picture, PromptGroup};
use decider_kernels::{Accelerator, Ops};

use crate::capacity::cache_limits;
use crate::model::{Flight, Pools};
use crate::vision::{Appearance, Vision, appearances};
use crate::{Error, Model, RunnerOptions};

/// Totals since the model was loaded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct Counters {
    /// Tokens that went through the torso.
    pub tokens: u64,
    /// Forward passes.
    pub passes: u64,
    /// Times that the host waited for a GPU.
    pub waits: u64,
    /// GPU dispatches.
    pub dispatches: u64,
    /// Time spent issuing work to a GPU, as against waiting for it.
    pub host_time: Duration,
}

impl Counters {
    /// The work done since `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            tokens: self.tokens - earlier.tokens,
            passes: self.passes - earlier.passes,
            waits: self.waits - earlier.waits,
            dispatches: self.dispatches - earlier.dispatches,
            host_time: self.host_time - earlier.host_time,
        }
    }
}

/// A model on its device, with the memory that its passes share.
pub struct Runner {
    model: Model,
    accelerator: Accelerator,
    ops: Box<dyn Ops + Send + Sync>,
    pools: Pools,
    cache: StateCache,
    pass_tokens: NonZeroUsize,
    counters: Counters,
    pub(crate) vision: Vision,
}

impl Runner {
    /// `model` must have been made on `accelerator`'s device.
    pub fn new(model: Model, accelerator: Accelerator, options: RunnerOptions) -> Self {
        Self {
            cache: StateCache::new(cache_limits(model.config(), options.cache_bytes)),
            model,
            ops: Box::new(accelerator.clone().batched()),
            accelerator,
            pools: Pools::default(),
            pass_tokens: options.pass_tokens,
            counters: Counters::default(),
            vision: Vision::default(),
        }
    }

    /// Changes the options, and forgets the cached states.
    pub fn set_options(&mut self, options: RunnerOptions) {
        self.cache = StateCache::new(cache_limits(self.model.config(), options.cache_bytes));
        self.pass_tokens = options.pass_tokens;
    }

    /// Runs the model on other operations from now on, such as [`Plain`](decider_kernels::Plain).
    pub fn set_ops(&mut self, ops: impl Ops + Send + Sync + 'static) {
        self.ops = Box::new(ops);
        self.pools = Pools::default();
        self.cache.clear();
    }

    /// The model.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The device.
    pub fn accelerator(&self) -> &Accelerator {
        &self.accelerator
    }

    /// The most tokens in one pass.
    pub fn pass_tokens(&self) -> usize {
        self.pass_tokens.get()
    }

    /// The work done so far.
    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// Bytes that the layers' pools take now, for passes and for cached states.
    pub fn pool_bytes(&self) -> usize {
        self.pools.bytes()
    }

    /// Plans the questions of `groups`, which come from a [`Prompter`](decider_core::Prompter).
    pub fn start<'g>(&mut self, groups: impl IntoIterator<Item = &'g PromptGroup>) -> Work<'_> {
        let tree = TokenTree::new(groups, self.model.config().dialect.mask(), &mut self.cache);
        let features = vec![None; tree.reads()];
        let schedule = Schedule::new(tree, self.pass_tokens);
        Work { schedule, flight: None, pictures: Vec::new(), features, runner: self }
    }
}

/// Questions on their way through the model. Dropping it cancels the passes that remain.
pub struct Work<'a> {
    runner: &'a mut Runner,
    schedule: Schedule,
    /// A pass that has steps left.
    flight: Option<Flight>,
    /// Those of the latest pass, each with the embeddings of its tokens.
    pictures: Vec<(Arc<Picture>, Vec<f32>)>,
    /// By read number.
    features: Vec<Option<Vec<f32>>>,
}

impl Work<'_> {
    /// Runs the next pass, or a part of one: a picture, or a layer of a long bidirectional run.
    /// Returns `false` when nothing was left.
    pub async fn step(&mut self) -> Result<bool, Error> {
        let Runner { model, cache, pass_tokens, accelerator, .. } = &mut *self.runner;
        let begin = || Some(Flight::new(self.schedule.next_pass(cache)?, pass_tokens.get(), model));
        let Some(mut flight) = self.flight.take().or_else(begin) else { return Ok(false) };
        let before = accelerator.activity();
        self.advance(&mut flight).await.inspect_err(|_| self.schedule.abandon())?;
        self.flight = Some(flight).filter(|flight| !flight.is_done());
        let (counters, after) = (&mut self.runner.counters, self.runner.accelerator.activity());
        counters.waits += after.waits - before.waits;
        counters.dispatches += after.dispatches - before.dispatches;
        counters.host_time += after.host_time - before.host_time;
        Ok(true)
    }

    async fn advance(&mut self, flight: &mut Flight) -> Result<(), Error> {
        let Runner { model, accelerator, ops, pools, counters, vision, .. } = &mut *self.runner;
        let (pass, mut embedded) = (flight.slice(), None);
        if flight.is_entering() {
            self.pictures.retain(|(own, _)| appearances(pass).any(|shown| shown.picture == own));
            let (mut rows, width) = (model.embed(pass)?, model.config().hidden_size);
            for Appearance { picture, tokens, row } in appearances(pass) {
                let Some((_, all)) = self.pictures.iter().find(|(own, _)| own == picture) else {
                    let encoded = vision.encode(picture, model.config(), accelerator).await?;
                    self.pictures.push((Arc::clone(picture), encoded));
                    return Ok(());
                };
                let own = &all[tokens.start * width..tokens.end * width];
                rows.tokens[row * width..][..own.len()].copy_from_slice(own);
            }
            counters.tokens += pass.tokens.len() as u64;
            counters.passes += 1;
            embedded = Some(rows);
        }
        let reads = pass.reads.clone();
        let features = accelerator.compute(|| flight.step(model, ops.as_ref(), embedded, pools));
        let features = features.await?;
        if !features.is_empty() {
            for (read, row) in reads.iter().zip(features.chunks_exact(features.len() / reads.len()))
            {
                self.features[read.id] = Some(row.to_vec());
            }
        }
        Ok(())
    }

    /// Whether no step is left.
    pub fn is_done(&self) -> bool {
        self.flight.is_none() && self.schedule.is_done()
    }

    /// Runs the remaining passes. Returns each question's logits, in the order of the groups.
    pub async fn finish(mut self) -> Result<Vec<Vec<f32>>, Error> {
        while self.step().await? {}
        let row = |read: usize| self.features[read].as_deref().ok_or(Error::Cancelled);
        let questions = self.schedule.tree().questions().iter();
        questions
            .map(|reads| {
                let answer = row(reads.answer)?;
                let logit =
                    |(number, &read)| Ok(self.runner.model.logit(answer, number, row(read)?));
                reads.options.iter().enumerate().map(logit).collect()
            })
            .collect()
    }
}
