#!/bin/bash
# Runs as root inside the container of systemd.sh. Each step builds on the ones before it.
set -u
cd /test || exit

# Runs a command as a user, with the groups that a login would have.
as() {
    setpriv --reuid="$1" --regid="$1" --init-groups \
        env XDG_RUNTIME_DIR="/run/user/$(id -u "$1")" HOME="/home/$1" "${@:2}"
}

eventually() {
    local deadline=$((SECONDS + 30))
    until "$@"; do
        ((SECONDS < deadline)) || return 1
        sleep 0.1
    done
}

property() {
    systemctl show --value --property="$1" "${2:-xrayd}"
}

has_logged() {
    journalctl --quiet --unit=xrayd | grep -q "$1"
}

# sees USER NAME
sees() {
    as "$1" xrayctl ps --format json | grep -q "\"name\":\"$2\""
}

# traces USER NAME
traces() {
    as "$1" timeout 30 xrayctl subscribe --format json --count 1 --functions handle_request \
        --filter "process == \"$2\" && kind != \"typed-event\" && kind != \"custom-event\"" |
        grep '"function":"handle_request"'
}

# serve USER NAME: starts /test/NAME, which has no idea where the daemon is.
serve() {
    systemd-run --quiet --unit="$2" --uid="$1" --setenv=XDG_RUNTIME_DIR="/run/user/$(id -u "$1")" \
        "/test/$2"
}

the_package_installs_and_listens() {
    dpkg --install xrayd.deb
    groupadd tracers
    useradd --create-home ann
    useradd --create-home bob
    useradd --create-home --groups tracers ops
    systemd-analyze verify --man=no xrayd.service xrayd-ingest.socket xrayd-subscribe.socket
    [[ $(stat -c %A /run/xrayd/*.sock) == $'srw-rw-rw-\nsrw-rw-rw-' ]]
    [[ $(property ActiveState) == inactive ]]
}

the_first_client_starts_the_daemon_without_root_or_network() {
    as ann xrayctl status
    [[ $(property ActiveState) == active ]]
    local process
    process=/proc/$(property MainPID)
    [[ $(stat -c %u "$process") != 0 ]]
    grep -E 'CapEff:\s0+$' "$process/status"
    grep -E 'Seccomp:\s2$' "$process/status"
    [[ $(readlink "$process/ns/net") != "$(readlink /proc/1/ns/net)" ]]
}

the_exposure_is_at_most_one_and_a_half() {
    systemd-analyze security --threshold=15 xrayd.service
}

an_ordinary_user_traces_their_program() {
    serve ann server
    eventually sees ann server
    traces ann server
}

times_are_unix_times() {
    local row
    row=$(traces ann server)
    [[ $row =~ \"time_ns\":([0-9]+) ]]
    local error_s=$((BASH_REMATCH[1] / 1000000000 - EPOCHSECONDS))
    ((error_s > -30 && error_s <= 1))
}

other_users_see_nothing_of_it() {
    as bob xrayctl status
    if sees bob server || sees ops server; then false; fi
    sees root server
}

a_reload_admits_a_supplementary_group() {
    local pid
    pid=$(property MainPID)
    sed -i 's/^#admin_group.*/admin_group = tracers/' /etc/xrayd/xrayd.conf
    systemctl reload xrayd
    eventually sees ops server
    traces ops server
    if sees bob server; then false; fi
    [[ $(property MainPID) == "$pid" ]]
}

a_bad_reload_fails_and_keeps_the_old_settings() {
    echo 'nonsense' >>/etc/xrayd/xrayd.conf
    if systemctl reload xrayd; then false; fi
    eventually has_logged "xrayd.conf:$(wc -l </etc/xrayd/xrayd.conf): "
    sees ops server
    sed -i '$d' /etc/xrayd/xrayd.conf
}

a_stripped_program_is_named_from_the_debug_root() {
    local id
    id=$(readelf --notes server | sed -n 's/.*Build ID: //p')
    mkdir -p "/usr/lib/debug/.build-id/${id:0:2}"
    objcopy --only-keep-debug server "/usr/lib/debug/.build-id/${id:0:2}/${id:2}.debug"
    strip -o stripped server
    serve bob stripped
    eventually sees bob stripped
    traces bob stripped
    systemctl stop stripped
}

source_lines_are_read_inside_the_sandbox() {
    as ann xrayctl functions | grep 'server.c:[0-9]'
}

a_killed_program_shows_the_calls_that_it_was_inside() {
    cp server victim
    as bob xrayctl subscribe --view calls --format json --duration 20s --count 1 \
        --filter 'end == "open"' >open.json &
    local viewer=$!
    eventually grep subscribed open.json
    # A worker is inside a call only part of the time.
    while kill -0 "$viewer"; do
        as bob timeout --signal=KILL 0.3 ./victim || true
    done
    grep '"end":"open"' open.json
}

the_sockets_survive_a_restart_and_the_program_returns() {
    local inodes
    inodes=$(stat -c %i /run/xrayd/*.sock)
    systemctl restart xrayd
    [[ $(stat -c %i /run/xrayd/*.sock) == "$inodes" ]]
    traces ann server
}

has_another_pid() {
    [[ $(property ActiveState) == active && $(property MainPID) != "$1" ]]
}

a_killed_daemon_comes_back() {
    local pid
    pid=$(property MainPID)
    kill -KILL "$pid"
    eventually has_another_pid "$pid"
    traces ann server
}

has_pinged_since() {
    [[ $(property WatchdogTimestampMonotonic) != "$1" ]]
}

the_watchdog_is_fed_and_replaces_a_hung_daemon() {
    mkdir /etc/systemd/system/xrayd.service.d
    printf '[Service]\nWatchdogSec=4s\n' >/etc/systemd/system/xrayd.service.d/test.conf
    systemctl daemon-reload
    systemctl restart xrayd
    local pid
    pid=$(property MainPID)
    for _ in 1 2 3; do
        eventually has_pinged_since "$(property WatchdogTimestampMonotonic)"
    done
    [[ $(property MainPID) == "$pid" ]]
    kill -STOP "$pid"
    eventually has_another_pid "$pid"
    has_logged 'Watchdog timeout'
    rm -r /etc/systemd/system/xrayd.service.d
    systemctl daemon-reload
}

an_upgrade_restarts_the_daemon_and_keeps_the_configuration() {
    local pid
    pid=$(property MainPID)
    dpkg --install xrayd.deb
    eventually has_another_pid "$pid"
    traces ops server
}

the_service_stops_in_good_order() {
    systemctl stop xrayd.service xrayd-ingest.socket xrayd-subscribe.socket
    [[ $(property Result) == success && $(property ExecMainStatus) == 0 ]]
    [[ $(property ActiveState server) == active ]]
    systemctl stop server
}

the_user_units_serve_one_user() {
    systemctl start "user@$(id -u ann).service"
    as ann systemctl --user enable --now xrayd
    serve ann server
    traces ann server
    as ann systemctl --user reload xrayd
    as ann systemctl --user is-active xrayd
    systemctl stop server "user@$(id -u ann).service"
}

has_metrics() {
    curl --silent http://127.0.0.1:9479/metrics | grep -q 'process="server",function="handle_request"'
}

has_read_the_credential() {
    journalctl -u xrayd-forward | grep 'NATS_CA does not name a file of PEM'
}

the_fleet_services_see_every_user_through_their_group() {
    sed -i 's/^admin_group.*/admin_group = xrayd-admin/' /etc/xrayd/xrayd.conf
    systemctl reload xrayd
    install -m 0600 /usr/share/xrayd/forward.env /etc/xrayd/
    echo 'OPTIONS=--host guest --filter "duration > 1us"' >>/etc/xrayd/forward.env
    install -D -m 0600 /dev/null /etc/credstore/xrayd.NATS_CA
    systemctl start nats-server xrayd-forward
    eventually has_read_the_credential
    systemctl stop xrayd-forward
    rm /etc/credstore/xrayd.NATS_CA
    systemctl start xrayd-metrics xrayd-forward
    eventually has_metrics
    as bob timeout 30 xrayctl subscribe --nats nats://127.0.0.1:4222 --view calls --count 1 \
        --format json | grep '"type":"call","host":"guest"'
    systemd-analyze security --threshold=15 xrayd-metrics.service xrayd-forward.service
    systemctl stop xrayd-metrics xrayd-forward
    [[ $(property Result xrayd-metrics) == success && $(property Result xrayd-forward) == success ]]
    rm /etc/xrayd/forward.env
    sed -i 's/^admin_group.*/admin_group = tracers/' /etc/xrayd/xrayd.conf
    systemctl reload xrayd
}

sql() {
    as postgres psql --quiet --command "$1"
}

# is_stored TEXT [OPTION...]
is_stored() {
    xrayctl history /var/lib/xrayd-watch/postgresql.db "${@:2}" | grep -E "$1"
}

is_watched() {
    local since
    since=$(date +%s.%N)
    sql 'SELECT pg_sleep(0.3)' >/dev/null
    sleep 0.5
    is_stored 'postgres\[[0-9]+\] +PortalRun' --since "@$since"
}

a_watch_keeps_a_lock_wait_through_restarts() {
    cp /usr/share/xrayd/watch-postgresql.env /etc/xrayd/
    systemctl enable --now xrayd-watch@postgresql
    eventually is_watched
    systemctl restart postgresql@15-main
    eventually is_watched
    systemctl restart xrayd
    eventually is_watched

    as postgres pgbench --initialize --quiet
    as postgres pgbench --connect --select-only --transactions 500
    sql 'BEGIN; UPDATE pgbench_branches SET bbalance = 1; SELECT pg_sleep(3); COMMIT' &
    eventually sql "DO 'BEGIN ASSERT (SELECT count(*) FROM pg_stat_activity WHERE wait_event = ''PgSleep'') > 0; END'"
    sql 'UPDATE pgbench_branches SET bbalance = 2'
    wait
    eventually is_stored XactLockTableWait
    is_stored 'blocked in epoll_wait'
    is_stored 'Nobody was watching'
    [[ $(property NRestarts xrayd-watch@postgresql) == 0 ]]
    [[ $(stat -c %a /var/lib/xrayd-watch/postgresql.db) == 600 ]]
    systemctl disable --now xrayd-watch@postgresql
    [[ $(property Result xrayd-watch@postgresql) == success ]]
    rm /etc/xrayd/watch-postgresql.env
}

purging_leaves_nothing() {
    systemctl start xrayd
    dpkg --purge xrayd
    [[ $(property ActiveState) == inactive && ! -e /run/xrayd/ingest.sock ]]
    [[ -z $(find /etc -name '*xrayd*') ]]
}

passed=0 failed=0
step() {
    (
        set -ex
        "$1"
    ) >step.log 2>&1
    local status=$?
    if ((status == 0)); then
        echo "ok   $1"
        passed=$((passed + 1))
    else
        echo "FAIL $1"
        tail -n 20 step.log
        journalctl --quiet --lines=12
        failed=$((failed + 1))
    fi
}

step the_package_installs_and_listens
step the_first_client_starts_the_daemon_without_root_or_network
step the_exposure_is_at_most_one_and_a_half
step an_ordinary_user_traces_their_program
step times_are_unix_times
step other_users_see_nothing_of_it
step a_reload_admits_a_supplementary_group
step a_bad_reload_fails_and_keeps_the_old_settings
step the_fleet_services_see_every_user_through_their_group
step a_stripped_program_is_named_from_the_debug_root
step source_lines_are_read_inside_the_sandbox
step a_killed_program_shows_the_calls_that_it_was_inside
step the_sockets_survive_a_restart_and_the_program_returns
step a_killed_daemon_comes_back
step the_watchdog_is_fed_and_replaces_a_hung_daemon
step a_watch_keeps_a_lock_wait_through_restarts
step an_upgrade_restarts_the_daemon_and_keeps_the_configuration
systemd-analyze security xrayd.service | tail -n 1
step the_service_stops_in_good_order
step the_user_units_serve_one_user
step purging_leaves_nothing
echo "$passed passed, $failed failed"
