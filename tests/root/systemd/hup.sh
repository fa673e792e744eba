#!/bin/bash
# cfn-hup applies a change of metadata, under its own unit and under those that templates write.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"
# shellcheck source=tests/root/machine.sh
. "${0%/*}/../machine.sh"

"$BINARY" install --root "$ROOT"

# publish VERSION UNIT: the hook rewrites cfn-hup.conf, so it restarts cfn-hup itself.
publish() {
  config <<YAML
files:
  /etc/cfn/cfn-hup.conf: {content: "# $1\n[main]\nstack=web\ninterval=0.02\n"}
  /etc/cfn/hooks.d/reload.conf:
    content: |
      [reload]
      triggers=post.update
      path=Resources.Server.Metadata.AWS::CloudFormation::Init
      action=/opt/aws/bin/cfn-init -s web -r Server
      runas=root
  ${2:+/etc/systemd/system/cfn-hup.service: {content: \"[Service]\\n$2\\n[Install]\\nWantedBy=multi-user.target\"\}}
commands: {a: {command: echo $1 >/version}}
services: {sysvinit: {cfn-hup: {enabled: true, ensureRunning: true, files: [/etc/cfn/cfn-hup.conf]}}}
YAML
}
# Until the hook has dealt with a value, the state has one of these keys too.
has_seen() { grep -Ev '"(failing|initial)"' "$ROOT/var/lib/cfn-hup/state.json" | grep -q "echo $1 "; }
power_on
up 1

version=0
for unit in '' 'Type=simple\nExecStart=/opt/aws/bin/cfn-hup\nRestart=always' \
  'Type=forking\nExecStart=/usr/bin/cfn-hup\nPIDFile=/run/cfn-hup.pid'; do
  publish $((++version)) "$unit"
  exits 0 on cfn-boot run --stack web --resource Server
  eventually has_seen $version
  publish $((++version)) "$unit"
  eventually has_seen $version
  same "$(cat "$ROOT/version")" $version
  eventually on systemctl is-active cfn-hup
  same "$(on systemctl show --value -p NRestarts cfn-hup)" 0
  on systemctl stop cfn-hup
done
