#!/bin/bash
# tutorial.sh BUILD [--no-build]: runs the `sh` blocks of docs/tutorial.md as they stand, and checks
# that they find what the page says. Redis is fetched and built once, in BUILD/tutorial. With
# --no-build it stops before that step, and works in the current folder.
set -euo pipefail
page=$(realpath "$(dirname "$0")/../../docs/tutorial.md")
build=$(realpath "$1")
export PATH=$build/bin:$PATH PKG_CONFIG_PATH=$build/lib/pkgconfig
expectations=(
    's +call$'
    'redis-server\[[0-9]+\].* call .* running'
    '^ +keysCommand +[0-9]'
    '^ +debugCommand .* blocked in [a-z_]*sleep'
    '^Watched from '
)
last_step='^## 5'

if [[ ${2:-} != --no-build ]]; then
    last_step='^END$'
    expectations+=(
        '^ *[0-9]+ .* 0 +0 +0 +redis-server$'
        'c->argv\[1\]->ptr.* = "key:77777\*"'
        'c->id = [0-9]+'
    )
    mkdir -p "$build/tutorial/apt/lists/partial"
    cd "$build/tutorial"
    # The page asks for a deb-src entry. This one leaves the machine's own sources alone.
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    # shellcheck disable=SC2016 # The format is apt's.
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $release" \
        "Component: main" | sed -n 1p)
    echo "deb-src $mirror $release main" >apt/sources.list
    cat >apt/config <<END
Dir::Etc::SourceList "$PWD/apt/sources.list";
Dir::Etc::SourceParts "/dev/null";
Dir::State::Lists "$PWD/apt/lists";
Dir::Cache "$PWD/apt";
END
    export APT_CONFIG=$PWD/apt/config
    apt-get -qq update
    # The producer may have changed, which make cannot know.
    rm -f redis/src/redis-server
fi

{
    # shellcheck disable=SC2016 # For the shell that runs the page.
    echo 'trap '\''kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$XRAYD_DIR"'\'' EXIT'
    # shellcheck disable=SC2016 # A fence.
    sed -n -e "/$last_step/q" -e '/^```sh$/,/^```$/{/^```/!p}' "$page"
} >commands.sh
XRAYD_DIR=$(mktemp -d) timeout 1800 bash -e commands.sh 2>&1 | tee output

for expected in "${expectations[@]}"; do
    grep -qE "$expected" output || {
        echo "the tutorial's commands did not print: $expected" >&2
        exit 1
    }
done
echo "The tutorial works as written"
