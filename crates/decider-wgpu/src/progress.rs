//! The library's events on the terminal: a bar for each phase, and notices above it.

use std::sync::{Arc, Mutex, PoisonError};

use decider::{Event, Phase};
use indicatif::ProgressBar;

use crate::terminal;

/// The bar of the current phase. Clones share it.
#[derive(Clone, Default)]
struct Progress(Arc<Mutex<Option<(Phase, ProgressBar)>>>);

impl Progress {
    fn show(&self, event: Event) {
        let mut shown = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match event {
            Event::Notice { message, .. } => {
                let print = || terminal::notice(terminal::printable_lines(&message));
                shown.as_ref().map_or_else(print, |(_, bar)| bar.suspend(print));
            }
            Event::Progress { phase: Phase::Wait, .. } => {
                terminal::notice("Waiting for another process, which is preparing this model");
            }
            // Tuning a GPU has no steps to count, and ends with a notice.
            Event::Progress { phase: Phase::Tune, .. } => {}
            Event::Progress { phase, done, total } => {
                // A stored file and a downloaded one move the same bar.
                let phase = if phase == Phase::Download { Phase::Load } else { phase };
                shown.take_if(|(earlier, _)| *earlier != phase || done >= total);
                if done < total {
                    shown
                        .get_or_insert_with(|| (phase.clone(), bar(phase, total)))
                        .1
                        .set_position(done);
                }
            }
            _ => {}
        }
    }

    /// Clears a bar that an error or a last step has left.
    fn clear(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

fn bar(phase: Phase, total: u64) -> ProgressBar {
    match phase {
        Phase::Fetch(file) => terminal::progress_bar(file, total, true),
        Phase::Calibrate => terminal::progress_bar("Calibrating", total, false),
        Phase::Convert => terminal::progress_bar("Converting", total, false),
        Phase::Record => terminal::progress_bar("Recording answers", total, false),
        _ => terminal::progress_bar("Loading", total, true),
    }
}

/// Runs `work` on `loader` with its events shown.
pub fn showing<T>(loader: decider::Loader, work: impl FnOnce(&decider::Loader) -> T) -> T {
    let progress = Progress::default();
    let listener = progress.clone();
    let outcome = work(&loader.on_event(move |event| listener.show(event)));
    progress.clear();
    outcome
}
