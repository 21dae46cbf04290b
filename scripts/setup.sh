# shellcheck shell=bash
# Sourced by the other scripts. Everything that they build or install goes to one cache outside the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
cache="${BRACKISH_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/brackish}"
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$cache/target}"
export PATH="$PATH:$HOME/.cargo/bin"

# Installs Debian packages where that is possible, and otherwise says what is missing.
install_packages() {
  local as_root=()
  [[ $EUID -eq 0 ]] || as_root=(sudo)
  if ! command -v apt-get >/dev/null; then
    echo "Install what Debian calls: $*. Then run this again." >&2
    exit 1
  fi
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -y -qq "$@"
}

# Debian starts a server when it installs one, on every address, unless its service is masked. The tests start their own.
install_without_service() {
  local as_root=()
  [[ $EUID -eq 0 ]] || as_root=(sudo)
  if command -v apt-get >/dev/null && command -v systemctl >/dev/null; then
    "${as_root[@]}" systemctl --root / mask "$1.service"
  fi
  install_packages "$1"
}

need_rust() {
  # librdkafka is built from source, against the system's OpenSSL and zlib.
  if ! { command -v c++ && command -v make && pkg-config --exists openssl zlib; } &>/dev/null; then
    install_packages build-essential pkg-config libssl-dev zlib1g-dev
  fi
  if ! command -v cargo >/dev/null; then
    command -v curl >/dev/null || install_packages curl ca-certificates
    curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path
  fi
}

# Debian's Node.js is older than the 20.19 that the web pages need.
need_node() {
  export PATH="$cache/node/bin:$PATH"
  if ! { npm --version && node -e 'process.exit(+!process.features.require_module)'; } &>/dev/null; then
    local release=v22.14.0 processor
    processor="$(uname -m | sed 's/x86_64/x64/; s/aarch64/arm64/')"
    command -v curl >/dev/null || install_packages curl ca-certificates
    mkdir -p "$cache/node"
    curl --proto '=https' -sSf "https://nodejs.org/dist/$release/node-$release-linux-$processor.tar.gz" |
      tar -xz --strip-components 1 -C "$cache/node"
  fi
}

# Runs one of npm's scripts in each web package that has it.
in_web_packages() {
  need_node
  for package in console examples/london-traffic; do
    [[ $package/node_modules/.package-lock.json -nt $package/package-lock.json ]] ||
      npm ci --prefix "$package" --no-audit --no-fund
    npm run --prefix "$package" --if-present "$1"
  done
}

need_python() {
  local venv="$cache/venv"
  if ! cmp -s scripts/requirements.txt "$venv/requirements.txt"; then
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --requirement scripts/requirements.txt
    cp scripts/requirements.txt "$venv/requirements.txt"
  fi
  export PATH="$venv/bin:$PATH"
}
