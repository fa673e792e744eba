#!/bin/bash
# The aarch64 binary boots under qemu-user, and signals each outcome.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../root/verbs.sh"

# emulated CODE: a boot whose last command exits with that code.
emulated() {
  cat >"$AWS/metadata/Server" <<JSON
{"AWS::CloudFormation::Init": {"config": {
  "sources": {"/run/app": "$AWS_ENDPOINT_URL/app.tgz"},
  "files": {"/run/app/conf": {"content": "port=80", "mode": "000640", "owner": "daemon"}},
  "commands": {"check": {"command": "test -s /run/app/etc/passwd && exit $1"}}
}}}
JSON
  CFN_BOOT_STATE_DIR=/run/state exits "$1" qemu-aarch64 "$BINARY" run --stack web --resource Server
}
tar -czf "$AWS/www/app.tgz" -C "$ROOT" etc/passwd
emulated 0
emulated 7
same "$(stat -c '%U %a' /run/app/conf) $(cat /run/app/conf)" 'daemon 640 port=80'
same "$(signals)" "$SUCCESS"$'\n'"$FAILURE"
