//! When a load tunes its GPU, and what it does with the result.
//!
//! `decider_model::tuning` has the contest between the variants of the matrix product. This module
//! gives it storage, a clock and a place for its trials, and runs it only where that pays: once for
//! each GPU and shape of model, and during the download if there is one.

mod rig;
mod station;
mod storage;

use std::any::Any;
use std::cell::Cell;
use std::sync::Arc;

use decider_kernels::{Accelerator, DeviceError};
use decider_model::tuning::{
    Conditions, Effort, Record, Shape, Trials, Verdict, contest, cpu_rate, rate_text,
};
use decider_model::{DeviceChoice, DeviceInfo, DeviceKind, Error as EngineError, Variant};
use futures_lite::future::zip;

use rig::{Clock, DeviceRig};
#[cfg(not(target_arch = "wasm32"))]
pub use station::{TrialCommand, serve_trials};
pub(crate) use storage::FOLDER;
use storage::Storage;

use crate::{CacheMode, Error, Host, Loader, NoticeKind, Options, Phase};

/// How much a load measures. A tiny model is never tuned, and neither is the CPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Tuning {
    /// A stored result is used. Without one, variants are tried during the download and for about
    /// two seconds more. Where nothing can be stored, only `auto` measures, to choose its device.
    #[default]
    Quick,
    /// Every variant is tried anew, however long that takes.
    Full,
    /// Nothing is measured or read: the GPU has its default variant, and `auto` takes any hardware GPU.
    Off,
}

/// What a load must do to know its GPU.
#[allow(clippy::large_enum_variant, reason = "a load makes one, and takes it apart at once")]
enum Need {
    Nothing(Option<Record>),
    /// A contest must be run. It holds the lock on the file of results, if that can be written.
    Contest(Box<Job>, Option<Box<dyn Any>>),
}

/// A contest that is ready to run, on any thread.
struct Job {
    rig: DeviceRig,
    candidates: Vec<&'static str>,
    effort: Effort,
    record: Record,
}

impl Job {
    async fn run(mut self: Box<Self>) -> Record {
        let events = self.rig.events.clone();
        events.progress(Phase::Tune, 0, 1);
        contest(&mut self.rig, &self.candidates, self.effort, &mut self.record).await;
        self.rig.finish(&mut self.record).await;
        events.progress(Phase::Tune, 1, 1);
        events.notice(NoticeKind::Info, summary(&self.record));
        self.record
    }
}

fn summary(record: &Record) -> String {
    let gpu = &record.conditions.adapter;
    let cpu = record.cpu_flops.map(|flops| format!(", and the CPU does {}", rate_text(flops)));
    match record.kernel.as_ref().zip(record.flops()) {
        Some((kernel, flops)) => format!(
            "Measured {gpu}: the kernel {kernel} does {}{}.",
            rate_text(flops),
            cpu.unwrap_or_default()
        ),
        None => format!("No kernel passed its trial on {gpu}."),
    }
}

impl Host {
    /// What tuning has stored, the newest last.
    pub async fn tunings(&self) -> Vec<Record> {
        let ledger = Storage::new(self.store.clone().ok()).read().await;
        ledger.map(|ledger| ledger.records().to_vec()).unwrap_or_default()
    }
}

impl Loader {
    /// The device that `open` gives, with the variant and the rate that suit `shape`, and the record
    /// that they come from. A pinned variant is taken without measuring.
    pub(crate) async fn tuned(
        &self,
        shape: Shape,
        open: impl AsyncFn() -> Result<Accelerator, DeviceError>,
    ) -> Result<(Accelerator, Option<Record>), Error> {
        let mut gpu = open().await?;
        if gpu.info().kind == DeviceKind::Cpu {
            return Ok((gpu, None));
        }
        if let Some(kernel) = self.options.engine.kernel {
            return Ok((pinned(gpu, kernel)?, None));
        }
        let record = match self.need(&gpu, shape, self.options.tuning).await {
            Need::Nothing(record) => record,
            Need::Contest(job, _lock) => {
                // A trial that resets the GPU would take this device with it.
                gpu.destroy();
                let record = job.run().await;
                gpu = open().await?;
                Some(record)
            }
        };
        Ok((record.iter().fold(gpu, following), record))
    }

    /// Whether what is stored makes `auto` pass `gpu` over for a model of `shape` that fits the CPU.
    pub(crate) async fn passes_over(&self, gpu: &DeviceInfo, shape: Shape) -> bool {
        let Options { device, tuning, engine, .. } = &self.options;
        if *device != DeviceChoice::Auto || *tuning == Tuning::Off || engine.kernel.is_some() {
            return false;
        }
        let conditions = Conditions::of(gpu, &self.host.runtime.browser(), shape);
        let stored = self.tuning_storage().find(&conditions).await;
        stored.as_ref().and_then(Record::case_for_cpu).is_some()
    }

    /// Tries every variant on `gpu`'s adapter, and closes `gpu`.
    pub(crate) async fn tune_fully(&self, gpu: Accelerator, shape: Shape) -> Option<Record> {
        let need = self.need(&gpu, shape, Tuning::Full).await;
        gpu.destroy();
        match need {
            Need::Nothing(record) => record,
            Need::Contest(job, _lock) => Some(job.run().await),
        }
    }

    /// Runs `download` while the GPU is tuned for `shape`, if a load would have to do that next. The
    /// result waits in storage. `download` is given a flag that is set for as long as tuning goes on.
    pub(crate) async fn while_tuning<T>(
        &self,
        shape: Shape,
        download: impl AsyncFnOnce(&Cell<bool>) -> T,
    ) -> T {
        let is_tuning = Cell::new(false);
        let Some((job, lock)) = self.early_job(shape).await else {
            return download(&is_tuning).await;
        };
        is_tuning.set(true);
        let clock = Arc::clone(&job.rig.clock);
        clock.pause();
        let tune = async {
            // A conversion computes for minutes without yielding, so the contest needs a thread.
            #[cfg(not(target_arch = "wasm32"))]
            drop(crate::native::on_thread(|| futures_lite::future::block_on(job.run())).await);
            #[cfg(target_arch = "wasm32")]
            job.run().await;
            is_tuning.set(false);
            drop(lock);
        };
        let download = async {
            let output = clock.between_samples(Box::pin(download(&is_tuning))).await;
            clock.resume();
            output
        };
        zip(tune, download).await.1
    }

    async fn early_job(&self, shape: Shape) -> Option<(Box<Job>, Box<dyn Any>)> {
        let is_pinned = self.options.engine.kernel.is_some();
        let can_store = self.host.store.is_ok() && self.options.cache != CacheMode::Off;
        if shape.is_tiny() || is_pinned || !can_store || self.options.tuning != Tuning::Quick {
            return None;
        }
        let gpu = Accelerator::open(self.host.offered(self.options.device).ok()?).await.ok()?;
        let need = self.need(&gpu, shape, Tuning::Quick).await;
        gpu.destroy();
        match need {
            Need::Contest(job, lock) => Some((job, lock?)),
            Need::Nothing(_) => None,
        }
    }

    async fn need(&self, gpu: &Accelerator, shape: Shape, tuning: Tuning) -> Need {
        if shape.is_tiny() || tuning == Tuning::Off || gpu.info().kind == DeviceKind::Cpu {
            return Need::Nothing(None);
        }
        let (mut storage, is_quick) = (self.tuning_storage(), tuning == Tuning::Quick);
        let conditions = Conditions::of(gpu.info(), &self.host.runtime.browser(), shape);
        let is_settled = |it: &Record| is_quick && it.trying.is_none() && !it.verdicts.is_empty();
        let stored = storage.find(&conditions).await;
        if stored.as_ref().is_some_and(is_settled) {
            return Need::Nothing(stored);
        }
        let lock = match storage.lock(!is_quick).await {
            // Another process is tuning, and two at once would spoil each other's times.
            Ok(None) => return Need::Nothing(stored.filter(|record| record.kernel.is_some())),
            Ok(lock) => lock,
            Err(_) => None,
        };
        // Another process may have finished tuning before the lock was taken.
        let stored = storage.find(&conditions).await;
        if stored.as_ref().is_some_and(is_settled) {
            return Need::Nothing(stored);
        }
        let lock = if lock.is_some() && storage.update(|_| ()).await { lock } else { None };
        if lock.is_none() {
            storage = Storage::new(None);
        }
        let effort = match (is_quick, &lock) {
            (false, _) => Effort::Full,
            (true, Some(_)) => Effort::Quick,
            _ if stored.is_none() && self.options.device == DeviceChoice::Auto => Effort::FirstOnly,
            _ => return Need::Nothing(stored),
        };

        let clock = Arc::new(Clock::started());
        let mut record = stored.unwrap_or_else(|| Record::new(conditions));
        // The CPU is timed now, before a conversion keeps it busy. `auto` never takes an emulated
        // GPU, so a quick tuning of one skips the comparison.
        if !is_quick || !gpu.info().software {
            record.cpu_flops = cpu_rate(shape).await;
        }
        let candidates = Trials::candidates(gpu, shape).into_iter().map(Variant::name).collect();
        let rig = DeviceRig::new(self, shape, storage, clock);
        Need::Contest(Box::new(Job { rig, candidates, effort, record }), lock)
    }

    /// Remembers that `kernel` has failed a model's self-check, so that later loads pass it over.
    pub(crate) async fn ban(&self, record: &mut Record, kernel: Variant, error: &EngineError) {
        let verdict = match error {
            EngineError::SelfCheck { reason, .. } => Verdict::Wrong { reason: reason.clone() },
            error => Verdict::Failed { reason: error.to_string() },
        };
        record.disqualify(kernel.name(), verdict);
        let storage = self.tuning_storage();
        if let Ok(Some(_lock)) = storage.lock(false).await {
            storage.update(|ledger| ledger.insert(record.clone())).await;
        }
    }

    fn tuning_storage(&self) -> Storage {
        Storage::new(self.host.store.clone().ok().filter(|_| self.options.cache != CacheMode::Off))
    }
}

/// `gpu` with the winner of `record` and its rate. Without a winner, the self-check will decide
/// about the cautious variant.
pub(crate) fn following(gpu: Accelerator, record: &Record) -> Accelerator {
    let kernel = record.kernel.as_ref().and_then(|name| name.parse().ok());
    let gpu = gpu.clone().with_variant(kernel.unwrap_or(Variant::CAUTIOUS)).unwrap_or(gpu);
    record.flops().into_iter().fold(gpu, Accelerator::with_rate)
}

/// `gpu` with the variant that the user has named.
pub(crate) fn pinned(gpu: Accelerator, kernel: Variant) -> Result<Accelerator, Error> {
    let names: Vec<_> = gpu.variants().into_iter().map(Variant::name).collect();
    let name = gpu.info().name.clone();
    gpu.with_variant(kernel).map_err(|_| {
        let names = names.join(", ");
        Error::InvalidOption(format!("{name} cannot run the kernel {kernel}; it has {names}"))
    })
}

#[cfg(all(test, not(target_arch = "wasm32")))]
mod tests {
    use decider_model::{Format, ModelConfig};
    use futures_lite::future::block_on;

    use super::*;
    use crate::DiskStore;
    use crate::budget::Footprint;

    #[test]
    fn an_inspection_names_the_cpu_where_a_load_would_take_it() {
        let cache = tempfile::TempDir::new().unwrap();
        let mut loader = Loader::new("starter").unwrap();
        loader.host.store = Ok(Arc::new(DiskStore::new(cache.path().to_owned())));
        let shape = Shape::of(&ModelConfig::qwen3_5_2b(), Format::Q4);
        let (name, format) = (String::new(), shape.quant);
        let footprint = Footprint { name, format, bytes: 100, embedding_bytes: 1, row_bytes: 0 };
        let mut card = DeviceInfo::cpu();
        (card.kind, card.memory_bytes) = (DeviceKind::Gpu, Some(100));
        let first = |change: fn(&mut Loader)| {
            let (mut loader, devices) = (loader.clone(), [card.clone(), DeviceInfo::cpu()]);
            change(&mut loader);
            block_on(loader.first_device(&devices, &footprint, shape, true)).unwrap().kind
        };
        let store = |cpu_flops| {
            let mut record = Record::new(Conditions::of(&card, "", shape));
            record.verdicts.insert("rolled-f32".to_owned(), Verdict::Right { flops: 1e11 });
            (record.kernel, record.cpu_flops) = (Some("rolled-f32".to_owned()), Some(cpu_flops));
            let storage = loader.tuning_storage();
            let _lock = block_on(storage.lock(true)).unwrap();
            assert!(block_on(storage.update(|ledger| ledger.insert(record))));
        };

        assert_eq!(first(|_| ()), DeviceKind::Gpu);
        store(1e11);
        assert_eq!(first(|_| ()), DeviceKind::Gpu);
        store(2e11);
        assert_eq!(first(|_| ()), DeviceKind::Cpu);
        assert_eq!(first(|it| it.options.engine.kernel = Some(Variant::DEFAULT)), DeviceKind::Gpu);
        assert_eq!(first(|it| it.options.tuning = Tuning::Off), DeviceKind::Gpu);
        assert_eq!(first(|it| it.options.cache = CacheMode::Off), DeviceKind::Gpu);
        assert_eq!(first(|it| it.host.memory.machine = Some(50)), DeviceKind::Gpu);
    }
}
