//! The wgpu buffers behind burn's tensors. Asking CubeCL for one is a round trip to its thread, so
//! each is asked for once, and those of activations are used again from pass to pass.

use std::collections::HashMap;

use burn_wgpu::{AutoCompiler, WgpuResource};
use cubecl::client::Client;
use cubecl::server::Handle;
use cubecl::wgpu::WgpuServer;

/// The smallest buffer. Sizes are rounded up to powers of two, so that prompts of many lengths
/// share buffers and bind groups.
const SMALLEST: usize = 64 << 10;

/// Identifies an allocation, and the offset of a tensor in it. An id is never reused.
pub(super) type BufferId = (usize, u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Written by kernels, so the next dispatch may have it as soon as its tensor is dropped.
    Activation,
    /// Written by the host. Such a write runs before every dispatch that is not yet submitted, so
    /// the buffer cannot be reused until the next submission.
    Table,
}

struct Known {
    /// A clone of CubeCL's handle. When it is the only one left, no tensor uses the buffer.
    handle: Handle,
    resource: WgpuResource,
    /// Keeps CubeCL from moving the allocation.
    _pin: Box<dyn Send>,
    /// The buffer's role, or `None` if it belongs to one of burn's own tensors and is not reused
    /// here.
    role: Option<Role>,
}

pub(super) struct Buffers {
    client: Client,
    known: HashMap<BufferId, Known>,
    /// The buffers made here, by role and size, oldest first.
    own: HashMap<(usize, bool), Vec<BufferId>>,
    /// Tables written or bound since the last submission.
    written: Vec<BufferId>,
}

impl Buffers {
    pub fn new(client: Client) -> Self {
        Self { client, known: HashMap::new(), own: HashMap::new(), written: Vec::new() }
    }

    /// An unused buffer of at least `bytes`. If it could not be allocated, [`find`](Self::find) fails.
    pub fn take(&mut self, role: Role, bytes: usize) -> Handle {
        let size = bytes.max(SMALLEST).next_power_of_two();
        let class = (size, role == Role::Table);
        let mut candidates = self.own.get(&class).into_iter().flatten();
        let unused =
            candidates.find(|id| self.known[id].handle.can_mut() && !self.written.contains(id));
        match unused {
            Some(id) => self.known[id].handle.clone(),
            None => {
                let handle =
                    self.client.memory_dedicated_allocation((), |()| self.client.empty(size));
                if let Ok(id) = self.find(&handle) {
                    self.known.entry(id).and_modify(|known| known.role = Some(role));
                    self.own.entry(class).or_default().push(id);
                }
                handle
            }
        }
    }

    /// The id of the buffer behind `handle`, which is pinned at least until the next
    /// [`release`](Self::release).
    pub fn find(&mut self, handle: &Handle) -> Result<BufferId, String> {
        let id = id_of(handle);
        if !self.known.contains_key(&id) {
            let pinned = self.client.get_resource::<WgpuServer<AutoCompiler>>(handle.clone());
            let pinned = pinned.map_err(|error| error.to_string())?;
            let resource = pinned.resource().clone();
            let known =
                Known { handle: handle.clone(), resource, _pin: Box::new(pinned), role: None };
            self.known.insert(id, known);
        }
        if self.known[&id].role == Some(Role::Table) && !self.written.contains(&id) {
            self.written.push(id);
        }
        Ok(id)
    }

    pub fn resource(&self, id: BufferId) -> &WgpuResource {
        &self.known[&id].resource
    }

    /// Gives burn back the buffers of dropped tensors, and returns their ids. Call it after a
    /// submission.
    pub fn release(&mut self) -> Vec<BufferId> {
        self.written.clear();
        let dropped =
            self.known.extract_if(|_, known| known.role.is_none() && known.handle.can_mut());
        dropped.map(|(id, _)| id).collect()
    }
}

fn id_of(handle: &Handle) -> BufferId {
    (handle.memory.descriptor().id.value, handle.offset_start.unwrap_or(0))
}
