//! Trials on a thread, which survives a panic and can be left behind when it hangs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, JoinHandle};

use async_channel::{Receiver, Sender};
use decider_model::tuning::{Fault, Shape, Trials};
use futures_lite::future::block_on;

use super::{Order, Outcome};
use crate::native::STACK_BYTES;

pub(super) struct TrialThread {
    shape: Shape,
    /// How an order is carried out. Tests plant their own.
    execute: fn(Order, &mut Trials) -> Outcome,
    worker: Option<Worker>,
}

struct Worker {
    orders: Sender<Order>,
    outcomes: Receiver<Outcome>,
    thread: JoinHandle<()>,
}

impl TrialThread {
    /// The thread is started by the first order.
    pub fn new(shape: Shape) -> Self {
        Self { shape, execute: |order, trials| block_on(order.perform(trials)), worker: None }
    }

    pub async fn perform(&mut self, order: Order) -> Outcome {
        let worker = match self.worker.take() {
            Some(worker) => worker,
            None => self.spawn().map_err(|_| Fault::NoDevice)?,
        };
        let worker = self.worker.insert(worker);
        let _ = worker.orders.try_send(order);
        worker.outcomes.recv().await.unwrap_or_else(|_| {
            self.close();
            Err(Fault::Failed("its runtime panicked".to_owned()))
        })
    }

    /// Leaves a trial that has not ended to its thread, which closes its device afterwards.
    pub fn abandon(&mut self) {
        self.worker = None;
    }

    pub fn close(&mut self) {
        if let Some(Worker { orders, thread, .. }) = self.worker.take() {
            drop(orders);
            let _ = thread.join();
        }
    }

    fn spawn(&self) -> std::io::Result<Worker> {
        let ((orders, inbox), (outbox, outcomes)) =
            (async_channel::bounded(1), async_channel::bounded(1));
        let (shape, execute) = (self.shape, self.execute);
        let serve = move || {
            let mut trials = Trials::new(shape);
            // Caught here, so that the device is not closed in the middle of unwinding.
            let _ = catch_unwind(AssertUnwindSafe(|| {
                while let Ok(order) = block_on(inbox.recv()) {
                    let _ = outbox.try_send(execute(order, &mut trials));
                }
            }));
            trials.close();
        };
        let thread = thread::Builder::new().name("tuning".to_owned()).stack_size(STACK_BYTES);
        Ok(Worker { orders, outcomes, thread: thread.spawn(serve)? })
    }
}

#[cfg(test)]
mod tests {
    use decider_model::tuning::Sample;
    use decider_model::{Format, ModelConfig};
    use futures_lite::future::poll_once;

    use super::super::Task;
    use super::*;

    /// A check hangs, a sample of no work panics, and any other sample succeeds.
    fn planted(order: Order, _: &mut Trials) -> Outcome {
        match order.task {
            Task::Check | Task::CheckAllForms => loop {
                thread::park();
            },
            Task::Time(0.0) => panic!("planted"),
            Task::Time(flops) => Ok(Sample { flops, time: Default::default() }),
        }
    }

    #[test]
    fn trials_go_on_after_one_that_panics_and_one_that_hangs() {
        let shape = Shape::of(&ModelConfig::qwen3_5_2b(), Format::Q4);
        let mut trials = TrialThread { execute: planted, ..TrialThread::new(shape) };
        let order = |task| Order { kernel: String::new(), task };
        let panicked = Err(Fault::Failed("its runtime panicked".to_owned()));
        assert_eq!(block_on(trials.perform(order(Task::Time(0.0)))), panicked);
        assert_eq!(block_on(trials.perform(order(Task::Time(1.0)))).unwrap().flops, 1.0);
        assert_eq!(block_on(poll_once(trials.perform(order(Task::Check)))), None);
        trials.abandon();
        assert_eq!(block_on(trials.perform(order(Task::Time(2.0)))).unwrap().flops, 2.0);
        trials.close();
    }
}
