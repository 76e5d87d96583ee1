#!/bin/bash
# Usage: lttng.sh OUTPUT COMMAND...
# Traces the command's function calls with LTTng. It must run in namespaces of its own, where it
# hides the places in which a system's LTTng would be found.
set -euo pipefail
output=$1
((BASHPID == 1))

mount -t tmpfs none /run
mount -t tmpfs none /dev/shm
export LTTNG_HOME=/run
lttng-sessiond --daemonize --no-kernel --quiet
lttng --quiet create --output="$output"
lttng --quiet enable-channel --userspace --subbuf-size=8M --num-subbuf=8 calls
lttng --quiet enable-event --userspace --channel=calls 'lttng_ust_cyg_profile_fast:*'
lttng --quiet start
LD_PRELOAD=liblttng-ust-cyg-profile-fast.so.1 "${@:2}"
lttng --quiet stop
lttng --quiet destroy
