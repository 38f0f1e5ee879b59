//! Which of the cooperative variants an adapter can run. No browser has them.

use wgpu::{CooperativeScalarType, Features};

/// The features that a device must be opened with to run the cooperative variants.
pub(super) const FEATURES: Features =
    Features::SHADER_F16.union(Features::SUBGROUP).union(Features::EXPERIMENTAL_COOPERATIVE_MATRIX);
/// The workgroup memory to ask for. Those variants' tiles and staged sums take up to 23 KiB.
pub(super) const WORKGROUP_BYTES: u32 = 32 << 10;

/// An adapter's matrix units. The default has none.
#[derive(Debug, Default)]
pub(super) struct MatrixUnits {
    /// The sizes `n` for which the units multiply `n × n` matrices of f16 into f32.
    pub sides: Vec<usize>,
    /// Threads in the widest subgroup.
    pub subgroup: usize,
}

impl MatrixUnits {
    pub fn of(adapter: &wgpu::Adapter) -> Option<Self> {
        let info = adapter.get_info();
        // wgpu reports one range of subgroup sizes for all of Metal, but every Metal GPU with
        // matrix units has subgroups of 32.
        let subgroup =
            if info.backend == wgpu::Backend::Metal { 32 } else { info.subgroup_max_size };
        if !adapter.features().contains(FEATURES)
            || adapter.limits().max_compute_workgroup_storage_size < WORKGROUP_BYTES
            || ![4, 8, 16, 32, 64].contains(&subgroup)
        {
            return None;
        }
        let shapes = adapter.cooperative_matrix_properties();
        let is_offered = |&side: &usize| {
            shapes.iter().any(|shape| {
                [shape.m_size, shape.n_size, shape.k_size] == [side as u32; 3]
                    && shape.ab_type == CooperativeScalarType::F16
                    && shape.cr_type == CooperativeScalarType::F32
            })
        };
        let sides: Vec<_> = [8, 16].into_iter().filter(is_offered).collect();
        (!sides.is_empty()).then_some(Self { sides, subgroup: subgroup as usize })
    }

    /// `plain`, with what the cooperative variants need as well.
    pub fn descriptor<'a>(plain: &wgpu::DeviceDescriptor<'a>) -> wgpu::DeviceDescriptor<'a> {
        let mut descriptor = plain.clone();
        descriptor.required_features |= FEATURES;
        descriptor.required_limits.max_compute_workgroup_storage_size = WORKGROUP_BYTES;
        // SAFETY: wgpu asks for this consent because its support for cooperative matrices is new.
        // Only the shaders of the cooperative variants use them, within their workgroup's arrays.
        descriptor.experimental_features = unsafe { wgpu::ExperimentalFeatures::enabled() };
        descriptor
    }
}
