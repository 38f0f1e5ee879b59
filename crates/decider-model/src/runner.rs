//! From token ids to logits, pass by pass.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use decider_core::fit::Reading;
use decider_core::plan::{Schedule, StateCache};
use decider_core::{Picture, PromptGroup};
use decider_kernels::{Accelerator, DeviceError, DeviceKind, Ops, host};
use web_time::Instant;

use crate::capacity::cache_limits;
use crate::model::{Flight, OptionMemory, Pace, Pools, Readings};
use crate::vision::{Appearance, Vision, appearances};
use crate::{ActivationBits, Error, Model, RunnerOptions};

/// Multiply-adds that one thread does in a second, as measured on an x86 server with AVX2.
const THREAD_SPEED: f64 = if cfg!(target_arch = "wasm32") { 12.5e9 } else { 40e9 };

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
    /// Operations with f32 tiles, which repeat a step that overflowed the f16 tiles of `ops`.
    f32_ops: Option<Accelerator>,
    /// Whether `ops` are the CPU kernels, which give a row the same bits in any range of rows.
    has_cpu_kernels: bool,
    pools: Pools,
    cache: StateCache,
    options: OptionMemory,
    pass_tokens: NonZeroUsize,
    counters: Counters,
    pub(crate) vision: Vision,
}

impl Runner {
    /// `model` must have been made on `accelerator`'s device.
    pub fn new(model: Model, accelerator: Accelerator, options: RunnerOptions) -> Self {
        Self {
            cache: StateCache::new(cache_limits(model.config(), options.cache_bytes)),
            options: OptionMemory::new(options.cache_bytes > 0),
            model,
            ops: Box::new(accelerator.clone().batched()),
            f32_ops: Some(accelerator.clone().without_f16().batched()),
            has_cpu_kernels: accelerator.info().kind == DeviceKind::Cpu,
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
        self.options = OptionMemory::new(options.cache_bytes > 0);
        self.pass_tokens = options.pass_tokens;
    }

    /// Runs the model on other operations from now on, such as [`Plain`](decider_kernels::Plain).
    pub fn set_ops(&mut self, ops: impl Ops + Send + Sync + 'static) {
        self.ops = Box::new(ops);
        self.f32_ops = None;
        self.has_cpu_kernels = false;
        self.pools = Pools::default();
        self.cache.clear();
        self.options.clear();
    }

    /// Changes the width of the CPU kernels' activations, and forgets the cached states.
    pub(crate) fn set_activations(&mut self, bits: ActivationBits) {
        if self.has_cpu_kernels {
            self.accelerator = self.accelerator.clone().with_activations(bits);
            self.ops = Box::new(self.accelerator.clone());
            self.cache.clear();
            self.options.clear();
        }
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
        let habits = (self.model.config().dialect, self.model.torso().mask());
        let (readings, tree) = Readings::plan(groups, habits, &mut self.cache, &self.options);
        let schedule = Schedule::new(tree, self.pass_tokens);
        Work {
            schedule,
            flight: None,
            pictures: Vec::new(),
            readings,
            overflowed: false,
            runner: self,
        }
    }
}

/// Questions on their way through the model. Dropping it cancels the passes that remain.
///
/// The future of a step may be dropped too. The next step then computes that part again, and no
/// state is cached or built on before all of its pass is known to have been computed. A step whose
/// values overflow the GPU's f16 tiles is repeated in the same way, with f32 tiles.
pub struct Work<'a> {
    runner: &'a mut Runner,
    schedule: Schedule,
    /// A pass that has steps left.
    flight: Option<Flight>,
    /// The latest pass's pictures, each with its token embeddings.
    pictures: Vec<(Arc<Picture>, Vec<f32>)>,
    readings: Readings,
    /// Whether a step has overflowed f16 tiles. The remaining steps are then likely to, so they all
    /// take f32 tiles.
    overflowed: bool,
}

impl Work<'_> {
    /// Runs the next pass, or a part of one: a picture, or a layer of a long bidirectional run.
    /// Returns `false` when nothing was left.
    pub async fn step(&mut self) -> Result<bool, Error> {
        self.step_at(&Pace::UNBROKEN).await
    }

    /// Like [`step`](Self::step), but the CPU returns from the middle of a pass once `slice` has
    /// passed, at the next boundary between two stages of a layer. A long stage with quantized
    /// weights is itself cut into ranges of at least 128 rows, each of about that duration. Where it
    /// stops changes no bit of any answer. A GPU takes its pass whole.
    pub async fn step_for(&mut self, slice: Duration) -> Result<bool, Error> {
        if self.runner.accelerator.info().kind != DeviceKind::Cpu {
            return self.step().await;
        }
        let started = Instant::now();
        let work = slice.as_secs_f64() * THREAD_SPEED * host::threads() as f64;
        let range_work = self.runner.has_cpu_kernels.then_some(work as u64);
        self.step_at(&Pace { range_work, is_due: &|| started.elapsed() >= slice }).await
    }

    async fn step_at(&mut self, pace: &Pace<'_>) -> Result<bool, Error> {
        let Runner { model, cache, pass_tokens, accelerator, .. } = &mut *self.runner;
        if self.flight.is_none() {
            let Some(pass) = self.schedule.next_pass(cache) else { return Ok(false) };
            self.flight = Some(Flight::new(pass, pass_tokens.get(), model));
        }
        let before = accelerator.activity();
        // The flight stays in place during the wait, so that a dropped future does not lose it.
        if let Err(error) = self.advance(pace).await {
            self.flight = None;
            self.schedule.abandon();
            return Err(error);
        }
        self.flight.take_if(|flight| flight.is_done());
        let (counters, after) = (&mut self.runner.counters, self.runner.accelerator.activity());
        counters.waits += after.waits - before.waits;
        counters.dispatches += after.dispatches - before.dispatches;
        counters.host_time += after.host_time - before.host_time;
        Ok(true)
    }

    async fn advance(&mut self, pace: &Pace<'_>) -> Result<(), Error> {
        let Some(flight) = &mut self.flight else { return Ok(()) };
        let Runner { model, accelerator, ops, f32_ops, pools, counters, vision, .. } =
            &mut *self.runner;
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
        let ops: &(dyn Ops + Sync) = match f32_ops {
            Some(f32_ops) if self.overflowed => f32_ops,
            _ => ops.as_ref(),
        };
        let issue = || flight.issue(model, ops, embedded, pools, pace);
        let features = match accelerator.compute(issue).await {
            // The step does not land, so the next one writes over all that it has put in the pools.
            Err(DeviceError::Overflow) if f32_ops.is_some() && !self.overflowed => {
                self.overflowed = true;
                return Ok(());
            }
            computed => computed?,
        };
        let reads = &flight.slice().reads;
        if !features.is_empty() {
            for (read, row) in reads.iter().zip(features.chunks_exact(features.len() / reads.len()))
            {
                self.readings.add(read.id, row);
            }
        }
        flight.land();
        Ok(())
    }

    /// The runner's counters, with the steps so far.
    pub fn counters(&self) -> Counters {
        self.runner.counters
    }

    /// Whether no step is left.
    pub fn is_done(&self) -> bool {
        self.flight.is_none() && self.schedule.is_done()
    }

    /// Whether every pass that was begun has been finished, so that stopping now wastes no step.
    pub fn is_between_passes(&self) -> bool {
        self.flight.is_none()
    }

    /// How many questions have had all of their rows computed.
    pub fn answered(&self) -> usize {
        self.readings.answered()
    }

    /// Stops here. Returns, in the order of the groups, the logits of each question that has had all
    /// of its rows computed. The states that finished passes computed enter the cache, as far as
    /// it has room, so the other questions can be started later without computing those again.
    pub fn into_answered(self) -> Vec<Option<Vec<f32>>> {
        self.into_readings().into_iter().map(|reading| Some(reading?.logits)).collect()
    }

    /// Like [`into_answered`](Self::into_answered), with the hidden states that a fit needs.
    pub fn into_readings(mut self) -> Vec<Option<Reading>> {
        if self.is_between_passes() {
            // The schedule hands a pass's states to the cache only when asked for the next pass.
            self.schedule.next_pass(&mut self.runner.cache);
        }
        self.readings.remember(&mut self.runner.options);
        self.runner.model.finish(&self.readings)
    }

    /// Runs the remaining passes. Returns each question's logits, in the order of the groups.
    pub async fn finish(mut self) -> Result<Vec<Vec<f32>>, Error> {
        while self.step().await? {}
        self.into_answered().into_iter().map(|logits| logits.ok_or(Error::Cancelled)).collect()
    }
}

#[cfg(test)]
mod tests;
