#!/bin/bash
# The first-boot unit does nothing when user data has started a run.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"
# shellcheck source=tests/root/machine.sh
. "${0%/*}/../machine.sh"

"$BINARY" install --root "$ROOT" --first-boot
config <<<'commands: {a: {command: echo run >>/calls}}'
user_data <<<$'#!/bin/sh\ncfn-boot run --stack web --resource Server'
power_on
eventually test -e "$ROOT/var/lib/cfn-boot/first-boot.json"
eventually not on systemctl is-active cfn-boot
same "$(signals) $(xargs <"$ROOT/calls")" "$SUCCESS run"
