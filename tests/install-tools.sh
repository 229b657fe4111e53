#!/bin/sh
# Gets the programs that the tests run. Where one is missing, its tests skip and say why.
set -eu
cd "$(dirname "$0")"

PATH="$PATH:/usr/sbin"
missing=""
for pair in java:default-jre-headless mvn:maven kcat:kcat prometheus:prometheus openssl:openssl git:git \
    chromium:chromium nginx:nginx-light amtool:prometheus-alertmanager systemd-analyze:systemd \
    wget:wget curl:curl jq:jq mosquitto:mosquitto; do
    command -v "${pair%%:*}" >/dev/null || missing="$missing ${pair#*:}"
done

if [ -n "$missing" ]; then
    if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
        apt-get update -qq
        # shellcheck disable=SC2086
        DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing
    else
        echo "Some tests will skip. On Debian or Ubuntu: sudo apt-get install$missing" >&2
    fi
fi

if command -v mvn >/dev/null && ! cmp -s broker/pom.xml broker/libs/pom.xml; then
    rm -rf broker/libs
    mvn -q -B -f broker/pom.xml dependency:copy-dependencies -DoutputDirectory=libs
    cp broker/pom.xml broker/libs/pom.xml
fi

# Debian has no S3 server, no Compose 2, no Kustomize and no Python as old as JetPack 6's.
if [ ! -e tools/bin/kustomize ] || [ ! -e tools/installed ]; then
    if command -v micromamba >/dev/null; then
        rm -rf tools
        micromamba create --quiet --yes --prefix "$PWD/tools" --override-channels \
            --channel conda-forge seaweedfs docker-compose kustomize python=3.10
        touch tools/installed
    else
        echo "Some tests will skip. Install micromamba, and run this again." >&2
    fi
fi
