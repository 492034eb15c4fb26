# shellcheck shell=bash
# Sourced by `run`, `bench` and `wasm/pack`: installs the tools that are missing, and builds each binding.
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(cd "$here/.." && pwd)
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$root/target/bindings}")
out=$CARGO_TARGET_DIR
libraries=$out/bindings
package=$out/stomp-proto-wasm.tgz
export CARGO_TARGET_DIR PATH=$out/venv/bin:$out/tools/bin:$PATH PYTHONDONTWRITEBYTECODE=1
cd "$here" || exit

# cargo_tool COMMAND CRATE VERSION [OPTION...]
cargo_tool() {
  [ "$("$1" --version 2>/dev/null)" = "$1 $3" ] || cargo install -q --locked --debug --root "$out/tools" --bin "$1" "$2@$3" "${@:4}"
}

# compile OUTPUT ARGUMENT...
compile() {
  cc -std=c11 -O2 -g -Wall -Wextra -Werror -Ic/include -o "$out/$1" "${@:2}" \
    -L"$libraries" -Wl,-rpath,"$libraries" -lstomp
}

install_python_tools() {
  cmp -s requirements.txt "$out/venv/requirements.txt" && return
  python3 -m venv "$out/venv" &&
    "$out/venv/bin/pip" install -q --disable-pip-version-check -r requirements.txt &&
    cp requirements.txt "$out/venv/"
}

build_c() {
  cargo build -q --locked --profile bindings -p stomp-c &&
    compile echo c/client/*.c &&
    compile misuse c/tests/misuse.c
}

# build_python PROFILE
build_python() {
  install_python_tools &&
    rm -rf "$out/wheel" &&
    maturin build -q --locked --profile "$1" -m python/Cargo.toml -i "$out/venv/bin/python" -o "$out/wheel" &&
    pip install -q --disable-pip-version-check --no-index --force-reinstall "$out"/wheel/*.whl
}

build_wasm() {
  local toolchain
  toolchain=$("$root/.ci/cross-toolchain") || return
  # Its default features build a TLS library, which only its test runner needs.
  cargo_tool wasm-bindgen wasm-bindgen-cli "$(sed -n 's/^wasm-bindgen = "=\(.*\)"/\1/p' wasm/Cargo.toml)" \
    --no-default-features || return
  if [ ! wasm/node_modules/.package-lock.json -nt wasm/package-lock.json ]; then
    npm ci --silent --prefix wasm || return
  fi
  PATH=$toolchain:$PATH RUSTFLAGS='-C target-feature=+simd128' \
    cargo build -q --locked --profile bindings -p stomp-wasm --target wasm32-unknown-unknown || return
  wasm-bindgen --target web --out-name stomp --out-dir wasm/pkg \
    "$out/wasm32-unknown-unknown/bindings/stomp_wasm.wasm" || return
  wasm/node_modules/.bin/tsc --ignoreConfig --allowJs --declaration --emitDeclarationOnly --noCheck \
    --outDir wasm/pkg wasm/client/driver.js || return
  mv "$out/$(npm pack --silent --pack-destination "$out" ./wasm)" "$package"
}
