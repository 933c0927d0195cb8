#!/usr/bin/env bash
# Usage: each-filecheck.sh FIRST SECOND ARGUMENTS...
# Gives standard input to both checkers, so that the slow tool ahead of them in the pipe runs once.
set -euo pipefail
input=$(mktemp)
trap 'rm -f "$input"' EXIT
cat >"$input"
for checker in "$1" "$2"; do
  "$checker" "${@:3}" <"$input" || { echo "$checker rejects this input" >&2; exit 1; }
done
