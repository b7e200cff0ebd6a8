#!/usr/bin/env bash
# Packs the checkout for a machine with Python 3.12, CUDA 13, pip's cuDNN and no network.
#
#   bundle.sh OUTPUT_DIRECTORY DATA [DATA_SET...]
#
# A DATA_SET is an entry of DATA. The default is every entry that holds a data set.
# OUTPUT_DIRECTORY gets edgemark.tar.gz, which contains the source. Everything large is split into parts/: Caffe's CUDA
# build, the weights, a wheel of each Python package and an archive of each data set.
set -euo pipefail

PART_SIZE=60M
MAX_SOURCE_MIB=64
WEIGHTS=edgemark/weights

root=$(cd "$(dirname "$0")/.." && pwd)
output_directory=$(realpath -m "${1:?usage: bundle.sh OUTPUT_DIRECTORY DATA [DATA_SET...]}")
data=$(realpath -m "${2/#\~/$HOME}")
shift 2

fail() { echo "bundle: $*" >&2; exit 1; }

mkdir -p "$output_directory"
work_directory=$(mktemp -d "$output_directory/.work.XXXXXX")
trap 'rm -rf "$work_directory"' EXIT
source_directory=$work_directory/edgemark
mkdir -p "$source_directory/bundled" "$work_directory/archives" "$work_directory/output/parts"
(cd "$root" && git ls-files -z --cached --others --exclude-standard -- . ":!$WEIGHTS" |
  grep -zvF "${work_directory#"$root"/}/" | tar --null -T - --ignore-failed-read -c) | tar -xC "$source_directory"
source_mib=$(du --summarize --apparent-size --block-size 1M "$source_directory" | cut -f1)
((source_mib < MAX_SOURCE_MIB)) ||
  fail "the source is $source_mib MiB, and the limit is $MAX_SOURCE_MIB. Move or gitignore large files in $root"
(cd "$root" && .venv/bin/python -c 'from tools.common.system_info import get_commit; print(get_commit())') \
  >"$source_directory/COMMIT"

if (($# == 0)); then
  names=$(cd "$root" && .venv/bin/python -m tools.check_datasets --directories "$data")
  mapfile -t datasets < <(printf %s "$names")
  set -- "${datasets[@]}"
fi

# Every archive's paths are relative to the checkout.
"$root/docker/bundle_runtime.sh" "$work_directory/archives"
tar -czf "$work_directory/archives/weights.tar.gz" -C "$root" "$WEIGHTS"
for dataset in "$@"; do
  if [[ -e $data/$dataset ]]; then
    tar --dereference --exclude '*.zip' --transform 's|^|data/|' \
      -czf "$work_directory/archives/${dataset// /_}.tar.gz" -C "$data" "$dataset"
  else
    echo "bundle: $data/$dataset does not exist, and is omitted" >&2
  fi
done
(cd "$work_directory/archives" && sha256sum -- *) >"$source_directory/bundled/SHA256SUMS"
for file in "$work_directory"/archives/*; do
  split --bytes "$PART_SIZE" --numeric-suffixes --suffix-length 3 "$file" "$work_directory/output/parts/${file##*/}."
done

tar -czf "$work_directory/output/edgemark.tar.gz" -C "$work_directory" edgemark
rm -rf "$output_directory/parts"
mv "$work_directory"/output/* "$output_directory"
echo "$output_directory has edgemark.tar.gz and parts/. On the other machine:"
echo "  tar -xf edgemark.tar.gz && edgemark/docker/unpack.sh parts && make -C edgemark sdn DEVICE=cuda BUDGET=paper"
