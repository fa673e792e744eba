#!/bin/bash
# `status --wait` waits for a resume unit that is slow to take over the run.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"
# shellcheck source=tests/root/machine.sh
. "${0%/*}/../machine.sh"

mkdir -p "$ROOT/etc/systemd/system/cfn-boot-resume.service.d"
printf '[Service]\nExecStartPre=/bin/sh -c "touch /starting; sleep 14"\n' \
  >"$ROOT/etc/systemd/system/cfn-boot-resume.service.d/slow.conf"
config <<<'commands: {1_reboot: {command: reboot, waitAfterCompletion: forever}, 2_last: {command: "true"}}'
user_data <<<$'#!/bin/sh\ncfn-boot run --stack web --resource Server'
power_on
eventually test -e "$ROOT/starting"
exits 0 on cfn-boot status --wait
same "$(signals)" "$SUCCESS"
