# shellcheck shell=bash
# The guest's first process: it sets up Soft-RoCE, then runs the jobs that guest.py sends it.

export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root
jobs=$(dirname "$0")/jobs
ulimit -l unlimited
ln -s /proc/self/fd /dev/fd
mount --mkdir -t hugetlbfs huge /dev/hugepages
for port in /sys/class/virtio-ports/*; do
  read -r name <"$port/name"
  ln -s "/dev/${port##*/}" "/dev/$name"
done

echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
ip -batch - <<END
link set lo up
link set eth0 mtu 9000 up
address add 192.0.2.2/24 dev eth0
END
# Made now, so that GID 1 is the IPv4 address.
rdma link add rxe0 type rxe netdev eth0
ip -batch - <<END
address add 2001:db8::2/64 dev eth0
route add 203.0.113.0/24 via 192.0.2.254
route add 2001:db8:200::/64 via 2001:db8::fe
link add link eth0 name vlan100 up type vlan id 100
address add 198.51.100.2/24 dev vlan100
address add 2001:db8:100::2/64 dev vlan100
END

# Job control gives each job a process group, and leaves SIGINT alone.
run() {
  local words
  mapfile -d '' words <"$1.command"
  set -m
  "${words[@]}" <"$1.stdin" >>"$1.stdout" 2>>"$1.stderr" 3<&- &
  set +m
  echo $! >"$1.pid"
  wait $!
  echo $? >"$1.status"
}

exec 3</dev/agent
while read -r -u 3 order job signal; do
  case $order in
    run) run "$jobs/$job" 2>/dev/null & ;;
    signal) read -r pid <"$jobs/$job.pid" && kill "-$signal" -- "-$pid" 2>/dev/null ;;
  esac
done
