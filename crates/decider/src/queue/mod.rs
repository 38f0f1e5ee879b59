//! A model that many callers share.

mod line;
mod ticket;
mod worker;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_channel::{Receiver, Sender};
use decider_core::fit::Fit;
use decider_core::policy::Rules;
use decider_core::{ManyStates, Request, RequestError, Response};
use decider_model::verify::Report;
use decider_model::{Adjustments, Error as EngineError, Prepared, Preparer};
use futures_lite::future;

use ticket::{Answered, Mode, Outcome, Task, Ticket};
use worker::Worker;

use crate::{Description, Error, Model, Vision};

/// While a call is alone, its requests run together until they have this many tokens. The last pass
/// of a turn is seldom full, so a turn has several.
pub const TURN_TOKENS: usize = 2048;

/// A loaded model behind a queue. Clones share it, and it is freed with the last of them.
///
/// Calls may overlap: short ones share their passes, and long ones take turns. Dropping a call's
/// future stops its work. The futures are `Send`, and run on any executor.
#[derive(Clone)]
pub struct Decider {
    tasks: Sender<Task>,
    shared: Arc<Shared>,
    priority: f64,
    adjustments: Adjustments,
    /// Closes when the worker has ended.
    ended: Receiver<()>,
    #[cfg_attr(target_arch = "wasm32", expect(dead_code, reason = "it acts by being dropped"))]
    pub(crate) lifeline: Arc<Lifeline>,
}

/// What the queue has done so far.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct Status {
    /// Tokens that went through the model.
    pub tokens: u64,
    /// Forward passes.
    pub passes: u64,
    /// Times that a failed device was replaced.
    pub reloads: u64,
    /// Whether that is happening now. Calls wait for it.
    pub is_reloading: bool,
}

/// The failure of one of many states.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("states.{index}: {error}")]
pub struct StateError {
    /// The state's place, from 0.
    pub index: usize,
    /// Why it has no answers.
    pub error: Error,
}

/// What the callers and the worker both see.
struct Shared(Mutex<State>);

struct State {
    description: Description,
    preparer: Preparer,
    /// The refusal of images, for a model that could have read them but was loaded without its
    /// tower.
    without_tower: Option<RequestError>,
    status: Status,
    stopped: Option<Error>,
}

impl State {
    fn of(model: &mut Model, status: Status) -> Self {
        let (description, loader) = (model.description(), &model.loader);
        let left_out = loader.options.vision == Vision::Off
            && description.manifest.config.torso().can_have_tower();
        let without_tower = left_out.then(|| RequestError::Invalid {
            path: vec!["images".to_owned()],
            reason: format!(
                "this model was loaded without a vision tower, so it reads text only; {}",
                loader.host.cures.vision
            ),
        });
        Self {
            description,
            preparer: model.engine().preparer(),
            without_tower,
            status,
            stopped: None,
        }
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update_status(&self, change: impl FnOnce(&mut Status)) {
        change(&mut self.state().status);
    }

    fn describe(&self, model: &mut Model) {
        let mut state = self.state();
        *state = State::of(model, state.status);
    }
}

/// Ends the worker when the last clone of its [`Decider`] is dropped.
pub(crate) struct Lifeline {
    alive: Sender<()>,
    /// The worker's thread, if the library started one.
    pub thread: Mutex<Option<std::thread::JoinHandle<()>>>,
}

impl Drop for Lifeline {
    fn drop(&mut self) {
        self.alive.close();
        // A process that exits while another thread is closing a GPU can crash in its driver.
        let thread = self.thread.get_mut().ok().and_then(Option::take);
        if let Some(thread) = thread.filter(|it| it.thread().id() != std::thread::current().id()) {
            let _ = thread.join();
        }
    }
}

impl Model {
    /// Puts the model behind a queue. The future does all of its work: run it on this thread, for
    /// as long as the [`Decider`] is used.
    pub fn into_queue(mut self) -> (Decider, impl Future<Output = ()>) {
        let shared = Arc::new(Shared(Mutex::new(State::of(&mut self, Status::default()))));
        let adjustments = shared.state().preparer.adjustments().clone();
        let (tasks, incoming) = async_channel::unbounded();
        let [(alive, dropped), (running, ended)] = [(); 2].map(|()| async_channel::bounded(1));
        let worker = Worker::new(self, incoming.clone(), Arc::clone(&shared));
        let ending = Ending { incoming, _running: running };
        let work = async move {
            let _ending = ending;
            future::or(worker.run(), async { dropped.recv().await.unwrap_or_default() }).await;
        };
        let lifeline = Arc::new(Lifeline { alive, thread: Mutex::default() });
        (Decider { tasks, shared, priority: 0.0, adjustments, ended, lifeline }, work)
    }
}

/// However the worker ends, the calls that it never took must be dropped, so that they fail.
struct Ending {
    incoming: Receiver<Task>,
    /// Dropping it wakes those that wait in [`Decider::stopped`].
    _running: Sender<()>,
}

impl Drop for Ending {
    fn drop(&mut self) {
        self.incoming.close();
        while self.incoming.try_recv().is_ok() {}
    }
}

impl Decider {
    /// The model, and the device that it is on now. The id includes this handle's fit, if it has
    /// one.
    pub fn description(&self) -> Description {
        let model = self.shared.state().description.clone();
        let id = self.current_fit().map_or_else(|| model.manifest.unfitted_id(), Fit::id);
        Description { id, ..model }
    }

    /// What the queue has done so far.
    pub fn status(&self) -> Status {
        self.shared.state().status
    }

    /// The same model, for calls that go before those of a lower `priority`. The default is 0.
    #[must_use]
    pub fn with_priority(&self, priority: f64) -> Self {
        Self { priority: if priority.is_nan() { 0.0 } else { priority }, ..self.clone() }
    }

    /// The same model, with `fit` in place of any other, or with none. A fit for another model is refused.
    pub fn with_fit(&self, fit: impl Into<Option<Fit>>) -> Result<Self, Error> {
        let (fit, mut adjustments) = (fit.into(), self.adjustments.clone());
        fit.iter().try_for_each(|fit| self.description().manifest.check_fit(fit))?;
        adjustments.fit = fit.map(Arc::new);
        Ok(self.adjusted(adjustments))
    }

    /// The fit that corrects this handle's answers. At first that is the one in the model's folder.
    pub fn current_fit(&self) -> Option<&Fit> {
        self.adjustments.fit.as_deref()
    }

    /// The same model, whose responses have the `decisions` and `routes` of `policy`.
    /// [`warning_for`](Rules::warning_for) says whether it was tuned on this model.
    #[must_use]
    pub fn with_policy(&self, policy: impl Into<Option<Rules>>) -> Self {
        let mut adjustments = self.adjustments.clone();
        adjustments.policy = policy.into().map(Arc::new);
        self.adjusted(adjustments)
    }

    /// The policy that decides on this handle's answers.
    pub fn current_policy(&self) -> Option<&Rules> {
        self.adjustments.policy.as_deref()
    }

    pub(crate) fn adjusted(&self, adjustments: Adjustments) -> Self {
        Self { adjustments, ..self.clone() }
    }

    fn preparer(&self) -> Preparer {
        self.shared.state().preparer.clone().with(self.adjustments.clone())
    }

    /// Checks `request`, tokenizes it and decodes its images, on this thread. So a request that is
    /// refused never waits in the queue, and never holds it up.
    pub fn prepare(&self, request: Request) -> Result<Prepared, RequestError> {
        let preparer = self.preparer();
        let refusal = self.shared.state().without_tower.clone();
        refusal
            .filter(|_| !request.images.is_empty())
            .map_or_else(|| preparer.prepare(request), Err)
    }

    /// Answers every question of `request`.
    pub async fn system_one(&self, request: Request) -> Result<Response, Error> {
        // Decoding an image takes too long for a thread that an executor shares.
        #[cfg(not(target_arch = "wasm32"))]
        if !request.images.is_empty() {
            let decider = self.clone();
            let prepared = crate::native::on_thread(move || decider.prepare(request)).await;
            let undecodable = || RequestError::Invalid {
                path: vec!["images".to_owned()],
                reason: "it cannot be decoded".to_owned(),
            };
            return self.answer(prepared.unwrap_or_else(|_| Err(undecodable()))?).await;
        }
        self.answer(self.prepare(request)?).await
    }

    /// Answers a request that this model has [prepared](Self::prepare).
    pub async fn answer(&self, prepared: Prepared) -> Result<Response, Error> {
        let mut results = self.answer_all(vec![prepared]).await?;
        results.pop().unwrap_or(Err(EngineError::Cancelled.into()))
    }

    /// Answers several requests in shared passes. The outer error is a failure of the model or its
    /// device, and an inner one belongs to its request alone.
    pub async fn answer_all(
        &self,
        prepared: Vec<Prepared>,
    ) -> Result<Vec<Result<Response, Error>>, Error> {
        let results = self.ask(prepared.into_iter().map(Ok), Mode::Each).await;
        let results = results.map_err(|failure| failure.error)?.into_iter();
        Ok(results.map(|result| result.map(|(response, _)| response)).collect())
    }

    /// Like [`answer_all`](Self::answer_all), with the model's reading of each question.
    pub(crate) async fn read(
        &self,
        prepared: Vec<Prepared>,
    ) -> Result<Vec<Result<Answered, Error>>, Error> {
        let results = self.ask(prepared.into_iter().map(Ok), Mode::WithReadings).await;
        results.map_err(|failure| failure.error)
    }

    /// Asks the same questions about each state. If one fails, the rest stop.
    pub async fn system_one_many(&self, states: ManyStates) -> Result<Vec<Response>, StateError> {
        let preparer = self.preparer();
        let requests = states.map(move |request| preparer.prepare(request));
        let results = self.ask(requests, Mode::AllOrNone).await?;
        Ok(results.into_iter().flatten().map(|(response, _)| response).collect())
    }

    /// Runs [`Model::verify`] when the queue reaches it.
    pub async fn verify(&self) -> Result<Report, Error> {
        self.call(Task::Verify).await?
    }

    /// Waits until the model can answer nothing more, and returns why. Natively a device that fails
    /// is replaced, so this ends only if that fails too.
    pub async fn stopped(&self) -> Error {
        let _ = self.ended.recv().await;
        let cause = self.shared.state().stopped.clone();
        Error::Stopped(Box::new(cause.unwrap_or(EngineError::Cancelled.into())))
    }

    async fn ask(
        &self,
        requests: impl Iterator<Item = Result<Prepared, RequestError>> + Send + 'static,
        mode: Mode,
    ) -> Outcome {
        let ticket = |reply| Ticket::new(requests, mode, self.priority, reply);
        let outcome = self.call(|reply| Task::Ask(Box::new(ticket(reply)))).await;
        outcome.map_err(|error| StateError { index: 0, error })?
    }

    async fn call<T>(&self, task: impl FnOnce(Sender<T>) -> Task) -> Result<T, Error> {
        let (reply, replied) = async_channel::bounded(1);
        // If the queue has stopped, the task is dropped here and no reply comes.
        let _ = self.tasks.try_send(task(reply));
        match replied.recv().await {
            Ok(result) => Ok(result),
            Err(_) => Err(self.stopped().await),
        }
    }
}
