//! The time that each dispatch takes, by the GPU's own clock.

use std::time::Duration;

use cubecl::client::Client;
use cubecl::server::Handle;

use super::buffers::Buffers;
use super::recorder::MAX_PENDING;
use crate::activity::Samples;

/// Each dispatch has two timestamps of 64 bits: its start and its end.
const BYTES_PER_DISPATCH: usize = 16;

pub(crate) struct Timer {
    client: Client,
    queries: wgpu::QuerySet,
    resolved: wgpu::Buffer,
    nanoseconds_per_tick: f64,
    /// For each submission: its dispatches' names, and their timestamps.
    collected: Vec<(Vec<&'static str>, Handle)>,
}

impl Timer {
    /// A timer, or `None` if the device has no timestamp queries.
    pub(super) fn new(client: &Client, device: &wgpu::Device, queue: &wgpu::Queue) -> Option<Self> {
        device.features().contains(wgpu::Features::TIMESTAMP_QUERY).then(|| Self {
            client: client.clone(),
            queries: device.create_query_set(&wgpu::QuerySetDescriptor {
                label: None,
                ty: wgpu::QueryType::Timestamp,
                count: 2 * MAX_PENDING as u32,
            }),
            resolved: device.create_buffer(&wgpu::BufferDescriptor {
                label: Some("timestamps"),
                size: (MAX_PENDING * BYTES_PER_DISPATCH) as u64,
                usage: wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC,
                mapped_at_creation: false,
            }),
            nanoseconds_per_tick: queue.get_timestamp_period().into(),
            collected: Vec::new(),
        })
    }

    pub(super) fn around(&self, dispatch: u32) -> wgpu::ComputePassTimestampWrites<'_> {
        wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: Some(2 * dispatch),
            end_of_pass_write_index: Some(2 * dispatch + 1),
        }
    }

    /// The commands that copy the timestamps of the dispatches `names` to a buffer, to be read
    /// later.
    pub(super) fn collect(
        &mut self,
        names: Vec<&'static str>,
        device: &wgpu::Device,
        buffers: &mut Buffers,
    ) -> Result<wgpu::CommandBuffer, String> {
        let bytes = names.len() * BYTES_PER_DISPATCH;
        let handle = self.client.empty(bytes);
        let id = buffers.find(&handle)?;
        let kept = buffers.resource(id);
        let mut encoder = device.create_command_encoder(&Default::default());
        encoder.resolve_query_set(&self.queries, 0..2 * names.len() as u32, &self.resolved, 0);
        encoder.copy_buffer_to_buffer(&self.resolved, 0, &kept.buffer, kept.offset, bytes as u64);
        self.collected.push((names, handle));
        Ok(encoder.finish())
    }

    pub async fn read(self) -> Result<Samples, String> {
        let mut samples = Vec::new();
        for (names, handle) in self.collected {
            let read =
                self.client.read_async(vec![handle]).await.map_err(|error| error.to_string())?;
            let ticks: Vec<[u64; 2]> = bytemuck::pod_collect_to_vec(&read[0]);
            samples.extend(names.into_iter().zip(ticks).map(|(name, [start, end])| {
                let nanoseconds = end.saturating_sub(start) as f64 * self.nanoseconds_per_tick;
                (name, Duration::from_nanos(nanoseconds as u64))
            }));
        }
        Ok(samples)
    }
}
