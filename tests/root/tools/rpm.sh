#!/bin/bash
# Package files, by path and by URL.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"
# shellcheck source=tests/root/packages.sh
. "${0%/*}/../packages.sh"

make_rpm one 1
make_rpm two 2
cp /repo/noarch/two-2-1.noarch.rpm "$AWS/www/two.rpm"

config <<<"packages: {rpm: {one: /repo/noarch/one-1-1.noarch.rpm, two: '$AWS_ENDPOINT_URL/two.rpm'}}"
exits 0 boot
same "$(cat /opt/one /opt/two)" $'1\n2'
exits 0 boot
says '^unchanged .* packages rpm'

echo 'a login page' >"$AWS/www/two.rpm"
exits 1 boot
says 'cannot read the package'
