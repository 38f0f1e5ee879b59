//! Where trials run.
//!
//! Natively a shader's compiler blocks its thread, and wgpu meets some faults with a panic. So there
//! the trials have a thread of their own, which can be left behind. In a browser the compiler runs
//! in another process, and a panic ends the worker, whose page then loads again.

use decider_model::Variant;
use decider_model::tuning::{Fault, Sample, Trials};

#[cfg(not(target_arch = "wasm32"))]
pub(super) use native::Station;
#[cfg(target_arch = "wasm32")]
pub(super) use web::Station;

/// A sample of so many operations, or without `flops` a check.
pub(super) struct Order {
    pub variant: Variant,
    pub flops: Option<f64>,
}

impl Order {
    async fn perform(self, trials: &mut Trials) -> Result<Sample, Fault> {
        match self.flops {
            Some(flops) => trials.time(self.variant, flops).await,
            None => trials.check(self.variant).await.map(|time| Sample { flops: 0.0, time }),
        }
    }
}

#[cfg(target_arch = "wasm32")]
mod web {
    use decider_model::tuning::{Fault, Sample, Shape, Trials};

    use super::Order;

    pub struct Station(Trials);

    impl Station {
        pub fn new(shape: Shape) -> Self {
            Self(Trials::new(shape))
        }

        pub(in crate::tuning) async fn perform(&mut self, order: Order) -> Result<Sample, Fault> {
            order.perform(&mut self.0).await
        }

        pub fn abandon(&mut self) {
            self.0.close();
        }

        pub fn close(&mut self) {
            self.0.close();
        }
    }
}

#[cfg(not(target_arch = "wasm32"))]
mod native {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::thread::{self, JoinHandle};

    use async_channel::{Receiver, Sender};
    use decider_model::tuning::{Fault, Sample, Shape, Trials};
    use futures_lite::future::block_on;

    use super::Order;
    use crate::native::STACK_BYTES;

    pub struct Station {
        shape: Shape,
        /// How an order is carried out. Tests plant their own.
        execute: fn(Order, &mut Trials) -> Result<Sample, Fault>,
        worker: Option<Worker>,
    }

    struct Worker {
        orders: Sender<Order>,
        outcomes: Receiver<Result<Sample, Fault>>,
        thread: JoinHandle<()>,
    }

    impl Station {
        pub fn new(shape: Shape) -> Self {
            Self { shape, execute: |order, trials| block_on(order.perform(trials)), worker: None }
        }

        pub(in crate::tuning) async fn perform(&mut self, order: Order) -> Result<Sample, Fault> {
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
        use decider_model::{Format, ModelConfig, Variant};
        use futures_lite::future::poll_once;

        use super::*;

        /// A check hangs, a sample of no work panics, and any other sample succeeds.
        fn planted(order: Order, _: &mut Trials) -> Result<Sample, Fault> {
            match order.flops {
                None => loop {
                    thread::park();
                },
                Some(0.0) => panic!("planted"),
                Some(flops) => Ok(Sample { flops, time: Default::default() }),
            }
        }

        #[test]
        fn trials_go_on_after_one_that_panics_and_one_that_hangs() {
            let shape = Shape::of(&ModelConfig::qwen3_5_2b(), Format::Q4);
            let mut station = Station { execute: planted, ..Station::new(shape) };
            let order = |flops| Order { variant: Variant::DEFAULT, flops };
            let panicked = Err(Fault::Failed("its runtime panicked".to_owned()));
            assert_eq!(block_on(station.perform(order(Some(0.0)))), panicked);
            assert_eq!(block_on(station.perform(order(Some(1.0)))).unwrap().flops, 1.0);
            assert_eq!(block_on(poll_once(station.perform(order(None)))), None);
            station.abandon();
            assert_eq!(block_on(station.perform(order(Some(2.0)))).unwrap().flops, 2.0);
            station.close();
        }
    }
}
