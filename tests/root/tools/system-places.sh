#!/bin/bash
# What only a run as root does: the console, the files that agents read, and the OOM score.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

config <<'YAML'
files: {/etc/key: {content: private words, mode: "000600"}}
commands:
  a: {command: cat /proc/self/oom_score_adj >/score}
  b: {command: cat /etc/key; echo; echo the cause; exit 7}
YAML
exits 7 boot --no-console
test ! -s /dev/console
exits 7 boot
grep -q '^cfn-boot: error: .*"b" exited with 7' /dev/console
grep -q 'the cause' /dev/console
grep -qE '^[0-9-]{10} [0-9:]{8},[0-9]{3} \[INFO\] Command a succeeded$' /var/log/cfn-init.log
not grep -r 'private words' /dev/console /var/log/cfn-init* /var/lib/cfn-boot /var/lib/cfn-init
same "$(stat -c %a /var/lib/cfn-boot /var/log/cfn-init-cmd.log | xargs)" '700 600'
same "$(cat /score)" "$(cat /proc/self/oom_score_adj)"

# Without root, the state is the user's own.
config <<<'commands: {a: {command: "true"}}'
exits 0 setpriv --reuid 4100 --regid 4100 --clear-groups cfn-boot run /init.yaml
test -e /tmp/cfn-boot-4100/journal.jsonl
