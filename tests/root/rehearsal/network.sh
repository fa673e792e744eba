#!/bin/bash
# The sandbox's own network, with pasta, with slirp4netns and with neither. The case's network namespace plays the caller's
# machine, and every server is its own. The metadata addresses are looked up and their routes read, but never called.
# shellcheck disable=SC2016 source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

ip link add outside type veth peer name nowhere
ip address add 192.0.2.1/24 dev outside
ip link set outside up && ip link set nowhere up
ip route add default via 192.0.2.2
mount -t tmpfs tmpfs /dev/net && mknod -m 666 /dev/net/tun c 10 200
mkdir -p /run/www "$AWS/www/public" "$AWS/www/private"
echo outside >/run/www/file && echo public >"$AWS/www/public/app" && echo private >"$AWS/www/private/app"
echo stubbed >/run/stub
python3 -m http.server 8080 --directory /run/www &>/dev/null &

# The machine's name server is on loopback, as systemd-resolved's is.
python3 - >/run/queries <<'PYTHON' &
import socket
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.53", 53))
while True:
    query, client = server.recvfrom(512)
    print(query[12:], flush=True)
    end = query.index(0, 12) + 5
    is_known = query[12:end] == b"\5files\4test\0\0\1\0\1"
    record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton("192.0.2.1") if is_known else b""
    server.sendto(query[:2] + b"\x81\x80\0\1\0" + bytes([is_known]) + bytes(4) + query[12:end] + record, client)
PYTHON
echo 'nameserver 127.0.0.53' >/run/resolv.conf
place=$(readlink -m /etc/resolv.conf)
[ -e "$place" ] || install -D /dev/null "$place"
mount --bind /run/resolv.conf "$place"
eventually curl -fsS http://files.test:8080/file

user=0
rehearse() {
  setpriv --reuid $user --regid $user --clear-groups "$ROOT/usr/local/bin/cfn-boot" rehearse --root "$ROOT" "$ROOT/init.yaml" "$@"
}
uninstall() { mount --bind /dev/null "$(realpath "$(command -v "$1")")"; }

check_way_out() {
  config <<'YAML'
files: {/etc/a: {source: "http://files.test:8080/file"}, /etc/b: {source: "s3://public/app"}}
commands:
  a: {command: 'curl -fsS http://files.test:8080/file'}
  b_loopback: {command: 'for host in 127.0.0.1 10.0.2.2 10.0.2.3; do ! curl -sm 0.3 $host:8080 || exit 1; done'}
  c_no_route_to_link_local: {command: 'grep -P "^\*\t0000FEA9\t0+\t0201" /proc/net/route'}
  d_imds_is_the_stand_in: {command: 'grep -P "^aws0\tF8A9FEA9" /proc/net/route && getent hosts instance-data | grep ^169.254.169.254'}
  e_no_ipv6: {command: '! grep -E "^0{32} 00 .*eth0" /proc/net/ipv6_route'}
  f_imds: {command: 'curl -fsS 169.254.169.252/latest/meta-data/instance-id'}
  g_own_ports: {command: 'python3 -c "import socket; [socket.create_server((str(), port)) for port in (80, 443, 8080)]"'}
YAML
  for user in 4100 0; do
    exits 0 rehearse --strict -- cat /etc/a /etc/b
    says '^outside$'
    says '^public$'
  done
}
check_way_out
uninstall pasta
check_way_out

config <<<'files: {/etc/a: {source: "s3://private/app"}}'
AWS_ACCESS_KEY_ID=keys AWS_SECRET_ACCESS_KEY=keys-secret exits 1 rehearse
says 'pass --stub s3://private/app=FILE, or --read-aws'

# A stub takes one URL of its host, however a script spells it.
config <<<'commands: {a: {command: "h=files.test; curl -fsS http://$h:8080/stub http://$h:8080/file >/etc/a"}}'
exits 0 rehearse --strict --stub http://files.test:8080/stub=/run/stub -- xargs -a /etc/a
says '^stubbed outside$'

# A signal to a real handle arrives at the stand-in, over HTTPS, and past the caller's proxy.
config <<'YAML'
commands:
  a:
    command: >-
      test "$https_proxy" = http://192.0.2.1:8080 && h=cloudformation-waitcondition-x.s3.amazon &&
      curl -fsS -X PUT -H Content-Type: -d '{"Status": "SUCCESS", "UniqueId": "a"}' "https://${h}aws.com/Real?Signature=s"
YAML
https_proxy=http://192.0.2.1:8080 exits 0 rehearse
says 'signal SUCCESS to the wait handle Real'
not grep -i amazonaws /run/queries

config <<<'commands: {a: {command: "curl -fsS 127.0.0.1:8080/file && ! curl -sS sts.amazonaws.com:8080"}}'
exits 0 rehearse --host-network
says '^  a connection to AWS$'
not grep -i amazonaws /run/queries
user=4100 exits 1 rehearse --host-network
says 'nothing has run: --host-network needs'

uninstall slirp4netns
for host in files.test 192.0.2.1; do
  config <<<"commands: {a: {command: 'curl -fsS $host:8080/file || exit 9'}}"
  exits 9 rehearse
  says 'only loopback: install the package passt or slirp4netns'
done
exits 9 rehearse --offline
not says passt
config <<<'commands: {a: {command: exit 9}}'
exits 9 rehearse
not says passt
config <<<'files: {/app: {source: "s3://bucket/app"}}'
not exits 0 rehearse
says 'stub s3://bucket/app='
not says passt
