#!/usr/bin/env bash
# Installs the Debian packages in the arguments that are missing. Without root privileges, it lists them and fails.
set -euo pipefail

if ! command -v dpkg-query >/dev/null; then
  echo "This is not a Debian system. Assuming that equivalents of these packages are installed: $*" >&2
  exit 0
fi

missing=()
for package in "$@"; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

if ((EUID != 0)); then
  echo "System packages are missing. Install them, then run make again:" >&2
  echo "  sudo apt-get update && sudo apt-get install ${missing[*]}" >&2
  exit 1
fi
apt-get update >&2
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${missing[@]}" >&2
