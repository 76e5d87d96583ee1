#!/bin/bash
# A tour of xrayd on the two examples, with a daemon of its own. "./run demo" runs it.
set -euo pipefail

XRAYD_DIR=$(mktemp -d /tmp/xrayd-demo-XXXXXX)
export XRAYD_DIR

finish() {
    local running
    mapfile -t running < <(jobs -p)
    ((${#running[@]} == 0)) || kill "${running[@]}" 2>/dev/null || true
    wait
    rm -rf "$XRAYD_DIR"
}
trap finish EXIT

# show TITLE COMMAND: prints the command as one would type it, and runs it.
show() {
    printf '\n# %s\n$ %s\n' "$1" "$2"
    eval "$2"
}

wait_until() {
    local deadline=$((SECONDS + 20))
    until "$@"; do
        if ((SECONDS > deadline)); then
            cat "$XRAYD_DIR/log" >&2
            echo "demo: timed out waiting for: $*" >&2
            exit 1
        fi
        sleep 0.02
    done
}

server_is_connected() {
    [[ $(xrayctl ps --format json 2>/dev/null) == *example-server* ]]
}

xrayd --config /dev/null 2>"$XRAYD_DIR/log" &
wait_until grep -qs listening "$XRAYD_DIR/log"
example-server 120 >/dev/null &
wait_until server_is_connected

show "An ordinary program, built with no special flag. Why is its request slow?" \
    "xrayctl explain handle --over 100ms --count 1 -- example-plain"
show "This running server has sleds, and logs events. Which of its requests wait?" \
    "xrayctl explain handle_request --over 15ms --filter 'blocked > 15ms' --count 1"
show "What do the slow ones have in common?" \
    "xrayctl explain handle_request --over 15ms --compare --duration 4s"
show "Its calls and events, live. It is patched only while this runs." \
    "xrayctl subscribe --count 16"
show "Where does its time go?" \
    "xrayctl account --duration 2s"
show "Nobody subscribes now, so nothing is patched." \
    "xrayctl ps"

cat <<'END'

# To look around for yourself:
$ build/bin/xrayctl top -- build/bin/example-server
$ build/bin/xrayctl web -- build/bin/example-server
END
