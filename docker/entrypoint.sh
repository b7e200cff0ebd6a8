#!/usr/bin/env bash
# Runs a command as the user of `docker run --user` or, without one, as the owner of the mounted OUT.
set -euo pipefail

if [[ ! -d $OUT && $* != "make help" ]]; then
  echo "Nothing is mounted at $OUT, so all results would be lost. Create a directory, and add: -v \"\$PWD/out\":$OUT" >&2
  exit 2
fi
export HOME=/tmp
if ((EUID == 0)) && [[ -d $OUT ]]; then
  exec setpriv --reuid "$(stat --format %u "$OUT")" --regid "$(stat --format %g "$OUT")" --clear-groups "$@"
fi
exec "$@"
