#!/bin/bash
# A pinned download that starts early leaves the disk to the steps, and its file is like one made in its directory.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

mkdir -p "$AWS/www/public"
head -c 20M /dev/urandom >"$AWS/www/public/large"
digest=$(sha256sum "$AWS/www/public/large" | cut -d' ' -f1)
used() { df --output=used /var/tmp | tail -1; }
holds_the_copy() { [ "$(used)" -ge 20480 ]; }
has_dropped_it() { [ "$(used)" -lt 1024 ]; }
whole_requests() { echo $(($(grep -c /public/large "$AWS/requests" || true) - $(wc -l <"$AWS/ranges"))); }
access_to() { stat -c '%U %G %a' "$1" && getfattr --absolute-names --only-values -n system.posix_acl_access "$1" | od -x; }

# let_user_read HEX_UID DIRECTORY: sets its default ACL.
let_user_read() {
  setfattr -n system.posix_acl_default \
    -v "0x0200000001000700ffffffff02000400${1}00000004000500ffffffff10000500ffffffff20000000ffffffff" "$2"
}

# start PATH: boots in the background, with a command that lasts until `finish`.
start() {
  rm -f /go /started
  : >"$AWS/requests"
  : >"$AWS/ranges"
  metadata <<YAML
AWS::CloudFormation::Init:
  configSets: {default: [first, second]}
  first: {commands: {a: {command: 'touch /started; until test -e /go; do sleep 0.05; done'}}}
  second: {files: {$1: {source: '$AWS_ENDPOINT_URL/public/large', sha256: '$digest'}, $1.plain: {content: x}}}
YAML
  exits 0 boot &
  eventually test -e /started
}
finish() {
  touch /go
  wait $!
  cmp "$1" "$AWS/www/public/large"
}

# A small disk gets nothing early.
mount -t tmpfs -o size=1500m tmpfs /var/tmp
start /small
sleep 0.5
same "$(whole_requests)" 0
finish /small

# What has arrived is thrown away when a command needs the room.
mount -o remount,size=5g /var/tmp
start /shrunk
eventually holds_the_copy
mount -o remount,size=1g /var/tmp
eventually has_dropped_it
finish /shrunk
same "$(whole_requests)" 2

# On the same file system the file is moved, and gets the group and the ACL of its new directory.
mount -o remount,size=5g /var/tmp
install -d -m 2775 -g daemon /var/tmp/shared
let_user_read 38 /var/tmp/shared
let_user_read 39 /var/tmp
start /var/tmp/shared/large
eventually holds_the_copy
inode=$(find /proc/[0-9]*/fd -lname '/var/tmp/#*' -exec stat -L -c %i {} + 2>/dev/null | head -1) || true
finish /var/tmp/shared/large
same "$(stat -c %i /var/tmp/shared/large)" "$inode"
same "$(access_to /var/tmp/shared/large)" "$(access_to /var/tmp/shared/large.plain)"
same "$(ls -A /var/tmp/shared)" $'large\nlarge.plain'
