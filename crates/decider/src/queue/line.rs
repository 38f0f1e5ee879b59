//! The calls that wait: highest priority first, and oldest first among equals.

use std::collections::VecDeque;

use async_channel::Receiver;

use super::ticket::Task;

pub(super) struct Line {
    incoming: Receiver<Task>,
    pub waiting: VecDeque<Task>,
}

impl Line {
    pub fn new(incoming: Receiver<Task>) -> Self {
        Self { incoming, waiting: VecDeque::new() }
    }

    /// Waits until there is a call. Returns `false` if no more can come.
    pub async fn wait(&mut self) -> bool {
        if self.waiting.is_empty() {
            let Ok(first) = self.incoming.recv().await else { return false };
            self.add(first);
        }
        true
    }

    /// Takes in the calls that have come, and drops those that nobody waits for.
    pub fn admit(&mut self) {
        while let Ok(task) = self.incoming.try_recv() {
            self.add(task);
        }
        self.waiting.retain(|task| !task.is_abandoned());
    }

    /// Puts `task` behind all others of its priority.
    pub fn add(&mut self, task: Task) {
        let place = self.waiting.partition_point(|other| other.priority() >= task.priority());
        self.waiting.insert(place, task);
    }

    /// Whether a call waits that would get a turn before one of `priority` got its next.
    pub fn has_rival(&self, priority: f64) -> bool {
        self.waiting.front().is_some_and(|task| task.priority() >= priority)
    }
}
