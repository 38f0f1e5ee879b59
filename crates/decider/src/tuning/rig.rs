//! A real GPU, clock and storage for the contest.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Duration;

use decider_model::tuning::{Fault, Record, Rig, Sample, Shape};
use futures_lite::future;
use web_time::Instant;

use super::station::{Order, Outcome, Station, Task};
use super::storage::Storage;
use crate::event::Events;
use crate::{Loader, NoticeKind, Runtime};

/// A trial with no deadline is taken to hang after this long.
const HANG: Duration = Duration::from_secs(120);
/// How often a trial's deadline is looked at. It moves for as long as a download goes on.
const TICK: Duration = Duration::from_millis(50);

/// How long a load has waited for tuning. Time that it spends downloading does not count.
pub(super) struct Clock {
    since: Mutex<Option<Instant>>,
    is_sampling: AtomicBool,
}

impl Clock {
    pub fn started() -> Self {
        Self { since: Mutex::new(Some(Instant::now())), is_sampling: AtomicBool::new(false) }
    }

    pub fn pause(&self) {
        *self.since() = None;
    }

    pub fn resume(&self) {
        *self.since() = Some(Instant::now());
    }

    /// Runs `work`. In wasm it shares the contest's thread, and is held back while a sample is
    /// taken, whose time would otherwise include its own. The contest must be polled first.
    pub async fn between_samples<T>(&self, mut work: Pin<Box<impl Future<Output = T>>>) -> T {
        let is_held = || cfg!(target_arch = "wasm32") && self.is_sampling.load(Ordering::Relaxed);
        future::poll_fn(
            |context| if is_held() { Poll::Pending } else { work.as_mut().poll(context) },
        )
        .await
    }

    fn waited(&self) -> Duration {
        self.since().map_or(Duration::ZERO, |since| since.elapsed())
    }

    fn since(&self) -> MutexGuard<'_, Option<Instant>> {
        self.since.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct DeviceRig {
    pub clock: Arc<Clock>,
    pub events: Events,
    runtime: Arc<dyn Runtime>,
    storage: Storage,
    station: Station,
}

impl DeviceRig {
    pub fn new(loader: &Loader, shape: Shape, storage: Storage, clock: Arc<Clock>) -> Self {
        let (events, runtime) = (loader.events.clone(), Arc::clone(&loader.host.runtime));
        Self { clock, events, runtime, storage, station: Station::new(shape, &loader.host) }
    }

    /// Ends the contest that gave `record`, and closes the device of the trials.
    pub async fn finish(&mut self, record: &mut Record) {
        if self.station.is_isolated().await {
            self.vet_winner(record).await;
            self.store(record).await;
        }
        self.station.close();
    }

    /// Runs the forms of the winning kernel that the model needs and no trial has compiled. They
    /// run in the trials' process first, where a driver's crash does not end the program.
    async fn vet_winner(&mut self, record: &mut Record) {
        while let Some(kernel) = record.kernel.clone() {
            let fault = self.perform(&kernel, Task::CheckAllForms, None).await.err();
            let Some(verdict) = fault.and_then(|it| it.verdict(&kernel, record)) else { break };
            record.disqualify(&kernel, verdict);
        }
    }

    async fn store(&self, record: &Record) -> bool {
        self.storage.update(|ledger| ledger.insert(record.clone())).await
    }

    async fn perform(&mut self, kernel: &str, task: Task, deadline: Option<Duration>) -> Outcome {
        let order = Order { kernel: kernel.to_owned(), task };
        let (started, clock, runtime) = (Instant::now(), &self.clock, &self.runtime);
        let overdue = async {
            while started.elapsed() < HANG && deadline.is_none_or(|end| clock.waited() < end) {
                runtime.sleep(TICK).await;
            }
            Err(Fault::Overdue)
        };
        clock.is_sampling.store(matches!(task, Task::Time(_)), Ordering::Relaxed);
        let outcome = future::or(self.station.perform(order), overdue).await;
        clock.is_sampling.store(false, Ordering::Relaxed);
        match outcome {
            Err(Fault::Overdue) => self.station.abandon(),
            Err(Fault::Crashed) => {
                let message = format!("Not using the kernel {kernel}: its trial crashed");
                self.events.notice(NoticeKind::Device, message);
            }
            _ => {}
        }
        outcome
    }
}

impl Rig for DeviceRig {
    fn waited(&self) -> Duration {
        self.clock.waited()
    }

    async fn check(&mut self, kernel: &str, deadline: Option<Duration>) -> Result<Duration, Fault> {
        self.perform(kernel, Task::Check, deadline).await.map(|sample| sample.time)
    }

    async fn time(
        &mut self,
        kernel: &str,
        flops: f64,
        deadline: Option<Duration>,
    ) -> Result<Sample, Fault> {
        self.perform(kernel, Task::Time(flops), deadline).await
    }

    /// With isolated trials, nothing is stored before `finish`. No kernel can end this process
    /// then, so a contest that Ctrl-C cuts short must leave none under suspicion.
    async fn save(&mut self, record: &Record) -> bool {
        self.station.is_isolated().await || self.store(record).await
    }
}
