//! From token ids to logits, pass by pass.

use std::num::NonZeroUsize;
use std::time::Duration;

use decider_core::PromptGroup;
use decider_core::plan::{CacheLimits, Pass, Schedule, StateCache, TokenTree};
use decider_kernels::{Accelerator, DeviceError, Ops};

use crate::model::Pools;
use crate::{Error, LayerType, Model, ModelConfig};

/// A layer's pool is one GPU binding, which WebGPU's default limits end here.
const MAX_POOL_BYTES: usize = 128 << 20;
/// What the cache may take of it.
const CACHE_BYTES_PER_POOL: usize = 32 << 20;
/// More states than this would make looking them up cost as much as it saves.
const MAX_CACHED_STATES: usize = 256;

/// How work is cut up and what is kept between requests.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunnerOptions {
    /// The most tokens in one pass. It bounds memory, and the wait for a cancellation.
    pub pass_tokens: NonZeroUsize,
    /// The most bytes that states kept from earlier requests may take. 0 keeps none.
    pub cache_bytes: usize,
}

impl Default for RunnerOptions {
    fn default() -> Self {
        const PASS_TOKENS: NonZeroUsize = NonZeroUsize::new(512).unwrap();
        Self { pass_tokens: PASS_TOKENS, cache_bytes: 256 << 20 }
    }
}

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
        let tree = TokenTree::new(groups, &mut self.cache);
        let features = vec![None; tree.reads()];
        Work { schedule: Schedule::new(tree, self.pass_tokens), features, runner: self }
    }

    /// The head's features for the reads of `pass`.
    async fn run(&mut self, pass: &Pass) -> Result<Vec<f32>, Error> {
        let Self { model, accelerator, ops, pools, .. } = self;
        let before = accelerator.activity();
        let embedded = model.embed(pass)?;
        let features =
            accelerator.compute(|| model.forward(ops.as_ref(), pass, embedded, pools)).await?;
        let after = accelerator.activity();
        self.counters.tokens += pass.tokens.len() as u64;
        self.counters.passes += 1;
        self.counters.waits += after.waits - before.waits;
        self.counters.dispatches += after.dispatches - before.dispatches;
        self.counters.host_time += after.host_time - before.host_time;
        Ok(features)
    }
}

/// Questions on their way through the model. Dropping it cancels the passes that remain.
pub struct Work<'a> {
    runner: &'a mut Runner,
    schedule: Schedule,
    /// By read number.
    features: Vec<Option<Vec<f32>>>,
}

impl Work<'_> {
    /// Runs the next pass. Returns `false` when none was left.
    pub async fn step(&mut self) -> Result<bool, Error> {
        let Some(pass) = self.schedule.next_pass(&mut self.runner.cache) else { return Ok(false) };
        let features = self.runner.run(&pass).await.inspect_err(|_| self.schedule.abandon())?;
        let width = 2 * self.runner.model.config().pointer_dim;
        for (read, row) in pass.reads.iter().zip(features.chunks_exact(width)) {
            self.features[read.id] = Some(row.to_vec());
        }
        Ok(true)
    }

    /// Whether no pass is left.
    pub fn is_done(&self) -> bool {
        self.schedule.is_done()
    }

    /// Runs the remaining passes. Returns each question's logits, in the order of the groups.
    pub async fn finish(mut self) -> Result<Vec<Vec<f32>>, Error> {
        while self.step().await? {}
        let row = |read: usize| self.features[read].as_deref().ok_or(Error::Cancelled);
        let questions = self.schedule.tree().questions().iter();
        questions
            .map(|reads| {
                let answer = row(reads.answer)?;
                reads
                    .options
                    .iter()
                    .map(|&option| Ok(self.runner.model.logit(answer, row(option)?)))
                    .collect()
            })
            .collect()
    }
}

/// Whether a GPU can hold the key rows of a full window, with a pass and the cache beside them.
pub(crate) fn check_gpu_pools(
    config: &ModelConfig,
    max_length: usize,
    options: RunnerOptions,
) -> Result<(), DeviceError> {
    let cached = cache_limits(config, options.cache_bytes).tokens;
    let rows = max_length
        .saturating_add(options.pass_tokens.get())
        .saturating_add(cached)
        .saturating_add(Pools::ROW_STEP);
    let bytes = rows.saturating_mul(4 * config.pool_width(LayerType::FullAttention));
    if bytes > MAX_POOL_BYTES && config.layer_types.contains(&LayerType::FullAttention) {
        let reason = format!(
            "a layer's keys need {bytes} bytes at the full window, and the limit is {MAX_POOL_BYTES}"
        );
        return Err(DeviceError::Unavailable(reason));
    }
    Ok(())
}

/// Shares `bytes` evenly between key rows and state slots, where the model has both.
fn cache_limits(config: &ModelConfig, bytes: usize) -> CacheLimits {
    let kinds = [LayerType::FullAttention, LayerType::LinearAttention];
    let layers = |kind| config.layer_types.iter().filter(|&&layer| layer == kind).count();
    let share = bytes / kinds.iter().filter(|&&kind| layers(kind) > 0).count();
    let [tokens, states] = kinds.map(|kind| match layers(kind) {
        0 if bytes > 0 => usize::MAX,
        0 => 0,
        layers => (share / layers).min(CACHE_BYTES_PER_POOL) / (4 * config.pool_width(kind)),
    });
    CacheLimits { states: states.min(MAX_CACHED_STATES), tokens }
}
