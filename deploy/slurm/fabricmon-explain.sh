#!/bin/sh
# Appends "was it the network?" to the output of a batch job that failed. In slurm.conf:
#
#   Epilog=/etc/slurm/fabricmon-explain.sh
#
# /etc/fabricmon/explain.env, which only root may read, sets FABRICMON_URL and a viewer's
# FABRICMON_TOKEN. An epilog that fails drains its node, so this one always ends with status 0.
export PATH=/opt/fabricmon/bin:${PATH:-/usr/local/bin:/usr/bin:/bin}
set -a
[ ! -r /etc/fabricmon/explain.env ] || . /etc/fabricmon/explain.env
set +a

field() {
    SLURM_TIME_FORMAT=%s squeue --noheader --states all --jobs "$SLURM_JOB_ID" --Format "$1:0"
}
# The job's owner chose the file, so it is read and written only with that user's rights.
as_owner() {
    timeout 40 setpriv --reuid "$SLURM_JOB_UID" --regid "$SLURM_JOB_GID" --init-groups \
        --reset-env "$@"
}

[ "$(field BatchHost)" = "$SLURMD_NODENAME" ] && [ "$(field exit_code)" != 0 ] || exit 0
output=$(scontrol show job "$SLURM_JOB_ID" | sed -n 's/^   StdOut=//p')
as_owner test -f "$output" || exit 0

answer=$(as_owner cat "$output" | timeout 30 fabricmon explain --log - \
    --hosts "$SLURM_NODELIST" --from "$(date -u -d "@$(field StartTime)" +%FT%TZ)" --to 0s)
[ -z "$answer" ] || printf '\nWas it the network?\n%s\n' "$answer" |
    as_owner tee -a "$output" > /dev/null
exit 0
