# shellcheck shell=bash
# Sourced by scripts/test, after setup.sh. Runs and times stages, some of them in the background.

records=$(mktemp -d)
trap 'stop_background; rm -rf "$records"' EXIT

clock() { printf '%d:%02d' $(($1 / 60)) $(($1 % 60)); }

# stage NAME COMMAND…: runs the command, notes how it went for `summarize`, and returns its status.
stage() {
  local began=$SECONDS status=0 result=passed time
  step "$1"
  "${@:2}" || status=$?
  ((status == 0)) || result=FAILED
  time=$(clock $((SECONDS - began)))
  printf -- '-- %s %s in %s\n' "$1" $result "$time" >&2
  printf '%-32s %6s  %s\n' "$1" "$time" $result >>"$records/table"
  return $status
}

# A stage whose failure stops nothing, so that one run shows every fault.
check() { stage "$@" || true; }

# side_by_side FIRST SECOND: runs two functions at once. The second one's output is held back until
# both have ended, so that their lines do not mix. It fails if either function does.
side_by_side() {
  local status=0
  in_background "$2" >"$records/held" 2>&1
  "$1" || status=$?
  wait_for_background || status=$?
  cat "$records/held" >&2
  return $status
}

# Prints every stage's time, and ends the script with an error if any stage failed.
summarize() {
  step "Summary (stages overlap, so their times add up to more than the total)"
  cat "$records/table" >&2
  printf '%-32s %6s\n' Total "$(clock $SECONDS)" >&2
  local failed
  failed=$(sed -nE 's/ +[0-9:]+  FAILED$/;/p' "$records/table" | tr '\n' ' ')
  [[ -z $failed ]] || fail "these checks failed: $failed"
  step "All checks passed"
}
