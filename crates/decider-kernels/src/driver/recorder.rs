//! Issues dispatches straight to wgpu, on the buffers of burn's tensors.
//!
//! CubeCL's own launch makes a new bind group and checks every buffer for each dispatch, which in
//! a browser takes longer than a fast GPU needs for the whole pass. Passes repeat the same
//! dispatches on the same buffers, so here bind groups are kept, and all uniforms go in one write.

use std::collections::HashMap;

use cubecl::MemoryScope;
use cubecl::client::Client;
use cubecl::server::Handle;

use super::buffers::{BufferId, Buffers, Role};
use super::timer::Timer;
use crate::Activity;
use crate::shader::Shader;

/// WebGPU's default limit of storage buffers in a shader.
pub(crate) const MAX_BUFFERS: usize = 8;
/// Dispatches that may wait, each with its own slot of the uniform buffer.
pub(super) const MAX_PENDING: usize = 512;
/// Bytes from one slot to the next: WebGPU's default alignment.
const SLOT_BYTES: usize = 256;
/// Workgroups in one submission: about 120 tokens through the 2B model. Drivers end a submission
/// that takes seconds.
const SUBMISSION: u64 = 150_000;
/// A model needs one for each dispatch and size class. More than this are forgotten together.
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
}

pub(crate) struct Recorder {
    pub activity: Activity,
    /// The most workgroups in one submission.
    pub submission: u64,
    client: Client,
    device: wgpu::Device,
    queue: wgpu::Queue,
    buffers: Buffers,
    pipelines: HashMap<Shader, wgpu::ComputePipeline>,
    bind_groups: HashMap<Bindings, wgpu::BindGroup>,
    pending: Vec<Dispatch>,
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
    pub(super) fn new(client: Client, device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let uniform_buffer = device.create_buffer(&wgpu::BufferDescriptor {
            label: Some("uniforms"),
            size: (MAX_PENDING * SLOT_BYTES) as u64,
            usage: wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        Self {
            activity: Activity::default(),
            submission: SUBMISSION,
            client: client.clone(),
            device,
            queue,
            buffers: Buffers::new(client),
            pipelines: HashMap::new(),
            bind_groups: HashMap::new(),
            pending: Vec::new(),
            uniforms: Vec::new(),
            uniform_buffer,
            timer: None,
            fault: None,
        }
    }

    pub(super) fn client(&self) -> Client {
        self.client.clone()
    }

    /// The first failure of CubeCL's. Those of wgpu go to the device's handler.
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

    /// A buffer that begins with `bytes`.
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
        });
        self.activity.dispatches += 1;
    }

    /// Hands the GPU what burn has issued, and then what was recorded here.
    pub fn submit(&mut self) {
        if let Err(error) = self.client.flush() {
            self.fail(error.to_string());
        }
        if !self.pending.is_empty() {
            self.queue.write_buffer(&self.uniform_buffer, 0, &self.uniforms);
            for commands in self.encode() {
                self.queue.submit([commands]);
            }
            self.pending.clear();
            self.uniforms.clear();
        }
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

    fn encode(&mut self) -> Vec<wgpu::CommandBuffer> {
        let mut commands = Vec::new();
        let (mut slots, mut workgroups) = (0.., 0);
        let same_submission = |_: &Dispatch, next: &Dispatch| {
            workgroups += next.groups.iter().map(|&count| u64::from(count)).product::<u64>();
            let fits = workgroups <= self.submission;
            workgroups *= u64::from(fits);
            fits
        };
        for dispatches in self.pending.chunk_by(same_submission) {
            let mut encoder = self.device.create_command_encoder(&Default::default());
            // Timestamps are taken only at the ends of a compute pass.
            let per_pass = if self.timer.is_some() { 1 } else { dispatches.len() };
            for (dispatches, index) in dispatches.chunks(per_pass).zip(&mut slots) {
                let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
                    label: None,
                    timestamp_writes: self.timer.as_ref().map(|timer| timer.around(index)),
                });
                for Dispatch { shader, bind_group, groups: [x, y, z] } in dispatches {
                    pass.set_pipeline(&self.pipelines[shader]);
                    pass.set_bind_group(0, bind_group, &[]);
                    pass.dispatch_workgroups(*x, *y, *z);
                }
            }
            commands.push(encoder.finish());
        }
        if let Some(timer) = &mut self.timer {
            let names = self.pending.iter().map(|dispatch| dispatch.shader.name()).collect();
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
            let source = wgpu::ShaderSource::Wgsl(shader.source().into());
            // The counter that naga adds to every loop keeps Metal's compiler from optimizing it.
            let checks = wgpu::ShaderRuntimeChecks {
                force_loop_bounding: false,
                ..wgpu::ShaderRuntimeChecks::checked()
            };
            let descriptor = wgpu::ShaderModuleDescriptor { label, source };
            // SAFETY: every loop of the shaders counts up to a bound that the host gives.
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
