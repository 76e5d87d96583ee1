#!/bin/bash
# A tour of xrayd on the example server, with a daemon of its own. "./run demo" runs it.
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

show "A server is running, and a few of its requests are slow. Which, and why?" \
    "xrayctl explain handle_request --over 15ms --count 2"
show "Its calls and events, live. It is patched only while this runs." \
    "xrayctl subscribe --count 16"
show "Where does its time go?" \
    "xrayctl account --duration 3s"
show "Nobody subscribes now, so nothing is patched." \
    "xrayctl ps"

cat <<'END'

# To look around for yourself:
$ build/bin/xrayctl top -- build/bin/example-server
$ build/bin/xrayctl web -- build/bin/example-server
END
