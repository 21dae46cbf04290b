# shellcheck shell=bash
# Sourced by the examples that need servers. BRACKISH names a binary; otherwise an unoptimised one is built.
set -euo pipefail
[[ -z ${BRACKISH:-} ]] || BRACKISH="$(realpath -e "$(command -v "$BRACKISH" || echo "$BRACKISH")")"
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

# Takes a Python program, the names of its servers in one word, and the program's arguments.
run_example() {
  local servers
  read -ra servers <<<"$2"
  need_python
  if [[ -z ${BRACKISH:-} ]]; then
    need_rust
    cargo build --locked --all-targets
    BRACKISH="$CARGO_TARGET_DIR/debug/brackish"
  fi
  services="$(mktemp -d)"
  trap 'infra/services down --dir "$services" --kill --erase; rm -rf "$services"' EXIT
  infra/services up "${servers[@]}" --dir "$services" >/dev/null
  python "$1" --binary "$BRACKISH" --services "$services" "${@:3}"
}
