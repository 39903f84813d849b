#!/usr/bin/env bash
# check_library.sh LIBRARY HEADER: the library's size, exports, needs and soname.
set -euo pipefail
library=$1 header=$2
stripped=$(mktemp)
trap 'rm -f "$stripped"' EXIT

fail() {
  echo "$library: $*" >&2
  exit 1
}

strip -o "$stripped" "$library"
bytes=$(stat --format=%s "$stripped")
echo "stripped, it has $bytes bytes"
((bytes < 1500000)) || fail "it must stay under 1.5 MB"

diff <(sed -nE 's/^KGEN_API .*\b(kgen_[a-z_]+)\(.*/\1/p' "$header" | sort) \
  <(nm --dynamic --defined-only --format=just-symbols "$stripped" | sort) ||
  fail "its exports (>) are not the header's functions (<)"

dynamic=$(readelf --dynamic "$stripped")
grep -qF 'soname: [libkgen.so.1]' <<<"$dynamic" || fail "its soname has changed"
if grep NEEDED <<<"$dynamic" | grep -vE '\[(ld-linux|lib(c|m|dl|pthread|gcc_s|stdc\+\+)\.so)'; then
  fail "it needs more than the system's C and C++ libraries"
fi
