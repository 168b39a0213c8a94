#!/bin/sh
# Give the hub a certificate and a config for HTTPS, and start it under systemd. Run it as root.
# A second run renews the certificate, and keeps the config.
#
#   set-up-hub.sh NAME_OR_ADDRESS...     all by which the hub is reached; links use the first
set -eu

[ $# -gt 0 ] || { echo "usage: $0 NAME_OR_ADDRESS..." >&2 && exit 2; }
here=$(dirname "$0")
certs=${CERTS:-$here/certs}

# A new authority would lock out every agent that trusts the old one.
if [ -e /etc/fabricmon/ca.pem ] && ! cmp -s /etc/fabricmon/ca.pem "$certs/ca.pem"; then
    echo "/etc/fabricmon/ca.pem is not the authority in $certs; set CERTS to its folder" >&2
    exit 2
fi

"$here/make-certs.sh" server "$@" >/dev/null
install -m 644 "$certs/ca.pem" /etc/fabricmon/
install -m 640 -g fabricmon "$certs/fabricmon-server.pem" "$certs/fabricmon-server.key" /etc/fabricmon/

[ -e /etc/fabricmon/hub.yaml ] || install -m 640 -g fabricmon /dev/stdin /etc/fabricmon/hub.yaml <<END
listen: 0.0.0.0:9743   # ":9743" adds IPv6
data_dir: /var/lib/fabricmon-hub
collectors: {}         # add snmp, gnmi or ufm here for the switches
api:
  tls: {cert_file: fabricmon-server.pem, key_file: fabricmon-server.key}
  anonymous: none
notify:
  external_url: https://$1:9743
  shadow: true         # send nothing yet
END

systemctl enable fabricmon-hub
systemctl reload-or-restart fabricmon-hub
