//! The flag that a matrix product raises when a value is too large for its f16 tiles.

use std::sync::{Mutex, MutexGuard, PoisonError};

use cubecl::client::Client;
use cubecl::server::Handle;

use super::read::Read;

/// One `u32` on the GPU. It is allocated when a product first needs it.
#[derive(Debug, Default)]
pub(crate) struct OverflowFlag(Mutex<Option<Handle>>);

impl OverflowFlag {
    pub fn buffer(&self, client: &Client) -> Handle {
        let lowered =
            || client.memory_dedicated_allocation((), |()| client.create_from_slice(&[0; 4]));
        self.handle().get_or_insert_with(lowered).clone()
    }

    /// Starts reading the flag. Returns `None` if no product has been given its buffer.
    pub(super) fn read(&self, client: &Client) -> Option<Read<bool>> {
        let (handle, client) = (self.handle().clone()?, client.clone());
        Some(Read::new(async move {
            let read = client.read_async(vec![handle]).await.map_err(|error| error.to_string())?;
            Ok(read.iter().any(|bytes| bytes.iter().any(|&byte| byte != 0)))
        }))
    }

    /// Gives up the buffer, so that the next product gets one that holds zero.
    pub(super) fn lower(&self) {
        *self.handle() = None;
    }

    fn handle(&self) -> MutexGuard<'_, Option<Handle>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
