//! `convert`.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use decider::{
    CalibrationSet, Conversion, Loader, Location, MODEL_CARD, StagedFolder, is_model_card,
};
use decider_convert::MAX_CALIBRATION_TOKENS;
use decider_core::{Json, Request};
use decider_eval::rows;
use decider_model::folder::{MANIFEST, Manifest, total_size};
use futures_lite::future::block_on;
use indicatif::DecimalBytes;

use super::adjusting::FitArgs;
use super::{Method, Quant};
use crate::error::Error;
use crate::progress::showing;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A checkpoint folder, a Hub id (org/name[@revision]), a GGUF file, `mini` or `starter`.
    model: String,
    /// The folder to write, with a model card. It appears only when it is complete.
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The precision of the weights. A quantized GGUF file keeps its own.
    #[arg(long, value_enum, default_value = "q8")]
    quant: Quant,
    /// How weights are rounded [default: calibrated for q4, else nearest].
    #[arg(long, value_enum)]
    method: Option<Method>,
    /// Requests to calibrate on, in place of the built-in ones: JSON Lines, or a JSON array.
    #[arg(long, value_name = "FILE")]
    calibration: Option<PathBuf>,
    /// Do not record the model's answers, which `verify` replays, or compare them with published ones.
    #[arg(long)]
    no_evidence: bool,
    /// Leave out the vision tower. The model then reads text only.
    #[arg(long)]
    no_vision: bool,
    #[command(flatten)]
    fit: FitArgs,
    /// Replace a model that is already in DIR.
    #[arg(long)]
    force: bool,
}

impl Args {
    /// Whether a flag asks for something that only a checkpoint can give.
    fn changes_weights(&self) -> bool {
        !matches!(self.quant, Quant::Q8) || self.method.is_some() || self.no_vision
    }
}

pub fn run(args: &Args) -> Result<(), Error> {
    let mut conversion = Conversion::new(Some(args.quant.into()), args.method.map(Into::into))?;
    (conversion.evidence, conversion.vision) = (!args.no_evidence, !args.no_vision);
    if let Some(path) = &args.calibration {
        if conversion.calibration.is_none() {
            return Err(Error::Usage(
                "--calibration needs --quant q4, and no --method nearest".to_owned(),
            ));
        }
        conversion.calibration = Some(CalibrationSet::Own(read_calibration(path)?));
        conversion.must_calibrate = true;
    }
    let (loader, fit) = (Loader::new(&args.model)?, args.fit.read()?.fit);
    // A converted folder can still be given a fit.
    let copied = match (&loader.location, &fit) {
        (Location::Converted(folder), Some(_)) if !args.changes_weights() => Some(folder.clone()),
        (Location::Converted(_) | Location::Url(_), _) => {
            return Err(Error::Usage(format!(
                "{} is converted already; name the checkpoint that it came from",
                args.model
            )));
        }
        _ => None,
    };
    let mut staged = StagedFolder::create(&args.out)?;
    check_destination(&args.out, args.force)?;
    let mut manifest = match copied {
        Some(folder) => block_on(decider::copy_folder(&folder, &mut staged))?,
        None => showing(loader, |loader| block_on(loader.convert(conversion, &mut staged)))?,
    };
    if let Some(fit) = &fit {
        block_on(decider::add_fit(fit, &mut manifest, &mut staged))?;
    }
    // Again, since a conversion takes minutes.
    check_destination(&args.out, args.force)?;
    staged.commit()?;
    let mut size = DecimalBytes(total_size(manifest.files())).to_string();
    if let tower @ 1.. = total_size(&manifest.vision_records) {
        size += &format!(", of which {} are for images", DecimalBytes(tower));
    }
    terminal::notice(format!(
        "Wrote {} at {}: {size}",
        manifest.name, manifest.quantization.format
    ));
    terminal::print(&args.out.display().to_string())
}

/// Any row that is not a request is an error: a calibration on the rest would pass for the whole.
fn read_calibration(path: &Path) -> Result<Vec<Request>, Error> {
    let mut rows = rows::Rows::open(path, &rows::InputOptions::default(), &[])?;
    let mut requests = Vec::new();
    for row in &mut rows {
        let rows::Row { line, fields, fault } = row?;
        let bad = |reason| Error::Usage(format!("{}, line {line}: {reason}", path.display()));
        // A request has more than 16 tokens.
        if requests.len() == MAX_CALIBRATION_TOKENS / 16 {
            return Err(bad(format!("calibration takes at most {MAX_CALIBRATION_TOKENS} tokens")));
        }
        let request = match fault {
            Some(fault) => Err(fault),
            None => Request::from_value(Json::Object(fields)).map_err(|error| error.to_string()),
        };
        requests.push(request.map_err(|reason| {
            bad(format!("not a request with a state and questions: {reason}"))
        })?);
    }
    rows.assumptions().iter().for_each(super::asking::show);
    Ok(requests)
}

/// Only an empty folder may be replaced, or with `force` one that holds a model and nothing else.
fn check_destination(out: &Path, force: bool) -> Result<(), Error> {
    if !out.exists() {
        return Ok(());
    }
    let entries = fs::read_dir(out)
        .map_err(Error::io(format!("cannot write a model to {}", out.display())))?;
    let names: Vec<String> =
        entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    let manifest = fs::read(out.join(MANIFEST)).ok().and_then(|bytes| Manifest::parse(&bytes).ok());
    let card = fs::read_to_string(out.join(MODEL_CARD)).is_ok_and(|text| is_model_card(&text));
    let own: HashSet<&str> = manifest
        .iter()
        .flat_map(|manifest| manifest.files().map(|entry| entry.file.as_str()).chain([MANIFEST]))
        .chain(card.then_some(MODEL_CARD).filter(|_| manifest.is_some()))
        .collect();
    match names.iter().find(|name| !own.contains(name.as_str())) {
        Some(name) => Err(Error::Usage(format!(
            "{} holds {name:?}, which is not part of a model; choose another folder",
            out.display()
        ))),
        None if names.is_empty() || force => Ok(()),
        None => Err(Error::Usage(format!(
            "{} holds a model already; add --force to replace it",
            out.display()
        ))),
    }
}
