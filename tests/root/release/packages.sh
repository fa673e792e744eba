#!/bin/bash
# The packages install beside the tools of AWS, take over on request, and leave nothing behind.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

suite=$(dirname "$0")/..
inside() { "$suite/enter" "$@"; }
files() { (cd "$ROOT" && find etc/systemd opt usr/{bin,lib/systemd,share} ! -type d -printf '%p %s %l\n' | sort); }

exits 1 "$suite/../../packaging/pack" /bin/sh "$BINARY" /run
says 'is not static'
"$suite/../../packaging/pack" "$BINARY" "$BINARY" "$AWS/www"
rm "$ROOT/usr/local/bin/cfn-boot"

# What aws-cfn-bootstrap owns.
mkdir -p /run/theirs/{DEBIAN,opt/aws/bin,usr/bin,usr/lib/systemd/system}
echo 'echo python' | tee /run/theirs/{opt/aws,usr}/bin/cfn-{init,signal,hup,get-metadata} /run/theirs/usr/lib/systemd/system/cfn-hup.service
chmod +x /run/theirs/{opt/aws,usr}/bin/*
printf 'Package: aws-cfn-bootstrap\nVersion: 2\nArchitecture: all\nMaintainer: tests\nDescription: a test\n' >/run/theirs/DEBIAN/control
dpkg-deb --build /run/theirs "$ROOT/theirs.deb"
inside dpkg -i /theirs.deb
before=$(files)

# A package has the same units of ours as `install` writes.
mkdir /run/image
"$BINARY" install --root /run/image
units=$(cd /run/image/usr/lib/systemd/system && printf '%s\n' cfn-boot* | sort)
same "$(tar -tf "$AWS"/www/*.tar.gz | sed -n 's|^lib/systemd/system/cfn|cfn|p' | sort)" "$units"

# try INSTALL REMOVE
try() {
  inside sh -c "$1"
  same "$(inside sh /opt/aws/bin/cfn-init)" python
  test -s "$ROOT/usr/share/man/man1/cfn-boot-run.1.gz"
  same "$(cd "$ROOT/usr/lib/systemd/system" && printf '%s\n' cfn-boot* | sort)" "$units"
  inside bash -c '. /usr/share/bash-completion/completions/cfn-boot && complete -p cfn-boot'
  inside cfn-boot install --first-boot
  # An upgrade does not undo the install.
  inside sh -c "$1"
  exits 0 inside /opt/aws/bin/cfn-init --version
  says 'statically linked'
  inside sh -c "$2"
  same "$(files)" "$before"
}
try 'dpkg -i /aws/www/*.deb' 'dpkg -r cfn-boot'
# This root's /bin/sh is not in rpm's database.
try 'rpm -U --replacepkgs --nodeps /aws/www/*.rpm' 'rpm -e cfn-boot'

cp "$suite/../../packaging/install.sh" "$ROOT"
(cd "$AWS/www" && sha256sum cfn-boot* >SHA256SUMS)
exits 1 inside env CFN_BOOT_SHA256="$(printf '%064d' 0)" sh /install.sh "$AWS_ENDPOINT_URL"
says 'does not have the expected checksum'
echo 'tar.gz 1 corrupt' >"$AWS/faults"
exits 1 inside sh /install.sh "$AWS_ENDPOINT_URL"
same "$(files)" "$before"

echo 'SHA256SUMS 1 reset' >"$AWS/faults"
inside sh /install.sh "$AWS_ENDPOINT_URL/"
inside cfn-signal --stack web --resource Server
same "$(signals)" "$SUCCESS"
inside cfn-boot uninstall
same "$(files)" "$before"
