//! A list of the shaders, for tools that compile them for GPUs that are not at hand.

use super::{Product, Routing, Shader};
use crate::variant::Method;
use crate::{Format, Variant};

/// The WGSL of every shader and variant, each with a name that suits a file. Sizes that come from
/// the model or the adapter are given at the ends of their ranges.
pub fn shader_sources() -> Vec<(String, String)> {
    let mut shaders = vec![
        Shader::RmsNorm,
        Shader::LayerNorm,
        Shader::Pointwise,
        Shader::DeltaNetInputs,
        Shader::GatedNorm,
    ];
    shaders.extend([Routing::Choose, Routing::List, Routing::Blend].map(Shader::Routing));
    shaders.extend([32, 128].map(|key_dim| Shader::DeltaRule { key_dim }));
    for flag in [false, true] {
        shaders.extend([
            Shader::AddRmsNorm { normed: flag },
            Shader::CopyRows { reads_only: flag },
            Shader::AttentionInputs { normed: flag },
        ]);
        shaders.extend([32, 512].map(|head_dim| Shader::Attention { head_dim, gated: flag }));
    }
    for (variant, format) in Variant::all().into_iter().flat_map(|v| Format::ALL.map(|f| (v, f))) {
        if variant.half && format == Format::F32 {
            continue;
        }
        let is_cooperative = matches!(variant.method, Method::Cooperative(_));
        for &subgroup in if is_cooperative { &[32, 64][..] } else { &[32] } {
            let product = |routed| Product { format, variant, subgroup, routed, unchecked: false };
            shaders.extend([false, true].map(product).map(Shader::Matmul));
        }
    }
    shaders.into_iter().map(|shader| (file_name(shader), shader.source())).collect()
}

fn file_name(shader: Shader) -> String {
    if let Shader::Matmul(Product { format, variant, subgroup, routed, .. }) = shader {
        let kind = if routed { "routed" } else { "dense" };
        return format!("Matmul_{variant}_{format}_{kind}_{subgroup}");
    }
    let fields = format!("{shader:?}");
    let words = fields.split(|letter: char| !letter.is_alphanumeric());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}
