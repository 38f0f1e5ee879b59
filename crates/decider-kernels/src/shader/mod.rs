//! The shader variants, and the small preprocessor that writes them out.
//!
//! In a `.wgsl` file here, `$NAME` stands for a constant. The lines between `//@for i COUNT` and
//! `//@end` are repeated with `$i` counting up, and `//@if FLAG` keeps them or not. Loops are
//! unrolled this way, over named variables, because naga's loops do not unroll on Metal and
//! indexed arrays then fall out of registers.

pub(crate) mod catalogue;
pub(crate) mod params;
mod product;

pub(crate) use product::{BAND_TOKENS, Product};

/// Everything that is fixed when a pipeline is compiled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Shader {
    RmsNorm,
    AddRmsNorm { normed: bool },
    LayerNorm,
    CopyRows { reads_only: bool },
    Matmul(Product),
    Pointwise,
    Routing(Routing),
    AttentionInputs { normed: bool },
    Attention { head_dim: usize, gated: bool },
    DeltaNetInputs,
    DeltaRule { key_dim: usize },
    GatedNorm,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Routing {
    Choose,
    List,
    Blend,
}

type Constants = Vec<(&'static str, usize)>;

impl Shader {
    pub const ROUTING_THREADS: usize = 64;

    pub fn threads(self) -> usize {
        match self {
            Self::Matmul(product) => product.threads(),
            Self::GatedNorm => 32,
            Self::Routing(_) => Self::ROUTING_THREADS,
            Self::AttentionInputs { .. } | Self::Attention { .. } => 64,
            Self::DeltaNetInputs | Self::DeltaRule { .. } => 128,
            _ => 256,
        }
    }

    fn template(self) -> (&'static str, Constants) {
        let flag = usize::from;
        let norm = |add, normed, centred| {
            let flags = [("ADD", add), ("NORMED", normed), ("CENTRED", centred)];
            (include_str!("wgsl/norm.wgsl"), flags.map(|(name, on)| (name, flag(on))).to_vec())
        };
        match self {
            Self::RmsNorm => norm(false, false, false),
            Self::AddRmsNorm { normed } => norm(true, normed, false),
            Self::LayerNorm => norm(false, false, true),
            Self::Pointwise => (include_str!("wgsl/pointwise.wgsl"), Vec::new()),
            Self::Routing(step) => (
                include_str!("wgsl/routing.wgsl"),
                vec![
                    ("CHOOSE", flag(step == Routing::Choose)),
                    ("LIST", flag(step == Routing::List)),
                    ("BLEND", flag(step == Routing::Blend)),
                ],
            ),
            Self::CopyRows { reads_only } => {
                (include_str!("wgsl/copy_rows.wgsl"), vec![("READS", flag(reads_only))])
            }
            Self::Matmul(product) => (include_str!("wgsl/matmul.wgsl"), product.constants()),
            Self::AttentionInputs { normed } => {
                (include_str!("wgsl/attention_inputs.wgsl"), vec![("NORMED", flag(normed))])
            }
            Self::Attention { head_dim, gated } => (
                include_str!("wgsl/attention.wgsl"),
                vec![
                    ("HEAD_DIM", head_dim),
                    ("SHARES", head_dim.div_ceil(64)),
                    ("GATED", flag(gated)),
                ],
            ),
            Self::DeltaNetInputs => (include_str!("wgsl/delta_net_inputs.wgsl"), Vec::new()),
            Self::DeltaRule { key_dim } => {
                (include_str!("wgsl/delta_rule.wgsl"), vec![("SHARES", key_dim / 32)])
            }
            Self::GatedNorm => (include_str!("wgsl/gated_norm.wgsl"), Vec::new()),
        }
    }

    /// The shader's name in a profile.
    pub fn name(self) -> &'static str {
        match self {
            Self::RmsNorm => "rms_norm",
            Self::AddRmsNorm { .. } => "add_rms_norm",
            Self::LayerNorm => "layer_norm",
            Self::CopyRows { .. } => "copy_rows",
            Self::Matmul(_) => "matmul",
            Self::Pointwise => "pointwise",
            Self::Routing(_) => "routing",
            Self::AttentionInputs { .. } => "attention_inputs",
            Self::Attention { .. } => "attention",
            Self::DeltaNetInputs => "delta_net_inputs",
            Self::DeltaRule { .. } => "delta_rule",
            Self::GatedNorm => "gated_norm",
        }
    }

    pub fn source(self) -> String {
        let (template, mut constants) = self.template();
        constants.push(("THREADS", self.threads()));
        let lines: Vec<&str> =
            template.lines().chain(include_str!("wgsl/common.wgsl").lines()).collect();
        let mut source = String::new();
        expand(&lines, &constants, &mut source);
        source
    }
}

fn expand(mut lines: &[&'static str], constants: &Constants, out: &mut String) {
    while let Some((line, rest)) = lines.split_first() {
        lines = rest;
        let Some(directive) = line.trim().strip_prefix("//@") else {
            let fill = |text: String, (name, value): &(&str, usize)| {
                text.replace(&format!("${name}"), &value.to_string())
            };
            out.push_str(&constants.iter().fold(format!("{line}\n"), fill));
            continue;
        };
        let (body, after) = lines.split_at(body_length(lines));
        lines = &after[1..];
        let words: Vec<&'static str> = directive.split(' ').collect();
        let named =
            |word: &str| constants.iter().find(|(name, _)| *name == word).map(|&(_, value)| value);
        let count = words.last().and_then(|word| named(word).or(word.parse().ok()));
        for turn in 0..count.expect("a directive ends with a number or a constant") {
            let counter = (words[0] == "for").then(|| (words[1], turn));
            expand(body, &constants.iter().copied().chain(counter).collect(), out);
        }
    }
}

/// Lines before the `//@end` that closes the directive just read.
fn body_length(lines: &[&str]) -> usize {
    let mut depth = 1;
    let closes = |line: &&str| {
        match line.trim().strip_prefix("//@") {
            Some("end") => depth -= 1,
            Some(_) => depth += 1,
            None => {}
        }
        depth == 0
    };
    lines.iter().position(closes).expect("every directive has its end")
}
