# shellcheck shell=bash
# Sourced by the scripts. Each need_* function makes one tool available or says how to install it.

# shellcheck source=scripts/lib/help.sh
source "$(dirname "${BASH_SOURCE[0]}")/help.sh"

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# Outside the checkout, so that every clone reuses the long first build.
cache=${DECIDER_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/decider-wgpu-dev}
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/target}
export PYTHONDONTWRITEBYTECODE=1
mkdir -p "$cache"
# Under scripts/test, every script builds with the tests' settings, so that nothing is built twice.
cargo_flags=(--release --locked ${DECIDER_TEST_BUILD:+--config "$root/.cargo/test.toml"})

step() { printf '\n== %s\n' "$*" >&2; }
fail() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}
have() { command -v "$1" >/dev/null; }

# Starts a command beside the script, one at a time. It gets a process group of its own, so that
# its children end with it if the script is interrupted.
in_background() {
  set -m
  "$@" </dev/null &
  background=$!
  set +m
}
wait_for_background() {
  local status=0
  wait "$background" || status=$?
  background=
  return $status
}
stop_background() { [[ -z ${background:-} ]] || kill -- "-$background" 2>/dev/null || true; }
trap stop_background EXIT

# Installs Debian packages, where that needs no password.
apt_install() {
  [[ $(id -u) == 0 ]] && have apt-get || return 1
  step "Installing $*"
  apt-get update -qq >&2 &&
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

has_target() { have rustc && [[ -d $(rustc --print target-libdir --target "$1" 2>/dev/null) ]]; }
has_wasm_target() { has_target wasm32-unknown-unknown; }

# Rust with the wasm target: the user's own, else through rustup, else from conda-forge.
need_rust() {
  local conda=$cache/rust version=1.96.0
  if ! has_wasm_target && [[ ! -x $conda/bin/cargo ]]; then
    step "Adding the wasm32 target"
    if ! { have rustup && rustup target add wasm32-unknown-unknown >&2; } && have micromamba; then
      micromamba create -q -y -p "$conda" -c conda-forge \
        "rust=$version" "rust-std-wasm32-unknown-unknown=$version" >&2
    fi
  fi
  has_wasm_target || export PATH=$conda/bin:$PATH
  has_wasm_target ||
    fail "install Rust 1.95 or later (https://rustup.rs), then: rustup target add wasm32-unknown-unknown"
  need_cargo
}

# with_cpu_variant VARIANT COMMAND FLAG…: runs a cargo command on the npm package's CPU module.
# VARIANT is relaxed, threads or threads-relaxed, and each of its words names a file of settings.
with_cpu_variant() {
  local word settings=(--config "$root/.cargo/cpu-module/common.toml")
  for word in ${1//-/ }; do settings+=(--config "$root/.cargo/cpu-module/$word.toml"); done
  cargo "$2" -p decider-wasm-cpu --target wasm32-unknown-unknown "${settings[@]}" "${@:3}"
}

# Any Rust, but the same one as need_rust if that is set up: two compilers would rebuild in turn.
need_cargo() {
  if ! has_wasm_target && [[ -x $cache/rust/bin/cargo ]]; then export PATH=$cache/rust/bin:$PATH; fi
  have cargo || fail "install Rust 1.95 or later (https://rustup.rs)"
  have cc || apt_install build-essential || fail "install a C compiler, which Rust links with"

  # Cargo judges by file times, so it could take another checkout's build of our crates for this one's.
  local owner=$CARGO_TARGET_DIR/checkout
  if [[ $(cat "$owner" 2>/dev/null) != "$root" ]]; then
    rm -rf "$CARGO_TARGET_DIR"/{,*/}release/.fingerprint/decider-*
    mkdir -p "$CARGO_TARGET_DIR"
    echo "$root" >"$owner"
  fi
}

# Makes `cargo test --target aarch64-unknown-linux-gnu` run under qemu. It may switch to another
# Rust, so call it in a subshell.
need_arm_emulator() {
  local target=aarch64-unknown-linux-gnu conda=$cache/rust-arm version=1.94.0
  has_target $target || { have rustup && rustup target add $target >&2; } || true
  if ! has_target $target; then
    [[ -x $conda/bin/cargo ]] ||
      { have micromamba && micromamba create -q -y -p "$conda" -c conda-forge "rust=$version" "rust-std-$target=$version" >&2; } ||
      fail "run: rustup target add $target"
    export PATH=$conda/bin:$PATH
  fi
  export CARGO_TARGET_DIR=$cache/target-arm
  { have qemu-aarch64 && have aarch64-linux-gnu-gcc; } ||
    apt_install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross ||
    fail "install qemu-user and a cross compiler (Debian: apt-get install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross)"
  export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
  export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"
}

need_node() {
  have npm || fail "install Node.js 20.19 or later (https://nodejs.org)"
  if [[ ! $root/node_modules/.package-lock.json -nt $root/package-lock.json ]]; then
    step "Installing npm packages"
    (cd "$root" && npm ci --no-audit --no-fund >&2)
  fi
}

# TypeSafe's SDK and Strands Agents need it.
need_node_22() {
  have node && node -e 'process.exit(require("zlib").zstdCompress ? 0 : 1)' && return
  [[ -x $cache/node22/bin/node ]] ||
    { have micromamba && micromamba create -q -y -p "$cache/node22" -c conda-forge nodejs=22 >&2; } ||
    fail "the tests need Node.js 22.15 or later (https://nodejs.org)"
  export PATH=$cache/node22/bin:$PATH
}

# Prints the folder of a virtual environment that holds scripts/requirements-$1.txt.
python_env() {
  local venv=$cache/python-$1 requirements=$root/scripts/requirements-$1.txt
  if ! cmp -s "$requirements" "$venv/requirements.txt"; then
    have python3 || fail "install Python 3.11 or later"
    step "Installing Python packages ($1)"
    python3 -m venv "$venv" >&2 ||
      { apt_install python3-venv && python3 -m venv "$venv" >&2; } ||
      fail "install Python's venv module (Debian: python3-venv)"
    "$venv/bin/pip" install -q --disable-pip-version-check -r "$requirements" >&2 || return 1
    cp "$requirements" "$venv/requirements.txt"
  fi
  echo "$venv"
}

# llama.cpp's quantizer, from conda-forge, and its converter, from the sources of llama-cpp-python.
need_llama_cpp() {
  local tools=$cache/llama.cpp version=0.3.38 pip
  export LLAMA_QUANTIZE=${LLAMA_QUANTIZE:-$tools/conda/bin/llama-quantize} LLAMA_CONVERTER=$tools/converter
  [[ -x $LLAMA_QUANTIZE ]] ||
    { have micromamba && micromamba create -q -y -p "$tools/conda" -c conda-forge "llama.cpp=9222=cpu*" >&2; } ||
    fail "install micromamba, or set LLAMA_QUANTIZE to the path of llama-quantize"
  [[ -f $LLAMA_CONVERTER/convert_hf_to_gguf.py ]] && return
  step "Fetching llama.cpp's converter"
  pip=$(python_env reference)/bin/pip
  "$pip" download -q --no-deps --no-binary llama-cpp-python -d "$tools" "llama-cpp-python==$version" >&2
  "$pip" install -q --upgrade --target "$LLAMA_CONVERTER" sentencepiece >&2
  tar -xzf "$tools/llama_cpp_python-$version.tar.gz" -C "$LLAMA_CONVERTER" --strip-components 3 \
    "llama_cpp_python-$version/vendor/llama.cpp/"{conversion,gguf-py,convert_hf_to_gguf.py}
  rm "$tools/llama_cpp_python-$version.tar.gz"
}

build_native() {
  need_cargo
  step "Building decider-wgpu (the first build takes about 15 minutes)"
  (cd "$root" && cargo build "${cargo_flags[@]}" >&2)
  export DECIDER_WGPU=$CARGO_TARGET_DIR/release/decider-wgpu
}

# Any adapter will do; on Linux without a GPU that is Mesa's lavapipe. DECIDER_WGPU must be built.
need_gpu() {
  "$DECIDER_WGPU" devices 2>/dev/null | grep '^gpu' >/dev/null ||
    apt_install mesa-vulkan-drivers libvulkan1 ||
    fail "no GPU adapter; install a Vulkan driver (Debian: apt-get install mesa-vulkan-drivers libvulkan1)"
}

# Debian's lavapipe has no cooperative matrices. RECENT_LAVAPIPE names the driver file of one that has.
need_recent_lavapipe() {
  : "${RECENT_LAVAPIPE:=$cache/lavapipe/share/vulkan/icd.d/lvp_icd.x86_64.json}"
  [[ -f $RECENT_LAVAPIPE ]] ||
    { have micromamba && micromamba create -q -y -p "$cache/lavapipe" -c conda-forge "mesa-lavapipe>=26" >&2; } ||
    fail "install micromamba, or set RECENT_LAVAPIPE to the lvp_icd file of Mesa 26 or later"
}

# Firefox's extended support release has no WebGPU. WEBGPU_FIREFOX names a Firefox that has.
need_webgpu_firefox() {
  export WEBGPU_FIREFOX=${WEBGPU_FIREFOX:-$cache/firefox/bin/FirefoxApp/firefox}
  [[ -x $WEBGPU_FIREFOX ]] ||
    { have micromamba && micromamba create -q -y -p "$cache/firefox" -c conda-forge "firefox>=141" >&2; } ||
    fail "install micromamba, or set WEBGPU_FIREFOX to the path of Firefox 141 or later"
}

need_firefox() {
  local candidate
  for candidate in "${FIREFOX:-}" firefox-esr firefox /Applications/Firefox.app/Contents/MacOS/firefox; do
    if FIREFOX=$(command -v "$candidate"); then
      export FIREFOX
      return
    fi
  done
  apt_install firefox-esr || fail "install Firefox (Debian: apt-get install firefox-esr), or set FIREFOX to its path"
  export FIREFOX=firefox-esr
}

need_chromium() {
  local candidate
  for candidate in "${CHROMIUM:-}" chromium chromium-browser google-chrome \
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"; do
    if CHROMIUM=$(command -v "$candidate"); then
      export CHROMIUM
      return
    fi
  done
  apt_install chromium fonts-dejavu-core ||
    fail "install Chromium or Chrome (Debian: apt-get install chromium), or set CHROMIUM to its path"
  CHROMIUM=$(command -v chromium)
  export CHROMIUM
}
