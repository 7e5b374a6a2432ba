#!/usr/bin/env bash
# The networks, proxies and resolvers that general.toml names. WORLD and LAB_HOST stand for addresses.
set -euo pipefail

start() { "$@" </dev/null >/dev/null 2>&1 & }

# The number is that of its subnets. Any further words are options.
network() {
  docker network create --subnet "198.18.$2.0/24" "${@:3}" "$1"
}
wall() { "$1" -w -t mangle -I "$2" -s "$3" "${@:4}" -j DROP; }

network walled 40
wall iptables FORWARD 198.18.40.0/24
network no-udp 41
wall iptables FORWARD 198.18.41.0/24 -p tcp
wall iptables FORWARD 198.18.41.0/24 -p udp
network no-icmp 42
wall iptables FORWARD 198.18.42.0/24 -p icmp
network no-metadata 43
wall iptables FORWARD 198.18.43.0/24 -d WORLD -p tcp --dport 8099
network no-host 44
wall iptables INPUT 198.18.44.0/24
network half-walled 45 --ipv6 --subnet 2001:db8:45::/64
wall iptables FORWARD 198.18.45.0/24
network both-walled 46 --ipv6 --subnet 2001:db8:46::/64
wall iptables FORWARD 198.18.46.0/24
wall ip6tables FORWARD 2001:db8:46::/64
# Docker's own rule between two bridges can lapse while it makes another network.
iptables -w -t mangle -I FORWARD -i own+ -o own+ -j DROP

# The port, and the lines of its allow-list if it has one.
proxy() {
  echo "Port $1" >"$1.conf"
  if (($# > 1)); then
    printf '%s\n' "${@:2}" >"$1.list"
    printf 'Filter "%s"\nFilterDefaultDeny Yes\n' "$PWD/$1.list" >>"$1.conf"
  fi
  start tinyproxy -d -c "$1.conf"
}
proxy 8871
proxy 8872 '^WORLD'
proxy 8873 '^WORLD$'
proxy 8874 '^198.51.100.80$'

# It takes only whole requests, and so sees each name. It judges an address after resolving it.
cat >careful <<'SH'
refuse() { printf 'HTTP/1.0 403 No\r\n\r\n'; exit; }
read -r method url _
endpoint=${url#http://} && endpoint=${endpoint%%/*}
while read -r name value && [ ${#name} -gt 1 ]; do
  [ "$name" != Host: ] || [ "${value%?}" = "$endpoint" ] || refuse
done
address=$(getent ahostsv4 "${endpoint%:*}" | awk 'NR == 1 { print $1 }')
case $method-$address in CONNECT-* | *- | *-127.* | *-0.*) refuse ;; esac
printf '%s /%s HTTP/1.0\r\n\r\n' "$method" "${url#http://*/}" | socat -t 5 - "TCP:$address:${endpoint##*:}"
SH
start socat TCP-LISTEN:8875,fork,reuseaddr 'EXEC:sh careful'

# A host of one's own, which answers to no other name, and a resolver that knows only that host.
cat >own <<'SH'
status=403
while read -r line && [ ${#line} -gt 1 ]; do
  case $line in "Host: 198.51.100.80:"*) status=200 ;; esac
done
printf 'HTTP/1.0 %s said\r\n\r\n' $status
SH
ip -n world address add 198.51.100.80/24 dev eth0
start ip netns exec world socat TCP-LISTEN:8098,fork,reuseaddr 'EXEC:sh own'
start ip netns exec world dnsmasq --keep-in-foreground --conf-file=/dev/null --pid-file= --no-resolv --no-hosts \
  --bind-interfaces --listen-address=198.51.100.80 --address=/allowed.test/198.51.100.80
