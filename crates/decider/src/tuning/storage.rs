//! The file of tuning results. No failure to read or write it ever fails a load.

use std::any::Any;
use std::io;
use std::sync::Arc;

use decider_model::tuning::{Conditions, Ledger, Record};

use crate::Store;

/// The file's folder lies beside those of the models, and lists of models leave it out.
pub(crate) const FOLDER: &str = "tuning";
const FILE: &str = "tuning.json";

pub(super) struct Storage(Option<Arc<dyn Store>>);

impl Storage {
    pub fn new(store: Option<Arc<dyn Store>>) -> Self {
        Self(store)
    }

    /// `None` if there is no storage, or if a later release has written the file.
    pub async fn read(&self) -> Option<Ledger> {
        Ledger::parse(&self.0.as_ref()?.read(FOLDER, FILE).await.unwrap_or_default())
    }

    pub async fn find(&self, conditions: &Conditions) -> Option<Record> {
        self.read().await?.find(conditions).cloned()
    }

    /// Takes the lock that a writer must hold. It ends with its process, so whoever gets it knows
    /// that a trial which the file shows as running has crashed. `None` if it is taken and `waits`
    /// is not set.
    pub async fn lock(&self, waits: bool) -> io::Result<Option<Box<dyn Any>>> {
        let store = self.0.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        if waits {
            store.lock(FOLDER, &|| ()).await.map(Some)
        } else {
            store.try_lock(FOLDER).await
        }
    }

    /// Rewrites the file, and says whether that worked.
    pub async fn update(&self, change: impl FnOnce(&mut Ledger)) -> bool {
        let Some((store, mut ledger)) = self.0.as_ref().zip(self.read().await) else {
            return false;
        };
        change(&mut ledger);
        store.write(FOLDER, FILE, 0, &ledger.to_bytes()).await.is_ok()
    }
}
