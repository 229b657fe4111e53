#!/bin/sh
# Gets the programs that the tests run. Where one is missing, its tests skip and say why.
set -eu
cd "$(dirname "$0")"

missing=""
for pair in java:default-jre-headless mvn:maven kcat:kcat prometheus:prometheus openssl:openssl git:git \
    chromium:chromium; do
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
