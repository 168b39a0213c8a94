#!/bin/sh
# Runs in the guest, on the host's own files, which it can only read. Results go to /run/out.
set -eux
cd /run/out
export PATH="$BIN:/usr/sbin:/usr/bin:/sbin:/bin"

ip link set lo up
ip link add near type veth peer name far
ip address add 192.0.2.1/24 dev near
ip link set near up
ip link set far up
rdma link add rxe0 type rxe netdev near
python -c 'from fabricmon_collectors.host.rdma_netlink import port_netdevs
print(port_netdevs("rxe0"), port_netdevs("absent"))' > netdevs.txt

readings() { grep -c '"source":"rdma"' recording.jsonl || true; }
wait_for_readings() {
    wanted=$(($(readings) + $1))
    while [ "$(readings)" -lt "$wanted" ]; do kill -0 "$recorder"; sleep 1; done
}

touch recording.jsonl
fabricmon record recording.jsonl --config fabricmon.yaml &
recorder=$!
wait_for_readings 2

# Real RDMA: two queue pairs on the one device.
pingpong() { ibv_rc_pingpong --ib-dev rxe0 --gid-idx 1 --iters "$ROUND_TRIPS" --size 1024 "$@"; }
pingpong &
server=$!
until ss --listening --tcp --numeric | grep -q :18515; do kill -0 "$server"; sleep 1; done
pingpong 127.0.0.1
wait "$server"
wait_for_readings 2

for _ in 1 2 3; do
    ip link set far down
    wait_for_readings 2
    ip link set far up
    wait_for_readings 2
done
kill "$recorder"
wait "$recorder"

rdma --json statistic show link rxe0/1 > statistic.json
fabricmon snapshot --config fabricmon.yaml --format jsonl > snapshot.jsonl
ip link set far down
fabricmon check --local --config fabricmon.yaml > check.txt || echo "status $?" >> check.txt
touch finished
