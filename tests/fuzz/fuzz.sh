#!/bin/bash
# fuzz.sh BUILD [--brief | SECONDS] [NAME...]: runs the fuzz targets that "./run fuzz" has built.
set -euo pipefail

build=$1
shift
limits=(-max_total_time=300)
corpus=$build/corpus
if [[ ${1:-} == --brief ]]; then
    # A fixed seed and a fresh corpus, so that one run of CI is much like the next.
    limits=(-seed=1 -runs=20000 -max_total_time=10)
    corpus=$build/brief-corpus
    rm -rf "$corpus"
    shift
elif [[ ${1:-} =~ ^[1-9][0-9]*$ ]]; then
    limits=("-max_total_time=$1")
    shift
fi

names=("$@")
((${#names[@]} > 0)) || mapfile -t names < <(basename -s .c tests/fuzz/*.c)
for name in "${names[@]}"; do
    if [[ ! -f tests/fuzz/$name.c ]]; then
        echo "run: there is no fuzz target named $name in tests/fuzz" >&2
        exit 2
    fi
done

/usr/bin/python3 -B tests/fuzz/seeds.py "$build/seeds"
mkdir -p "$build/findings"
status=0
for name in "${names[@]}"; do
    log=$build/$name.log
    mkdir -p "$corpus/$name"
    if "$build/bin/fuzz-$name" "${limits[@]}" -timeout=30 -dict="$build/seeds/words.dict" \
        -artifact_prefix="$build/findings/$name-" "$corpus/$name" "$build/seeds/$name" 2>"$log"; then
        awk -v name="$name" '$2 == "DONE" { print name ": " substr($1, 2) " inputs, " $4 " edges" }' "$log"
    else
        grep -avE '^(#[0-9]|INFO:|\s+NEW_FUNC|xrayctl:)' "$log" | head -n 40 || true
        echo "$name: FAILED. To repeat it: $build/bin/fuzz-$name $(sed -n 's/.*written to //p' "$log")"
        status=1
    fi
done
exit "$status"
