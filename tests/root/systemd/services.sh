#!/bin/bash
# Both kinds of service entry on real units, and an init script under systemd.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"
# shellcheck source=tests/root/machine.sh
. "${0%/*}/../machine.sh"

services_with() {
  config <<YAML
files:
  /etc/app.conf: {content: $1}
  /etc/systemd/system/app@.service:
    content: |
      [Service]
      Type=oneshot
      RemainAfterExit=yes
      ExecStart=/bin/sh -c 'cat /etc/app.conf >>/%i'
      [Install]
      WantedBy=multi-user.target
  /etc/init.d/script:
    mode: "000755"
    content: |
      #!/bin/sh
      ### BEGIN INIT INFO
      # Provides: script
      # Default-Start: 2 3 4 5
      # Default-Stop: 0 1 6
      ### END INIT INFO
      case \$1 in
        status) test -e /run/script ;;
        stop) rm -f /run/script ;;
        *) touch /run/script; cat /etc/app.conf >>/script ;;
      esac
services:
  systemd: {app@new: &entry {enabled: $2, ensureRunning: $2, files: [/etc/app.conf]}}
  sysvinit: {app@old: *entry, script: *entry}
YAML
  exits 0 on cfn-boot run /init.yaml
}
states() {
  on systemctl "$1" app@new app@old script 2>/dev/null | xargs || true
}
power_on
up 1

services_with a true
services_with a true
not says '^changed'
services_with b true
same "$(cat "$ROOT"/{new,old,script})" ababab
same "$(states is-active) $(states is-enabled)" 'active active active enabled enabled enabled'
services_with b false
same "$(states is-active) $(states is-enabled)" 'inactive inactive inactive disabled disabled disabled'

config <<'YAML'
files:
  /etc/systemd/system/broken.service: {content: "[Service]\nType=oneshot\nExecStart=/bin/sh -c 'echo the cause; sleep 1; exit 1'\n"}
services: {sysvinit: {broken: {ensureRunning: true}}}
YAML
exits 1 on cfn-boot run /init.yaml
says '\| the cause'

config <<<'services: {systemd: {absent: {enabled: true}}}'
exits 1 on cfn-boot run /init.yaml
says 'the service does not exist'
