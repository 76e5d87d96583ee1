#!/bin/bash
# Boots Debian 12 in a container with no network, and runs systemd_guest.sh there.
# Usage, as root: systemd.sh PACKAGE.deb EXAMPLE_SERVER
set -euo pipefail
package=$1 server=$2

root=$(mktemp -d /var/tmp/xrayd-systemd-XXXXXX)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

depends=$(dpkg-deb --field "$package" Depends | sed -E 's/\([^)]*\)|\|[^,]*| //g')
mmdebstrap --quiet --variant=essential \
    --include="systemd,dbus,libpam-systemd,passwd,binutils,curl,nats-server,postgresql,$depends" \
    bookworm "$root"

install -D "$package" "$root/test/xrayd.deb"
install "$server" "$root/test/server"
install "$(dirname "$0")/systemd_guest.sh" "$root/test/guest.sh"
cat >"$root/etc/systemd/system/guest.service" <<'END'
[Unit]
Requires=multi-user.target
After=multi-user.target
SuccessAction=poweroff
FailureAction=poweroff

[Service]
Type=oneshot
ExecStart=/test/guest.sh
StandardOutput=file:/test/log
StandardError=inherit
TimeoutStartSec=8min
END

# On a host no seccomp filter is over every process, so the container gets none either.
SYSTEMD_SECCOMP=0 timeout --kill-after=30s 10m systemd-nspawn --quiet --directory="$root" --machine=xrayd-test \
    --register=no --keep-unit --private-network --console=read-only \
    --boot systemd.unit=guest.service >"$root/test/console" 2>&1 || tail "$root/test/console"

cat "$root/test/log"
tail -n 1 "$root/test/log" | grep -q ' passed, 0 failed$'
