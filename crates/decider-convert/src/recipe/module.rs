//! Writing recipes with names that are relative to a module.

use decider_kernels::Format;
use decider_model::{Architecture, ModelConfig};

use super::{Factor, Kind, Recipe, Source};

pub(super) struct Module<'a> {
    /// Ends with a dot, unless it is the root.
    path: String,
    pub config: &'a ModelConfig,
}

impl<'a> Module<'a> {
    pub fn root(config: &'a ModelConfig) -> Self {
        Self { path: String::new(), config }
    }

    pub fn child(&self, name: &str) -> Self {
        Self { path: format!("{}{name}.", self.path), config: self.config }
    }

    /// Qwen3.5 stores these norms' weights less one. The folder holds the multipliers themselves.
    pub fn norm(&self, module: &str, width: usize) -> Recipe {
        let name = format!("{module}.weight");
        let offset = if self.config.architecture == Architecture::Qwen3_5 { 1.0 } else { 0.0 };
        self.recipe(&name, &[(&name, &[width])], Kind::Floats { shape: vec![width], offset })
    }

    pub fn plain(&self, module: &str, shape: [usize; 2]) -> Recipe {
        let name = format!("{module}.weight");
        self.recipe(&name, &[(&name, &shape)], Kind::Stacked)
    }

    /// A tensor as it is, in f32.
    pub fn floats(&self, name: &str, shape: &[usize]) -> Recipe {
        self.recipe(name, &[(name, shape)], Kind::Floats { shape: shape.to_vec(), offset: 0.0 })
    }

    /// Projections of the hidden state, given with their rows, as one.
    pub fn fused(&self, module: &str, parts: &[(&str, usize)], kind: Kind) -> Recipe {
        let hidden = self.config.hidden_size;
        let source =
            |&(part, rows): &(&str, usize)| self.source(&format!("{part}.weight"), &[rows, hidden]);
        Recipe {
            sources: parts.iter().map(source).collect(),
            ..self.recipe(&format!("{module}.weight"), &[], kind)
        }
    }

    pub fn recipe(&self, name: &str, sources: &[(&str, &[usize])], kind: Kind) -> Recipe {
        Recipe {
            name: format!("{}{name}", self.path),
            sources: sources.iter().map(|(name, shape)| self.source(name, shape)).collect(),
            kind,
            factor: Factor::ONE,
            coarsest: Format::Q4,
        }
    }

    fn source(&self, name: &str, shape: &[usize]) -> Source {
        Source {
            name: format!("{}{name}", self.path),
            shape: shape.to_vec(),
            columns: shape[shape.len() - 1],
        }
    }
}
