#!/bin/bash
# A full or read-only /var does not fail a step or prevent the signal.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

config <<<'commands: {a: {command: seq 100000 && touch /done}}'
mount -t tmpfs -o size=4k tmpfs /var
mkdir /var/lib /var/log
not cp /bin/bash /var/filler
exits 0 boot
rm /done

mount -o remount,ro /var
exits 0 boot
test -e /done
exits 0 cfn-boot status

config <<<'commands: {a: {command: echo the cause; exit 7}}'
exits 7 boot
says 'the cause'
same "$(signals)" "$SUCCESS"$'\n'"$SUCCESS"$'\n'"$FAILURE"

# A run that nothing could continue after its reboot fails at once.
rm -r /.cfn-boot
touch /.cfn-boot
config <<<'commands: {a: {command: "true", waitAfterCompletion: forever}, b: {command: "true"}}'
exits 1 boot
says 'its journal cannot be written to any disk'
same "$(signals | tail -1)" "$FAILURE"
