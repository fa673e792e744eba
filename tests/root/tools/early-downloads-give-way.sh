#!/bin/bash
# A pinned download that starts early leaves the network to a command that downloads, and goes on afterwards.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

mkdir -p "$AWS/www/public"
head -c 200M /dev/zero >"$AWS/www/public/large"
head -c 6M /dev/zero >"$AWS/www/own"
echo 1000000 >"$AWS/bytes-per-second"
mount -t tmpfs -o size=5g tmpfs /var/tmp
used_mib() { df --block-size=1M --output=used /var/tmp | tail -1; }
has_grown_by() { [ "$(used_mib)" -gt $(($1 + $2)) ]; }

echo "curl -sS -o /own ${AWS_ENDPOINT_URL/127.0.0.1/localhost}/own; until test -e /go; do sleep 0.05; done; exit 7" >/work.sh
metadata <<YAML
AWS::CloudFormation::Init:
  configSets: {default: [first, second]}
  first: {commands: {a: {command: sh /work.sh}}}
  second:
    files:
      /large: {source: '$AWS_ENDPOINT_URL/public/large', sha256: '$(sha256sum <"$AWS/www/public/large" | cut -c-64)'}
YAML
exits 7 boot &
has_received() { [ "$(stat -c %s /own)" -ge "$1" ]; }
eventually has_received 2000000
before=$(used_mib)
eventually has_received 5000000
# At full speed, its 14 ranges would have brought 40 MiB.
not has_grown_by "$before" 25
eventually has_grown_by "$before" 60
touch /go
wait $!
