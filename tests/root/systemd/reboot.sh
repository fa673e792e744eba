#!/bin/bash
# One line of user data under the real cloud-init, and a run that reboots twice in the middle.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"
# shellcheck source=tests/root/machine.sh
. "${0%/*}/../machine.sh"

config <<'YAML'
commands:
  1_first: {command: echo first >>/calls}
  2_reboot: {command: echo reboot >>/calls; reboot, waitAfterCompletion: forever}
  3_patched: {command: "echo cut >>/calls; test -e /patched || { touch /patched; reboot; sleep 100; }"}
  4_last: {command: echo last >>/calls}
YAML
user_data <<'SH'
#!/bin/sh
cfn-boot run --stack web --resource Server
SH
power_on
eventually is_signalled
up 3
exits 0 on cfn-boot status --wait
same "$(xargs <"$ROOT/calls")" 'first reboot cut cut last'

on systemctl reboot || true
up 4
same "$(signals)" "$SUCCESS"
