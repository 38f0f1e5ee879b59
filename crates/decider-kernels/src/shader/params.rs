//! The uniforms of each shader, field for field as the `Params` struct of its `.wgsl` file has them.
//!
//! Shaders read four floats at a time, so widths are counted in `fours`. A flag is 0 or 1.

use bytemuck::{Pod, Zeroable};

/// A width in floats, as a count of `vec4<f32>`.
pub(crate) fn fours(floats: usize) -> u32 {
    (floats / 4) as u32
}

#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Norm {
    pub fours: u32,
    pub eps: f32,
    pub splits: u32,
    pub branch_eps: f32,
    pub scale: f32,
}

#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Pointwise {
    pub fours: u32,
    pub biased: u32,
    pub activation: u32,
    pub combine: u32,
    pub operand_fours: u32,
    pub operand_first: u32,
    pub scale: f32,
}

#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct CopyRows {
    pub fours: u32,
}

#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Matmul {
    pub tokens: u32,
    pub blocks: u32,
    pub rows: u32,
    pub scales: u32,
    pub first_row: u32,
    pub outputs: u32,
    pub gated: u32,
    pub activation: u32,
    pub expert_rows: u32,
    pub slots_per_row: u32,
}

#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Routing {
    pub tokens: u32,
    pub experts: u32,
    pub top_k: u32,
    pub fours: u32,
}

#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct AttentionInputs {
    pub heads: u32,
    pub kv_heads: u32,
    pub head_dim: u32,
    pub query_stride: u32,
    pub rotary_dim: u32,
    pub eps: f32,
    pub width: u32,
    pub query_scale: f32,
    pub norms_values: u32,
}

#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Attention {
    pub heads: u32,
    pub kv_heads: u32,
    pub reads_only: u32,
    pub window: u32,
    pub projected_fours: u32,
}

#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct DeltaNetInputs {
    pub hidden_fours: u32,
    pub key_heads: u32,
    pub value_heads: u32,
    pub key_fours: u32,
    pub value_fours: u32,
}

#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct DeltaRule {
    pub heads: u32,
    pub value_dim: u32,
    pub slot_fours: u32,
}

#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct GatedNorm {
    pub heads: u32,
    pub fours: u32,
    pub conv_fours: u32,
    pub eps: f32,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The `name: type` pairs between the first braces of `text`.
    fn fields(text: &str) -> Vec<String> {
        let body = &text[text.find('{').unwrap() + 1..text.find('}').unwrap()];
        let code: String = body.lines().filter(|line| !line.trim().starts_with("//")).collect();
        code.split_terminator(',').map(|field| field.trim().to_owned()).collect()
    }

    fn assert_mirrors<P: Pod + std::fmt::Debug>(wgsl: &str) {
        // A zero prints as `0.0` in an f32 and as `0` in a u32.
        let rust = format!("{:?}", P::zeroed()).replace(": 0.0", ": f32").replace(": 0", ": u32");
        let expected = fields(&wgsl[wgsl.find("struct Params").unwrap()..]);
        assert_eq!((size_of::<P>(), fields(&rust)), (4 * expected.len(), expected));
    }

    #[test]
    fn each_struct_has_the_fields_of_its_shader() {
        assert_mirrors::<Norm>(include_str!("wgsl/norm.wgsl"));
        assert_mirrors::<Pointwise>(include_str!("wgsl/pointwise.wgsl"));
        assert_mirrors::<CopyRows>(include_str!("wgsl/copy_rows.wgsl"));
        assert_mirrors::<Matmul>(include_str!("wgsl/matmul.wgsl"));
        assert_mirrors::<Routing>(include_str!("wgsl/routing.wgsl"));
        assert_mirrors::<AttentionInputs>(include_str!("wgsl/attention_inputs.wgsl"));
        assert_mirrors::<Attention>(include_str!("wgsl/attention.wgsl"));
        assert_mirrors::<DeltaNetInputs>(include_str!("wgsl/delta_net_inputs.wgsl"));
        assert_mirrors::<DeltaRule>(include_str!("wgsl/delta_rule.wgsl"));
        assert_mirrors::<GatedNorm>(include_str!("wgsl/gated_norm.wgsl"));
    }
}
