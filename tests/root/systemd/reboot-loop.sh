#!/bin/bash
# A step that reboots every time ends in FAILURE, not in a loop.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"
# shellcheck source=tests/root/machine.sh
. "${0%/*}/../machine.sh"

config <<<'commands: {again: {command: "echo try >>/calls; reboot; sleep 100"}}'
user_data <<<$'#!/bin/sh\ncfn-boot run --stack web --resource Server'
power_on
eventually is_signalled
exits 1 on cfn-boot status --wait
says 'interrupted on 3 boots'
same "$(signals) $(xargs <"$ROOT/calls")" "$FAILURE try try try"
