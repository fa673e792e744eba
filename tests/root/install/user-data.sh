#!/bin/bash
# The script of `cfn-boot user-data` boots an image that lacks cfn-boot. However it fails, whoever waits is told why.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

suite=$(dirname "$0")/..
tarball=cfn-boot-1.0.0+a-$(uname -m).tar.gz
config <<<'commands: {a: {command: touch /ran}}'
mkdir -p /run/release/bin "$AWS/www/private/"{far,'a b'} "$AWS/tags"
# The script needs none of these, and retries need not pause here.
rm -f "$ROOT"/usr/local/bin/cfn-boot "$ROOT"/usr/bin/{openssl,python3,awk,perl}
ln -s /bin/true "$ROOT/usr/local/bin/sleep"

pack() {
  tar -C /run/release -c bin | gzip -1 >"/run/release/$tarball"
  (cd /run/release && sha256sum "$tarball" >SHA256SUMS)
}

# generate FROM FLAG...
generate() {
  "$BINARY" user-data --release /run/release --from "$1" -- run "${@:2}" >"$ROOT/user-data"
}

# boot [PREPARATION]: the console that it wrote is kept as /console.
boot() {
  rm -f "$AWS"/{signals,requests}
  "$suite/enter" bash -c "${1-} $shell -x /user-data; code=\$?; cp /dev/console /console; exit \$code"
}

# fails CAUSE [PREPARATION]
fails() {
  exits 1 boot "${2-}"
  grep -E "^cfn-boot: error: cannot install cfn-boot: .*$1" "$ROOT/console"
  grep -x 'cfn-boot:   exit code: 1' "$ROOT/console"
  not grep -E 'role-(secret|token)|a-token' - "$ROOT/console" <<<"$said"
  not compgen -G "$ROOT/usr/local/cfn-boot.*"
}

# A debug build is slow to verify, so the release is tiny for as long as nothing of it is run.
echo tiny >/run/release/bin/cfn-boot
pack
handle="$AWS_ENDPOINT_URL/handle?Expires=1&Signature=a%2Bb"
shell=dash
generate s3://private/ --stack web --resource Server
fails 'cannot be downloaded'
says 'IMDS did not give meta-data/iam'
same "$(signals)" "$FAILURE"
touch "$AWS/role"
fails 'cannot be downloaded; upload it'
grep '| HTTP/1.1 404' "$ROOT/console"
same "$(grep -c tar.gz "$AWS/requests")" 1
echo 'touch /ran' >"$AWS/www/private/$tarball"
fails 'expected checksum'
same "$(signals)" "$FAILURE"

# Each kind of target, with the hook last, since it ends the instance. Amazon Linux's sh is bash.
shell=bash
generate s3://private --stack web --signal-resource Server --wait-handle "$(base64 <<<"$handle")" --lifecycle-hook ready
printf '%s\n' 'SignalResource 2 throttle' 'handle 1 503' 'CompleteLifecycleAction 2 reset' >"$AWS/faults"
fails 'expected checksum'
same "$(signals | sed -n 1p)" "$FAILURE"
signals | sed -n 2p | "$PEERS/python/bin/python" -c 'import json; body = json.loads(input())
assert (body["Status"], body["UniqueId"]) == ("FAILURE", "i-1") and "expected checksum" in body["Reason"]'
[[ $(signals | sed -n 3p) = ABANDON*/ready* ]]

# Without --stack, the role or the tags tell whom to signal.
generate s3://private --resource Template
fails 'expected checksum'
same "$(signals)" 'FAILURE web/Group i-1'
printf web >"$AWS/tags/aws:cloudformation:stack-name"
printf Server >"$AWS/tags/aws:cloudformation:logical-id"
fails 'expected checksum'
same "$(signals)" "$FAILURE"
not grep DescribeStackResources "$AWS/requests"

shell=dash
touch "$AWS/foreign-stack"
generate s3://private --stack web --resource Server
fails 'expected checksum'
grep 'error: FAILURE was not signalled (signal_stack)' "$ROOT/console"
generate s3://private --stack web --resource Server --role app
fails 'expected checksum'
same "$(signals)" "$FAILURE"
rm "$AWS/foreign-stack"

# A download is not tried again once --timeout has passed, but the signal is.
generate s3://private --stack web --resource Server --timeout 1
printf '%s\n' 'tar.gz 9 503' 'SignalResource 2 throttle' >"$AWS/faults"
fails 'cannot be downloaded' "echo '/bin/sleep 1' >/run/sleep; chmod +x /run/sleep; PATH=/run:\$PATH"
test "$(grep -c tar.gz "$AWS/requests")" -le 2
same "$(signals)" "$FAILURE"
: >"$AWS/faults"

generate s3://private --no-signal
fails 'expected checksum' "printf '#!/bin/sh\n' >/run/systemctl; chmod +x /run/systemctl; PATH=/run:\$PATH"
same "$(signals)" ''
grep ConditionPathExists "$ROOT/etc/systemd/system/ecs.service.d/cfn-boot-hold.conf"
rm -r "$ROOT/etc/systemd/system/ecs.service.d"

strip -o /run/release/bin/cfn-boot "$BINARY"
pack
for place in '' far; do cp "/run/release/$tarball" "$AWS/www/private/$place"; done
generate s3://private --stack web --resource Server
fails 'no tarball for riscv64' "echo 'echo riscv64' >/run/uname; chmod +x /run/uname; PATH=/run:\$PATH"
fails 'free disk space' "mount -t tmpfs -o size=64k tmpfs /usr/local; ln -s /bin/true /run/sleep; PATH=/run:\$PATH"
fails 'install exited with 1' 'mount -t tmpfs -o ro tmpfs /opt;'
same "$(signals)" "$FAILURE"
rm "$ROOT/usr/bin/cfn-boot"
mv "$ROOT"/usr/bin/curl{,.away}
fails 'cannot be downloaded'
grep '| .*curl: not found' "$ROOT/console"
mv "$ROOT"/usr/bin/curl{.away,}
test ! -e "$ROOT/ran"

# succeeds DOWNLOADS [PREPARATION]
succeeds() {
  exits 0 boot "${2-}"
  same "$(signals)" "$SUCCESS"
  not grep error "$ROOT/console"
  same "$(grep -c tar.gz "$AWS/requests" || true)" "$1"
  cmp /run/release/bin/cfn-boot "$ROOT/usr/bin/cfn-boot"
  rm "$ROOT/ran"
}

# A role that comes late and a download that breaks, with a /tmp that runs nothing, and another cfn-boot on the PATH.
echo old >"$ROOT/usr/bin/cfn-boot"
printf '%s\n' 'security-credentials 2 404' 'tar.gz 2 403' 'tar.gz 1 truncate' >"$AWS/faults"
succeeds 4 "mount -t tmpfs -o noexec tmpfs /tmp; mkdir /run/bin; ln -s /bin/false /run/bin/cfn-boot; PATH=/run/bin:\$PATH"
succeeds 0
mv "$ROOT"/usr/{,local/}bin/cfn-boot
succeeds 0
rm "$ROOT"/usr/{,local/}bin/cfn-boot
sed -i 's|^from=.*|from=s3://private/far|' "$ROOT/user-data"
succeeds 2

# No program gets a credential as an argument.
echo tiny >/run/release/bin/cfn-boot
pack
cp "/run/release/$tarball" "$AWS/www/private/a b"
generate 's3://private/a b' --stack web --resource Server
exits 1 strace -f --seccomp-bpf -qq -s 4096 -e trace=execve -o /run/trace "$suite/enter" dash /user-data
says 'does not run on this'
grep -q '"curl"' /run/trace
not grep -E "role-(secret|token)|a-token|Signature=|$(printf AWS4role | od -An -tx1 | tr -d ' ')" /run/trace
