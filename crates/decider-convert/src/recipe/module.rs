//! Writing recipes with names that are relative to a module.

use decider_kernels::Format;

use super::{Factor, Kind, Recipe, Source};

pub(super) struct Module {
    /// The prefix of the module's tensor names. It ends with a dot, unless it is empty.
    path: String,
    /// The width of the torso's hidden state.
    pub hidden: usize,
    /// What the base's RMS norms add to their weights. The folder holds the multipliers themselves.
    norm_offset: f32,
}

impl Module {
    pub fn root(hidden: usize) -> Self {
        Self { path: String::new(), hidden, norm_offset: 0.0 }
    }

    pub fn with_norm_offset(self, norm_offset: f32) -> Self {
        Self { norm_offset, ..self }
    }

    pub fn child(&self, name: &str) -> Self {
        Self { path: format!("{}{name}.", self.path), ..*self }
    }

    pub fn layer(&self, index: usize) -> Self {
        self.child(&format!("layers.{index}"))
    }

    pub fn norm(&self, module: &str, width: usize) -> Recipe {
        let (name, offset) = (format!("{module}.weight"), self.norm_offset);
        self.recipe(&name, &[(&name, &[width])], Kind::Floats { shape: vec![width], offset })
    }

    /// A norm over the hidden state.
    pub fn hidden_norm(&self, module: &str) -> Recipe {
        self.norm(module, self.hidden)
    }

    /// A table with a hidden state in each of its `rows`.
    pub fn table(&self, module: &str, rows: usize) -> Recipe {
        self.plain(module, [rows, self.hidden])
    }

    pub fn plain(&self, module: &str, shape: [usize; 2]) -> Recipe {
        let name = format!("{module}.weight");
        self.recipe(&name, &[(&name, &shape)], Kind::Stacked)
    }

    /// A projection's weight and its bias.
    pub fn linear(&self, module: &str, shape: [usize; 2]) -> [Recipe; 2] {
        [self.plain(module, shape), self.child(module).floats("bias", &shape[..1])]
    }

    pub fn layer_norm(&self, module: &str, width: usize) -> [Recipe; 2] {
        ["weight", "bias"].map(|part| self.child(module).floats(part, &[width]))
    }

    /// A tensor that is copied unchanged, in f32.
    pub fn floats(&self, name: &str, shape: &[usize]) -> Recipe {
        self.recipe(name, &[(name, shape)], Kind::floats(shape))
    }

    /// Several projections of the hidden state as one matrix. `parts` gives each one's name and
    /// rows.
    pub fn fused(&self, module: &str, parts: &[(&str, usize)], kind: Kind) -> Recipe {
        let hidden = self.hidden;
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

    pub fn source(&self, name: &str, shape: &[usize]) -> Source {
        let (columns, outer) = shape.split_last().unwrap_or((&1, &[]));
        Source {
            name: format!("{}{name}", self.path),
            shape: shape.to_vec(),
            columns: *columns,
            used: 0..outer.iter().product(),
        }
    }
}
