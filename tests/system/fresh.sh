#!/bin/bash
# Runs ./run commands on the committed tree in a new, minimal Debian 12, as a user with sudo, so
# that no package on this machine can hide a missing one.
# Usage, as root: fresh.sh COMMAND..., such as fresh.sh demo 'test --plain'
set -euo pipefail
cd "$(dirname "$0")/../.."

root=$(mktemp -d /var/tmp/xrayd-fresh-XXXXXX)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

inside() {
    systemd-nspawn --quiet --directory="$root" --machine=xrayd-fresh --register=no --keep-unit \
        --hostname=localhost --as-pid2 --console=pipe "$@"
}

mmdebstrap --quiet --variant=minbase --include=sudo bookworm "$root"
rm -rf "$root"/var/lib/apt/lists/*
cp /etc/hosts "$root/etc/hosts"
echo 'newcomer ALL=NOPASSWD: ALL' >"$root/etc/sudoers.d/newcomer"
inside useradd --create-home newcomer
git -c safe.directory="$PWD" archive --prefix=xrayd/ HEAD |
    inside runuser -u newcomer -- tar -x -C /home/newcomer

for command in "$@"; do
    inside runuser --login newcomer --command "xrayd/run $command" </dev/null
done
