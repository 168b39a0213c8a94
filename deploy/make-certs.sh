#!/bin/sh
# Issue certificates for the broker and its clients from a private authority, which the first run
# makes. A client's name is its MQTT login, so an agent's must be its `host`.
#
#   make-certs.sh broker NAME_OR_ADDRESS...     also issues the hub's login at the broker
#   make-certs.sh server NAME_OR_ADDRESS...     for the hub's own HTTPS
#   make-certs.sh agent HOST...
#
# They go to $CERTS, by default `certs` beside this script.
set -eu

fail() {
    echo "$1" >&2
    exit 2
}

new_key() {
    openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "$@" 2>openssl.log ||
        fail "$(cat openssl.log)"
}

# issue NAME USE [EXTENSION]
issue() {
    printf '%s\n' "extendedKeyUsage=$2" "authorityKeyIdentifier=keyid" "${3:-}" >extensions
    new_key -subj "/CN=$1" -keyout "$1.key" -out request
    openssl x509 -req -in request -CA ca.pem -CAkey ca.key -CAcreateserial -days 825 \
        -extfile extensions -out "$1.pem" 2>openssl.log || fail "$(cat openssl.log)"
    # Containers read it under their own users. The folder keeps this machine's users out.
    chmod 644 "$1.key" "$1.pem"
    echo "$PWD/$1.pem"
}

case ${1:-}:$# in
    *:0 | *:1) fail "usage: $0 broker NAME_OR_ADDRESS... | server NAME_OR_ADDRESS... | agent HOST..." ;;
    broker:* | server:* | agent:*) role=$1 && shift ;;
    *) fail "expected broker, server or agent, not $1" ;;
esac
for name; do
    case $name in
        '' | [.-]* | *[!A-Za-z0-9_.-]*) fail "not a host name or IPv4 address: $name" ;;
        ca | fabricmon-hub | fabricmon-broker | fabricmon-server) fail "the name $name is taken" ;;
    esac
done

umask 077
folder=${CERTS:-$(dirname "$0")/certs}
mkdir -p "$folder"
chmod 700 "$folder"
cd "$folder"
trap 'rm -f request extensions openssl.log' EXIT
if [ ! -e ca.key ]; then
    new_key -x509 -days 3650 -subj "/CN=fabricmon authority" -keyout ca.key -out ca.pem \
        -addext "keyUsage=critical,keyCertSign,cRLSign"
    chmod 644 ca.pem
fi

if [ "$role" = agent ]; then
    for name; do issue "$name" clientAuth; done
    exit
fi
names=
for name; do
    case $name in
        *[!0-9.]*) names=$names,DNS:$name ;;
        *) names=$names,IP:$name ;;
    esac
done
if [ "$role" = server ]; then
    issue fabricmon-server serverAuth "subjectAltName=${names#,}"
else
    # Under Compose, the hub knows the broker as mosquitto.
    issue fabricmon-broker serverAuth "subjectAltName=DNS:mosquitto$names"
    issue fabricmon-hub clientAuth
fi
