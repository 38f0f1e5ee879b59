# shellcheck shell=bash
# Sourced by every script before it builds or installs anything, so that --help answers at once.

# A script whose arguments a Python module reads names it in `help_module`. Such a module needs only
# the standard library for its help. Any other script's help is the comment at its top.
for argument in "$@"; do
  [[ $argument == --help || $argument == -h ]] || continue
  if [[ ${help_module:-} ]]; then
    PYTHONPATH=$(dirname "$0") PYTHONDONTWRITEBYTECODE=1 exec python3 -m "$help_module" "$@"
  fi
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"
  exit 0
done
