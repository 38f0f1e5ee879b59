//! The choice between a process and a thread for the trials.

use decider_model::tuning::{Fault, Shape};

use super::child::{Child, TrialCommand};
use super::thread::TrialThread;
use super::{Order, Outcome};
use crate::Host;

pub(in crate::tuning) struct Station {
    shape: Shape,
    site: Site,
}

enum Site {
    /// A command that has not been started yet.
    Untried(TrialCommand),
    /// A command that has worked, and its process unless that has ended. The thread never takes
    /// over from it, since the driver may just have crashed.
    Process(TrialCommand, Option<Child>),
    Thread(TrialThread),
}

impl Station {
    pub fn new(shape: Shape, host: &Host) -> Self {
        let on_thread = || Site::Thread(TrialThread::new(shape));
        Self { shape, site: host.trial_command.clone().map_or_else(on_thread, Site::Untried) }
    }

    /// Whether a trial that crashes leaves this process alive. The answer never changes.
    pub async fn is_isolated(&mut self) -> bool {
        if let Site::Untried(command) = &self.site {
            self.site = match Child::start(command).await {
                Some(child) => Site::Process(command.clone(), Some(child)),
                None => Site::Thread(TrialThread::new(self.shape)),
            };
        }
        matches!(self.site, Site::Process(..))
    }

    pub async fn perform(&mut self, order: Order) -> Outcome {
        self.is_isolated().await;
        match &mut self.site {
            Site::Process(command, running) => {
                // If this future is dropped or the process ends, the next order starts another.
                let mut child = match running.take() {
                    Some(child) => child,
                    None => Child::start(command).await.ok_or(Fault::NoDevice)?,
                };
                let outcome = child.perform(self.shape, order).await?;
                *running = Some(child);
                outcome
            }
            Site::Thread(thread) => thread.perform(order).await,
            Site::Untried(_) => Err(Fault::NoDevice),
        }
    }

    /// Gives up a trial whose future was dropped. A process has been killed by that already.
    pub fn abandon(&mut self) {
        if let Site::Thread(thread) = &mut self.site {
            thread.abandon();
        }
    }

    pub fn close(&mut self) {
        match &mut self.site {
            Site::Process(_, running) => running.take().into_iter().for_each(Child::close),
            Site::Thread(thread) => thread.close(),
            Site::Untried(_) => {}
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::process::{Command, Stdio};

    use decider_model::{Format, ModelConfig};
    use futures_lite::future::{block_on, poll_once};

    use super::super::Task;
    use super::super::service::build;
    use super::*;

    fn station(program: &str, script: &str) -> Station {
        let shape = Shape::of(&ModelConfig::qwen3_5_2b(), Format::Q4);
        Station { shape, site: Site::Untried(TrialCommand::new(program, ["-c", script])) }
    }

    /// A shell that does what the kernel's name says, and gives its process id as a sample's work.
    fn planted() -> Station {
        let script = r#"
            ulimit -c 0
            echo '{"ready": "BUILD"}'
            while read -r line; do
                case $line in
                    *crashes*) kill -SEGV $$ ;;
                    *is-terminated*) kill -TERM $$ ;;
                    *hangs*) exec sleep 100000 ;;
                    *works*) printf 'noise \377\n{"done": {"Ok": {"flops": %s, "time": [0, 1]}}}\n' $$ ;;
                    *close*) exit ;;
                esac
            done"#;
        station("sh", &script.replace("BUILD", &build()))
    }

    fn order(kernel: &str) -> Order {
        Order { kernel: kernel.to_owned(), task: Task::Check }
    }

    fn process_id(station: &mut Station) -> u32 {
        block_on(station.perform(order("works"))).unwrap().flops as u32
    }

    fn exists(id: u32) -> bool {
        let probe = format!("kill -0 {id}");
        Command::new("sh").args(["-c", &probe]).stderr(Stdio::null()).status().unwrap().success()
    }

    #[test]
    fn a_process_that_dies_or_hangs_is_replaced_and_none_is_left_behind() {
        let mut station = planted();
        assert!(block_on(station.is_isolated()));
        let first = process_id(&mut station);
        assert!(process_id(&mut station) == first && exists(first));
        assert_eq!(block_on(station.perform(order("crashes"))), Err(Fault::Crashed));
        assert_eq!(block_on(station.perform(order("is-terminated"))), Err(Fault::NoDevice));

        let hanging = process_id(&mut station);
        assert_eq!(block_on(poll_once(station.perform(order("hangs")))), None);
        station.abandon();
        let is_gone = |_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            !exists(hanging)
        };
        assert!((0..6000).any(is_gone));

        let last = process_id(&mut station);
        station.close();
        assert!(!exists(first) && !exists(last));
    }

    #[test]
    fn the_thread_stands_in_for_a_command_that_is_missing_silent_or_of_another_build() {
        let other_build = r#"echo '{"ready": "0.0.0"}'; read -r line"#;
        for (program, script) in [("/no/such/program", ""), ("sh", "exit 2"), ("sh", other_build)] {
            let mut station = station(program, script);
            assert!(!block_on(station.is_isolated()));
            let outcome = block_on(station.perform(order("works")));
            let is_refusal = |reason: &String| reason.contains("no variant is called");
            assert!(matches!(&outcome, Err(Fault::Failed(it)) if is_refusal(it)), "{outcome:?}");
            station.close();
        }
    }
}
