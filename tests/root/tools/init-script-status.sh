#!/bin/bash
# What an init script's status counts for before the signal, with no systemd running.
# shellcheck source=tests/root/verbs.sh disable=SC2016
. "${0%/*}/../verbs.sh"

# script START OTHER_CASES
script() {
  rm -f /run/app.pid
  printf '#!/bin/sh\ncase $1 in\nstart) %s ;;\n%s\nesac\n' "$1" "$2" >/etc/init.d/app
  chmod +x /etc/init.d/app
}
by_pid='status) grep -qs "(sleep) S" "/proc/$(cat /run/app.pid)/stat" || { echo app is down; exit 3; } ;;'
config <<<'services: {sysvinit: {app: {ensureRunning: true}}}'

for daemon in 'sleep 0.5' false; do
  script "$daemon"' & echo $! >/run/app.pid' "$by_pid"
  exits 1 boot
  says '\| app is down'
done
# A dead daemon that nobody has collected still has its pid.
for daemon in 'sleep 0.5' 'sleep 0.01'; do
  script "$daemon"' & echo $! >/run/app.pid' 'status) kill -0 "$(cat /run/app.pid)" || exit 3 ;;'
  exits 1 boot
  says 'app is not running'
done
config <<<$'services: {sysvinit: {app: {ensureRunning: true}}}\nwaitFor: {port: {tcp: "1", timeout: 1s}}'
exits 124 boot
says 'the service app is not running'
config <<<'services: {sysvinit: {app: {ensureRunning: true}}}'

script 'sleep 600 & echo $! >/run/app.pid' "$by_pid"
exits 0 boot
not says 'not checked'

# No status, one that is always wrong, and one that looks for the wrong pid file.
for other in '*) echo "Usage: app start"; exit 1 ;;' 'status) exit 3 ;;'; do
  script true "$other"
  exits 0 boot
  says 'app was not checked'
done
script 'sleep 600 &' "$by_pid"
exits 0 boot
says 'app was not checked'

rm /usr/sbin/update-rc.d
config <<<'services: {sysvinit: {app: {enabled: true}}}'
exits 1 boot
says 'cannot enable app at boot: .* no chkconfig or update-rc.d'
exits 0 cfn-boot init /init.yaml
