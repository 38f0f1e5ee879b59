//! A fit inside a model folder.
//!
//! It is listed as the last of the records, so it is fetched, stored and verified like the weights.
//! A release from before fits then refuses the folder, instead of silently answering without the
//! fit.

use decider_core::fit::{Fit, FittedModel};

use super::{FileEntry, Manifest};
use crate::Error;
use crate::model::feature_count;

/// The fit's name in its folder.
pub const FIT: &str = "fit.json";

impl Manifest {
    /// The folder's fit, if it has one.
    pub fn fit(&self) -> Option<&FileEntry> {
        self.records.last().filter(|entry| entry.file == FIT)
    }

    /// The records that hold weights: all but the fit.
    pub fn weight_records(&self) -> &[FileEntry] {
        &self.records[..self.records.len() - usize::from(self.fit().is_some())]
    }

    /// Lists `fit` in place of any other. The caller writes its text to the file [`FIT`].
    pub fn set_fit(&mut self, fit: &Fit) -> Result<(), Error> {
        self.check_fit(fit)?;
        self.records.truncate(self.weight_records().len());
        self.records.push(FileEntry::of(FIT.to_owned(), fit.to_text().as_bytes()));
        Ok(())
    }

    /// The id, name and format by which a fit identifies this model.
    pub fn to_fitted_model(&self) -> FittedModel {
        let quant = self.quantization.format.to_string();
        FittedModel { id: self.unfitted_id(), name: self.name.clone(), quant }
    }

    /// Refuses a fit that was made for another model.
    pub fn check_fit(&self, fit: &Fit) -> Result<(), Error> {
        Ok(fit.check_model(&self.to_fitted_model(), feature_count(&self.config))?)
    }
}
