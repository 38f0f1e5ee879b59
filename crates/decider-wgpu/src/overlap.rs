//! Refuses a command that would write to a file which it reads.
//!
//! Files are compared by identity, so a link, another spelling of the path and a shell's
//! redirection are all caught. The paths come from the parsed arguments, so a new flag that names a
//! file is covered too.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use clap::ArgMatches;
use decider_eval::batch::Journal;
use decider_model::folder::{MANIFEST, Manifest};
use same_file::Handle;

use crate::error::Error;

/// The flags whose paths are written. Every other path is read.
const OUTPUTS: [&str; 2] = ["out", "html"];

pub fn check(matches: &ArgMatches) -> Result<(), Error> {
    let Some((command, arguments)) = matches.subcommand() else { return Ok(()) };
    let paths = |are_written: bool| {
        let ids = arguments.ids().filter(move |id| OUTPUTS.contains(&id.as_str()) == are_written);
        ids.filter_map(|id| arguments.try_get_many::<PathBuf>(id.as_str()).ok()?).flatten().cloned()
    };
    let model = arguments.try_get_one::<String>("model").ok().flatten();
    let read = paths(false).chain(model.into_iter().flat_map(|model| model_files(model)));
    let inputs: Vec<_> = read
        .filter_map(|path| match path.to_str() {
            Some("-") => Some(("standard input".to_owned(), regular(Handle::stdin())?)),
            _ => Some((path.display().to_string(), open(&path)?)),
        })
        .collect();
    let input_that_is = |output: Option<Handle>| {
        inputs.iter().find(|(_, input)| Some(input) == output.as_ref()).map(|(name, _)| name)
    };

    if input_that_is(regular(Handle::stderr())).is_some() {
        return Err(Error::NoticesOverInput);
    }
    if let Some(input) = input_that_is(regular(Handle::stdout())) {
        let refusal = format!("cannot write to standard output: it is an input ({input})");
        return Err(Error::Usage(refusal));
    }
    let mut outputs: Vec<_> = paths(true).collect();
    if command == "batch" {
        outputs.extend(paths(true).flat_map(|out| Journal::companions(&out)));
    }
    match outputs.iter().find_map(|out| Some((out.display(), input_that_is(open(out))?))) {
        Some((out, input)) => {
            Err(Error::Usage(format!("cannot write {out}: it is an input ({input})")))
        }
        None => Ok(()),
    }
}

/// The files that the argument `model` may name: a GGUF file, or those of a converted folder.
fn model_files(model: &str) -> Vec<PathBuf> {
    let path = Path::new(model);
    let manifest =
        fs::read(path.join(MANIFEST)).ok().and_then(|bytes| Manifest::parse(&bytes).ok());
    match manifest {
        Some(manifest) => {
            let names = manifest.files().map(|entry| entry.file.as_str()).chain([MANIFEST]);
            names.map(|name| path.join(name)).collect()
        }
        None => {
            let file = model.split_once('#').map_or(model, |(file, _)| file);
            Vec::from_iter(file.to_lowercase().ends_with(".gguf").then(|| file.into()))
        }
    }
}

/// The identity of the regular file at `path`. Nothing else is opened, because a pipe would block.
fn open(path: &Path) -> Option<Handle> {
    path.is_file().then(|| Handle::from_path(path).ok())?
}

/// `stream`, if it is redirected to a regular file. A terminal may well be both input and output.
fn regular(stream: io::Result<Handle>) -> Option<Handle> {
    stream.ok().filter(|handle| handle.as_file().metadata().is_ok_and(|found| found.is_file()))
}
