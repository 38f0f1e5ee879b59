//! Puts every `.wgsl` file of a folder through naga's writers for Metal and DirectX 12, and leaves
//! a `.metal` and an `.hlsl` file beside it. It fails if any shader is refused.

use std::error::Error;
use std::fs;
use std::path::Path;

use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, ValidationFlags, Validator};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = std::env::args_os().nth(1).ok_or("usage: translate FOLDER")?;
    let (mut translated, mut refused) = (0, 0);
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "wgsl") {
            match translate(&path) {
                Ok(()) => translated += 1,
                Err(error) => {
                    eprintln!("{}: {error}", path.display());
                    refused += 1;
                }
            }
        }
    }
    println!("{translated} shaders were translated, and {refused} refused");
    if translated == 0 || refused > 0 {
        Err("not every shader was translated".into())
    } else {
        Ok(())
    }
}

fn translate(path: &Path) -> Result<(), Box<dyn Error>> {
    let source = fs::read_to_string(path)?;
    let module =
        naga::front::wgsl::parse_str(&source).map_err(|error| error.emit_to_string(&source))?;
    // Every other shader must do with what WebGPU guarantees, which includes `pack2x16float`.
    let is_cooperative = source.contains("enable wgpu_cooperative_matrix");
    let capabilities =
        if is_cooperative { Capabilities::all() } else { Capabilities::SHADER_FLOAT16_IN_FLOAT32 };
    let info = Validator::new(ValidationFlags::all(), capabilities)
        .validate(&module)
        .map_err(|error| error.emit_to_string(&source))?;

    // Metal's matrix units multiply squares of 8, and DirectX 12 has none in wgpu.
    if !source.contains("coop_mat16x16") {
        let lang_version = if is_cooperative { (2, 3) } else { (2, 0) };
        let options = msl::Options { lang_version, ..Default::default() };
        let (text, written) = msl::write_string(&module, &info, &options, &Default::default())?;
        written.entry_point_names.into_iter().collect::<Result<Vec<_>, _>>()?;
        fs::write(path.with_extension("metal"), text)?;
    }
    if !is_cooperative {
        // The default shader model is 5.1, which is what FXC takes.
        let (mut text, options, pipeline) = (String::new(), Default::default(), Default::default());
        let written =
            hlsl::Writer::new(&mut text, &options, &pipeline).write(&module, &info, None)?;
        written.entry_point_names.into_iter().collect::<Result<Vec<_>, _>>()?;
        fs::write(path.with_extension("hlsl"), text)?;
    }
    Ok(())
}
