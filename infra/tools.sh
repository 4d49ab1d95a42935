# shellcheck shell=bash
# Pinned tools, installed on first use outside the tree. Source this file.

fitout_cache="${XDG_CACHE_HOME:-$HOME/.cache}/fitout"

# Puts the programs of a requirements file on PATH. A changed file gets a fresh environment.
use_python_tools() {
  local folder
  folder="$fitout_cache/python-$(cksum <"$1" | cut -d' ' -f1)"
  if [ ! -e "$folder/ready" ]; then
    echo "Installing the tools of $1" >&2
    python3 -m venv --clear "$folder" && "$folder/bin/pip" install --quiet --requirement "$1" || return 1
    touch "$folder/ready"
  fi
  PATH="$folder/bin:$PATH"
}
