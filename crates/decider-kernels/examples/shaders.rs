//! Writes the WGSL of every shader and variant into the folder that the first argument names.

fn main() -> std::io::Result<()> {
    let usage = || std::io::Error::other("usage: shaders FOLDER");
    let folder = std::path::PathBuf::from(std::env::args_os().nth(1).ok_or_else(usage)?);
    std::fs::create_dir_all(&folder)?;
    for (name, source) in decider_kernels::shader_sources() {
        std::fs::write(folder.join(format!("{name}.wgsl")), source)?;
    }
    Ok(())
}
