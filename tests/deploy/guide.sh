#!/usr/bin/env bash
# Follows the numbered steps of docs/deployment.md, word for word, on three imitation machines.
# shellcheck source=tests/deploy/machines.sh
. "$(dirname "$0")/machines.sh"
need tc apt-get

# The guide's own examples of host names.
VM=vm.example.com FOG=depot.local EDGE=cab-1.local
UPLINK=96kbit

# Two machines, the first three parts of their addresses, and the interface's name on both.
connect() {
  ip link add "$4" netns "$(machine_pid "$1")" type veth peer name "$4" netns "$(machine_pid "$2")"
  on "$1" "ip address add $3.1/24 dev $4 && ip link set $4 up"
  on "$2" "ip address add $3.2/24 dev $4 && ip link set $4 up && echo '$3.1 $1' >>/etc/hosts"
}

show_logs() {
  tail -n 30 "$SCRATCH"/*/services/*.log || true
}

for machine in $VM $FOG $EDGE workstation; do
  start_machine "$machine"
done
connect $VM $FOG 192.0.2 uplink
connect $FOG $EDGE 198.51.100 lan
on $FOG "tc qdisc add dev uplink root tbf rate $UPLINK burst 2kb latency 400ms"

checkout=$SCRATCH/workstation/home
cp -R "$DIST" "$REPOSITORY/configs" "$checkout"
cp "$(trips)" "$checkout/trips.parquet"
awk -v results="$checkout/results" '
  /^## / { is_step = $2 ~ /^[0-9]\.$/ }
  # The last step deletes the results of the first run, which this trial compares for itself.
  /^## 5\./ { print "ssh $VM cp -R /var/lib/fogline/cloud/out " results }
  /^```/ { is_command = is_step && $0 == "```sh"; next }
  is_command' "$REPOSITORY/docs/deployment.md" >"$checkout/guide.sh"

trap show_logs EXIT
started=$SECONDS
on workstation bash -euv guide.sh
seconds=$((SECONDS - started))
show_logs
trap - EXIT

assert_same_answer "$checkout/results" "$checkout/expected"
read -r sent dropped < <(on $FOG tc -s qdisc show dev uplink | awk '/Sent/ { print $2, $7 + 0 }')
((sent > 100000)) || fail "only $sent bytes went through the throttle"
# The guide's budget is under the uplink's rate, and the fog paces itself to it.
((dropped == 0)) || fail "the throttle dropped $dropped packets"
grep -q 'replicate on depot' "$SCRATCH/$VM/services/fogline-cloud.log" || fail "no operator moved"
echo "PASSED in $seconds s: $sent bytes crossed the $UPLINK uplink, which dropped none"
