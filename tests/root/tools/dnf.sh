#!/bin/bash
# yum and dnf, against a local repository.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"
# shellcheck source=tests/root/packages.sh
. "${0%/*}/../packages.sh"

make_rpm one 1.0
make_rpm one 1.0.5
make_rpm two-a 2
mkdir -p /etc/yum.repos.d
printf '[local]\nbaseurl=file:///repo\ngpgcheck=0\n[broken]\nbaseurl=file:///broken\ngpgcheck=0\nskip_if_unavailable=False\n' >/etc/yum.repos.d/test.repo

config <<<'packages: {yum: {one: [], "two-*": []}}'
exits 0 boot
same "$(cat /opt/one /opt/two-a)" $'1.0.5\n2'

config <<<'packages: {dnf: {one: ["1.0", "1.0.5"]}}'
exits 0 boot
says '^unchanged .* packages dnf'

config <<<'packages: {yum: {one: "1.0"}}'
exits 0 boot
same "$(cat /opt/one)" 1.0

config <<<'packages: {yum: {absent: []}}'
exits 1 boot
says 'Unable to find a match: absent'
