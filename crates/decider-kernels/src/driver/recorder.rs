//! Issues dispatches straight to wgpu, on the buffers of burn's tensors.
//!
//! CubeCL's own launch makes a new bind group and checks every buffer for each dispatch, which in
//! a browser takes longer than a fast GPU needs for the whole pass. Passes repeat the same
//! dispatches on the same buffers, so here bind groups are kept, and all uniforms go in one write.

use std::collections::HashMap;
use std::ops::Range;

use cubecl::MemoryScope;
use cubecl::client::Client;
use cubecl::server::Handle;
use web_time::Instant;

use super::buffers::{BufferId, Buffers, Role};
use super::pace::Pace;
use super::timer::Timer;
use crate::Activity;
use crate::shader::Shader;

/// WebGPU's default limit of storage buffers in a shader.
pub(crate) const MAX_BUFFERS: usize = 8;
/// The most dispatches that may wait, each with its own slot of the uniform buffer. A pass of any
/// model has fewer, and WebGPU's largest query set holds two timestamps for each.
pub(super) const MAX_PENDING: usize = 2048;
/// Bytes from one slot to the next: WebGPU's default alignment.
const SLOT_BYTES: usize = 256;
/// The size at which the cache of bind groups is emptied. A model needs one for each dispatch and
/// class of buffer size.
const MAX_BIND_GROUPS: usize = 8192;

#[derive(Debug, PartialEq, Eq, Hash)]
struct Bindings {
    shader: Shader,
    slot: usize,
    buffers: Vec<BufferId>,
}

struct Dispatch {
    shader: Shader,
    bind_group: wgpu::BindGroup,
    groups: [u32; 3],
    flops: f64,
}

/// Submissions that were sent together, and that the host then waits for.
pub(super) struct Batch {
    sent: Instant,
    dispatches: usize,
    flops: f64,
    /// Whether its time may include a shader's compilation, which drivers put off until first use.
    is_cold: bool,
    /// Whether no dispatch was left for another batch.
    pub is_last: bool,
}

pub(crate) struct Recorder {
    pub activity: Activity,
    pub(super) pace: Pace,
    /// Replacements `(from, to)` that tests make in the source of shaders.
    pub(super) edits: Vec<(String, String)>,
    client: Client,
    device: wgpu::Device,
    queue: wgpu::Queue,
    buffers: Buffers,
    pipelines: HashMap<Shader, wgpu::ComputePipeline>,
    bind_groups: HashMap<Bindings, wgpu::BindGroup>,
    /// The recorded dispatches. Each one's index is its slot of the uniform buffer.
    pending: Vec<Dispatch>,
    /// How many of `pending` the GPU already has.
    sent: usize,
    /// Whether any of `pending` is the first use of its shader.
    is_cold: bool,
    uniforms: Vec<u8>,
    uniform_buffer: wgpu::Buffer,
    timer: Option<Timer>,
    fault: Option<String>,
}

impl std::fmt::Debug for Recorder {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Recorder").field("activity", &self.activity).finish_non_exhaustive()
    }
}

impl Recorder {
    /// `client` was set up on `device` and `queue`.
    pub(super) fn new(
        client: Client,
        device: wgpu::Device,
        queue: wgpu::Queue,
        pace: Pace,
    ) -> Self {
        let uniform_buffer = device.create_buffer(&wgpu::BufferDescriptor {
            label: Some("uniforms"),
            size: (MAX_PENDING * SLOT_BYTES) as u64,
            usage: wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        Self {
            activity: Activity::default(),
            pace,
            edits: Vec::new(),
            client: client.clone(),
            device,
            queue,
            buffers: Buffers::new(client),
            pipelines: HashMap::new(),
            bind_groups: HashMap::new(),
            pending: Vec::new(),
            sent: 0,
            is_cold: false,
            uniforms: Vec::new(),
            uniform_buffer,
            timer: None,
            fault: None,
        }
    }

    pub(super) fn client(&self) -> Client {
        self.client.clone()
    }

    /// The first error that CubeCL reported. wgpu's errors go to the device's handler instead.
    pub fn fault(&self) -> Option<String> {
        self.fault.clone()
    }

    pub fn reserved_bytes(&self) -> u64 {
        self.client.memory_report(MemoryScope::Device).usage().bytes_reserved
    }

    pub fn start_timing(&mut self) {
        self.submit();
        self.timer = Timer::new(&self.client, &self.device, &self.queue);
    }

    pub fn stop_timing(&mut self) -> Option<Timer> {
        self.submit();
        self.timer.take()
    }

    pub fn activation(&mut self, bytes: usize) -> Handle {
        self.buffers.take(Role::Activation, bytes)
    }

    /// A buffer with `bytes` uploaded to its start.
    pub fn table(&mut self, bytes: &[u8]) -> Handle {
        let handle = self.buffers.take(Role::Table, bytes.len());
        if let Ok(id) = self.buffers.find(&handle) {
            let resource = self.buffers.resource(id);
            self.queue.write_buffer(&resource.buffer, resource.offset, bytes);
        }
        handle
    }

    /// Notes a dispatch for the next submission. `params` is the uniform struct of `shader`.
    pub fn record(
        &mut self,
        shader: Shader,
        handles: Vec<Handle>,
        groups: [usize; 3],
        params: &[u8],
        flops: f64,
    ) {
        if self.pending.len() == MAX_PENDING {
            self.submit();
        }
        let buffers = match handles.iter().map(|handle| self.buffers.find(handle)).collect() {
            Ok(buffers) => buffers,
            Err(error) => return self.fail(error),
        };
        let slot = self.pending.len();
        let bind_group = self.bind_group(Bindings { shader, slot, buffers });
        self.uniforms.extend(params);
        self.uniforms.resize((slot + 1) * SLOT_BYTES, 0);
        self.pending.push(Dispatch {
            shader,
            bind_group,
            groups: groups.map(|count| count as u32),
            flops,
        });
        self.activity.dispatches += 1;
    }

    /// Hands the GPU what burn has issued, and then all that was recorded here, without waiting.
    pub fn submit(&mut self) {
        while !self.send_batch().is_last {}
    }

    /// Hands the GPU what burn has issued, and then as much of what was recorded as it may have at
    /// once. The rest keeps its buffers, and stays ahead of anything that is recorded later.
    pub(super) fn send_batch(&mut self) -> Batch {
        if let Err(error) = self.client.flush() {
            self.fail(error.to_string());
        }
        let first = self.sent;
        let counts = self.pace.batch(self.pending[first..].iter().map(|dispatch| dispatch.flops));
        let end = first + counts.iter().sum::<usize>();
        let batch = Batch {
            sent: Instant::now(),
            dispatches: end - first,
            flops: self.pending[first..end].iter().map(|dispatch| dispatch.flops).sum(),
            is_cold: self.is_cold,
            is_last: end == self.pending.len(),
        };
        if first < end {
            let uniforms = &self.uniforms[first * SLOT_BYTES..end * SLOT_BYTES];
            self.queue.write_buffer(&self.uniform_buffer, (first * SLOT_BYTES) as u64, uniforms);
        }
        for count in counts {
            let commands = self.encode(self.sent..self.sent + count);
            self.queue.submit(commands);
            self.sent += count;
            self.activity.submissions += 1;
        }
        if batch.is_last {
            self.clear();
        }
        batch
    }

    /// Updates the counters and the rate. Call it once the GPU is known to have finished `batch`.
    pub(super) fn finished(&mut self, batch: &Batch) {
        let time = batch.sent.elapsed();
        self.activity.pauses += u64::from(!batch.is_last);
        if batch.is_cold || batch.dispatches == 0 {
            return;
        }
        self.pace.observe(batch.flops, time);
        if batch.dispatches > 1 {
            self.activity.longest_batch = self.activity.longest_batch.max(time);
        }
    }

    /// Frees the slots and the buffers of the dispatches, all of which have been sent.
    fn clear(&mut self) {
        self.pending.clear();
        self.uniforms.clear();
        (self.sent, self.is_cold) = (0, false);
        let released = self.buffers.release();
        if self.bind_groups.len() > MAX_BIND_GROUPS {
            self.bind_groups.clear();
        } else if !released.is_empty() {
            self.bind_groups.retain(|key, _| !key.buffers.iter().any(|id| released.contains(id)));
        }
    }

    fn fail(&mut self, error: String) {
        self.fault.get_or_insert(error);
    }

    /// The commands of one submission, which holds the dispatches in `slots`.
    fn encode(&mut self, slots: Range<usize>) -> Vec<wgpu::CommandBuffer> {
        let dispatches = &self.pending[slots];
        let mut encoder = self.device.create_command_encoder(&Default::default());
        // Timestamps are taken only at the ends of a compute pass.
        let per_pass = if self.timer.is_some() { 1 } else { dispatches.len() };
        for (dispatches, index) in dispatches.chunks(per_pass).zip(0..) {
            let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
                label: None,
                timestamp_writes: self.timer.as_ref().map(|timer| timer.around(index)),
            });
            for Dispatch { shader, bind_group, groups: [x, y, z], .. } in dispatches {
                pass.set_pipeline(&self.pipelines[shader]);
                pass.set_bind_group(0, bind_group, &[]);
                pass.dispatch_workgroups(*x, *y, *z);
            }
        }
        let mut commands = vec![encoder.finish()];
        if let Some(timer) = &mut self.timer {
            let names = dispatches.iter().map(|dispatch| dispatch.shader.name()).collect();
            match timer.collect(names, &self.device, &mut self.buffers) {
                Ok(collect) => commands.push(collect),
                Err(error) => self.fail(error),
            }
        }
        commands
    }

    fn bind_group(&mut self, bindings: Bindings) -> wgpu::BindGroup {
        if let Some(known) = self.bind_groups.get(&bindings) {
            return known.clone();
        }
        let layout = self.pipeline(bindings.shader).get_bind_group_layout(0);
        let uniforms = wgpu::BindingResource::Buffer(wgpu::BufferBinding {
            buffer: &self.uniform_buffer,
            offset: (bindings.slot * SLOT_BYTES) as u64,
            size: wgpu::BufferSize::new(SLOT_BYTES as u64),
        });
        let storage = bindings.buffers.iter().map(|&id| self.buffers.resource(id));
        let resources = storage.map(|resource| resource.as_wgpu_bind_resource()).chain([uniforms]);
        let entries: Vec<_> = (0..)
            .zip(resources)
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
            .collect();
        let descriptor =
            wgpu::BindGroupDescriptor { label: None, layout: &layout, entries: &entries };
        let bind_group = self.device.create_bind_group(&descriptor);
        self.bind_groups.insert(bindings, bind_group.clone());
        bind_group
    }

    fn pipeline(&mut self, shader: Shader) -> &wgpu::ComputePipeline {
        self.pipelines.entry(shader).or_insert_with(|| {
            self.activity.shaders += 1;
            let label = Some(shader.name());
            self.is_cold = true;
            let edit = |source: String, (from, to): &(String, String)| source.replace(from, to);
            let source =
                wgpu::ShaderSource::Wgsl(self.edits.iter().fold(shader.source(), edit).into());
            // The counter that naga adds to every loop keeps Metal's compiler from optimizing it.
            let checks = wgpu::ShaderRuntimeChecks {
                force_loop_bounding: false,
                bounds_checks: !matches!(shader, Shader::Matmul(product) if product.unchecked),
                ..wgpu::ShaderRuntimeChecks::checked()
            };
            let descriptor = wgpu::ShaderModuleDescriptor { label, source };
            // SAFETY: every loop of the shaders counts up to a bound that the host gives. A
            // product is unchecked only where its launch has proven its indices from the shapes.
            let module = unsafe { self.device.create_shader_module_trusted(descriptor, checks) };
            self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: None,
                module: &module,
                entry_point: Some("main"),
                compilation_options: wgpu::PipelineCompilationOptions {
                    // No shader reads workgroup memory that it has not written.
                    zero_initialize_workgroup_memory: false,
                    ..Default::default()
                },
                cache: None,
            })
        })
    }
}
