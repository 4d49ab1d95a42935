# shellcheck shell=bash
# Pinned tools, installed on first use outside the tree. Source this file.

fitout_cache="${XDG_CACHE_HOME:-$HOME/.cache}/fitout"

# Leaves no way to real credentials, a real endpoint or the instance metadata service.
isolate_from_aws() {
  local name
  for name in $(compgen -e AWS_); do unset "$name"; done
  export AWS_EC2_METADATA_DISABLED=true AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_DEFAULT_REGION=us-east-1
  export AWS_ENDPOINT_URL=http://127.0.0.1:1 AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null
}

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

# Puts the programs of some conda-forge packages on PATH. Usage: use_conda_tools FOLDER PROGRAM PACKAGE...
use_conda_tools() {
  local folder="$fitout_cache/$1" conda
  if [ ! -x "$folder/bin/$2" ]; then
    conda="$(command -v micromamba || command -v mamba || command -v conda)" &&
      "$conda" create -q -y -p "$folder" --override-channels -c conda-forge "${@:3}" || return 1
  fi
  PATH="$folder/bin:$PATH"
}

# Usage: use_helm CONDA_PLATFORM, which is empty for this machine.
use_helm() {
  use_conda_tools "helm-4.2.0${1:+-$1}" helm ${1:+--platform "$1"} "kubernetes-helm=4.2.0${1:+=h519d9b9_0}"
}

# OpenTofu, with the AWS provider from the same place and no registry.
use_opentofu() {
  use_conda_tools opentofu-1.11 tofu opentofu=1.11 terraform-provider-aws=6.46 ||
    { echo "error: OpenTofu could not be installed; that needs micromamba, mamba or conda" >&2 && return 1; }
  export TF_CLI_CONFIG_FILE="$fitout_cache/opentofu-1.11/tofurc"
  printf 'provider_installation {\n  filesystem_mirror { path = "%s" }\n}\n' "$fitout_cache/opentofu-1.11/plugins" >"$TF_CLI_CONFIG_FILE"
}

# A browser is a system package, so only CI installs one.
use_browser() {
  if command -v chromium google-chrome >/dev/null; then return; fi
  local as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo --non-interactive)
  [ "${CI:-}" = true ] && "${as_root[@]}" apt-get -qq update &&
    "${as_root[@]}" apt-get -qq install --no-install-recommends chromium >/dev/null
}
