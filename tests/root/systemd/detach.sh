#!/bin/bash
# A detached run can start a unit that comes after cloud-final, and its daemons outlive it.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"
# shellcheck source=tests/root/machine.sh
. "${0%/*}/../machine.sh"

config <<'YAML'
files:
  /etc/systemd/system/ecs.service:
    content: "[Unit]\nAfter=cloud-final.service\n[Service]\nExecStart=/bin/sleep 1000\n"
commands:
  daemon: {command: "(while sleep 0.1; do echo alive; echo >>/beats; done) &"}
services: {systemd: {ecs: {ensureRunning: true}}}
waitFor: {ecs: {unit: ecs}}
YAML
user_data <<<$'#!/bin/sh\ncfn-boot run --stack web --resource Server --detach'
power_on
eventually is_signalled
exits 0 on cfn-boot status --wait
same "$(signals)" "$SUCCESS"

eventually not on systemctl is-active cfn-boot-resume
rm -f "$ROOT/beats"
eventually test -s "$ROOT/beats"

exits 0 on journalctl -o cat CFN_SECTION=services CFN_STEP=ecs CFN_RESULT=changed
says 'service ecs'
exits 0 on journalctl -o cat -u cfn-boot-resume CFN_OUTCOME=SUCCESS
says 'exit code 0'
