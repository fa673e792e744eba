#!/bin/bash
# A pending restart, a failed update and a warm pool's next hook outlive a full /var, also across a reboot.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

mount -t tmpfs -o size=1m tmpfs /var
mkdir /var/lib /var/log
printf '#!/bin/sh\ncase $%s in *restart) cp /conf /loaded ;; esac\n' 1 >/usr/local/bin/systemctl
chmod +x /usr/local/bin/systemctl
echo yes >"$AWS/role"
enter() {
  echo "$1" >"$AWS/lifecycle-state"
  echo "$2" >"$AWS/target-lifecycle-state"
}
# release NUMBER COMMAND
release() {
  config <<YAML
files: {/conf: {content: "release $1"}}
commands: {a: {command: "$2"}}
services: {systemd: {app: {files: [/conf]}}}
YAML
}
init() { cfn-boot init --stack web --resource Server; }
fill() { not cp /dev/zero /var/filler; }
# Leaves the store with 48 KB of old lines and no reserved space, as when a log has taken that during a rewrite.
lose_the_reserve() {
  local store=/var/lib/cfn-boot/pending.jsonl last
  last=$(tail -n 1 "$store")
  rm "$store"
  truncate -s -64K /var/filler
  (umask 077 && printf '{}\n%48000s\n%s\n' '' "$last" >"$store")
  not cp /dev/zero /var/more-filler
}
reboot_and_leave() {
  rm -rf /run/cfn-boot
  enter Pending:Wait InService
  CFN_BOOT_BOOT_ID=$RANDOM exits "$1" cfn-boot resume
}

# The disk is full before there is any store, so another place takes it.
fill
release 1 true
enter Warmed:Pending:Wait Warmed:Stopped
exits 0 boot --lifecycle-hook launch
test -e /.cfn-boot/pending.jsonl
reboot_and_leave 0
rm /var/filler

# With the other places out of reach, the reserved space takes it.
enter Warmed:Pending:Wait Warmed:Stopped
exits 0 boot --lifecycle-hook launch
not test -e /.cfn-boot
touch /.cfn-boot
fill
# Updates fail, are killed or succeed in a seeded order, for long enough to use that space up several times.
RANDOM=2027
for number in $(seq 2 60); do
  [ "$number" != 45 ] || lose_the_reserve
  case $((RANDOM % 3)) in
    0) release "$number" false && exits 1 init ;;
    1) release "$number" "kill -9 \$PPID" && exits 137 init ;;
    2) release "$number" true && exits 0 init ;;
  esac
  rm -rf /run/cfn-boot
  release "$number" true
  exits 0 init
  same "$(cat /loaded)" "release $number"
done
release 99 false
exits 1 init
reboot_and_leave 1
says 'the last update of this instance failed'
same "$(signals | cut -d' ' -f1 | xargs)" 'CONTINUE CONTINUE CONTINUE ABANDON'
