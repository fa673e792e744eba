#!/bin/bash
# A rehearsal does the real work and leaves no trace, however it ends.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"
# shellcheck source=tests/root/packages.sh
. "${0%/*}/../packages.sh"

machine() {
  find / /mnt/data -xdev ! -path '/aws/*' -printf '%p %s %m %u %T@\n' | sort | cksum
  cat /proc/self/mountinfo
}
is_sleeping() { pgrep -fx 'sleep 321'; }

make_deb one 1
mkdir /mnt/data && mount -t tmpfs tmpfs /mnt/data && echo old >/mnt/data/file
config <<'YAML'
packages: {apt: {one: []}}
users: {web: {}}
files: {/mnt/data/file: {content: new, owner: web}}
commands:
  a: {command: 'test -e /opt/one && rm /etc/issue && systemctl start app && cfn-signal -e 0 --stack web --resource Server'}
  b: {command: 'test ! -e /mnt/data/hang || sleep 321'}
services: {systemd: {app: {ensureRunning: true}}}
YAML
before=$(machine)

exits 0 cfn-boot rehearse /init.yaml
says 'added +/opt/one'
says 'changed +/mnt/data/file'
says 'removed +/etc/issue'
says '^  systemctl start app'
says '^  signal SUCCESS to web/Server'
says 'service app \(not performed: start\)'
same "$(machine)" "$before"

touch /mnt/data/hang
before=$(machine)
for signal in INT TERM KILL; do
  # A background job of a script starts with SIGINT ignored.
  env --default-signal=INT cfn-boot rehearse /init.yaml &
  eventually is_sleeping
  kill -$signal $!
  not wait $!
  eventually not is_sleeping
  same "$(machine)" "$before"
done
same "$(signals)" ''
