//! In a browser, trials share the worker with the load.

use decider_model::tuning::{Shape, Trials};

use super::{Order, Outcome};
use crate::Host;

pub(in crate::tuning) struct Station(Trials);

impl Station {
    pub fn new(shape: Shape, _: &Host) -> Self {
        Self(Trials::new(shape))
    }

    pub async fn is_isolated(&mut self) -> bool {
        false
    }

    pub async fn perform(&mut self, order: Order) -> Outcome {
        order.perform(&mut self.0).await
    }

    pub fn abandon(&mut self) {
        self.0.close();
    }

    pub fn close(&mut self) {
        self.0.close();
    }
}
