#!/bin/bash
# A full or read-only disk ends a download at once, and the copy that a prefetch keeps does not cause one.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

mkdir -p "$AWS/www/public" /full
head -c 64M /dev/zero >"$AWS/www/public/large"
md5sum "$AWS/www/public/large" | sed 's/^/"/; s/ .*/"/' >"$AWS/www/public/large.etag"
digest=$(sha256sum "$AWS/www/public/large" | cut -d' ' -f1)
config <<<"files: {/full/large: {source: '$AWS_ENDPOINT_URL/public/large', sha256: '$digest'}}"
mount -t tmpfs -o size=1m tmpfs /full
echo 2 >"$AWS/slow-until-ranges"
exits 1 boot
says 'cannot save .*No space left on device'
[ "$(grep -c /public/large "$AWS/requests")" -lt 24 ]
mount -o remount,ro /full
: >"$AWS/requests"
exits 1 boot
says 'cannot save .*Read-only file system'
[ "$(grep -c /public/large "$AWS/requests")" -lt 24 ]
rm "$AWS/slow-until-ranges"

# The disk shrinks while the first file arrives, until it has room for the second only once. A file takes over its copy,
# and an archive is downloaded again.
head -c 3M /dev/zero >"$AWS/www/first"
head -c 1M /dev/urandom >/second
tar cf "$AWS/www/second" -C / second
echo 1000000 >"$AWS/bytes-per-second"
mount -t tmpfs tmpfs /var/tmp
holds_the_copy() { [ "$(df --output=used /var/tmp | tail -1)" -ge 1024 ]; }

# needs_requests COUNT SECTION PATH
needs_requests() {
  mount -o remount,size=2g /var/tmp
  : >"$AWS/requests"
  metadata <<YAML
AWS::CloudFormation::Init:
  configSets: {default: [first, second]}
  first: {files: {/first: {source: '$AWS_ENDPOINT_URL/first'}}}
  second: {$2: {$3: {source: '$AWS_ENDPOINT_URL/second'}}}
YAML
  exits 0 boot &
  eventually holds_the_copy
  mount -o remount,size=1500k /var/tmp
  wait $!
  same "$(grep -c /second "$AWS/requests")" "$1"
}
needs_requests 1 files /var/tmp/second
cmp /var/tmp/second "$AWS/www/second"
rm /var/tmp/second
needs_requests 2 sources /var/tmp
cmp /var/tmp/second /second
