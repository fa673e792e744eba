#!/bin/bash
# A real unit is reloaded for its settings, restarted for its unit file, and loses neither to a failed run.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"
# shellcheck source=tests/root/machine.sh
. "${0%/*}/../machine.sh"

# update UNIT SETTINGS COMMAND
update() {
  config <<YAML
files:
  /etc/app.conf: {content: $2, validate: "grep -v bad %s", backup: false}
  /etc/systemd/system/app.service:
    content: |
      [Service]
      Type=oneshot
      RemainAfterExit=yes
      ExecStart=/bin/sh -c 'echo start-$1-\`cat /etc/app.conf\` >>/calls'
      ExecReload=/bin/sh -c 'echo reload-\`cat /etc/app.conf\` >>/calls'
commands: {migrate: {command: "$3"}}
services: {systemd: {app: {ensureRunning: true, files: [/etc/app.conf, /etc/systemd/system/app.service]}}}
YAML
  on cfn-boot run /init.yaml
}
power_on
up 1

exits 0 update 1 a true
exits 1 update 1 b false
exits 3 on cfn-boot plan /init.yaml --exit-code
says 'an earlier run that changed file /etc/app.conf'
exits 0 on setpriv --reuid 4100 --regid 4100 --clear-groups cfn-boot plan /init.yaml
says 'without root, pending restarts are not known'
exits 0 update 1 b true
exits 0 on cfn-boot plan /init.yaml --exit-code
exits 1 update 1 bad true
exits 0 update 1 b true
exits 1 update 2 b false
exits 0 update 2 b true
same "$(xargs <"$ROOT/calls")" 'start-1-a reload-b start-2-b'
not test -e "$ROOT/etc/app.conf.bak"
