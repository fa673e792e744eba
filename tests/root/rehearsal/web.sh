#!/bin/bash
# A web server with real nginx, a secret and a faked disk, under the sandbox's own systemd.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

cp -r "$REHEARSAL_INPUTS/debs" "$ROOT/srv/apt"
echo 'deb [trusted=yes] file:/srv/apt ./' >"$ROOT/etc/apt/sources.list"
"${0%/*}/../enter" sh -c 'cd /srv/apt && dpkg-scanpackages . >Packages && apt-get -qq update'
echo 'staff:{PLAIN}correct-horse' >/run/users

mkdir /run/groups
unshare --cgroup mount -t cgroup2 cgroup2 /run/groups
groups() { compgen -G '/run/groups/cfn-boot-rehearsal-*' || true; }
# The machine may have those of other rehearsals.
earlier=$(groups)
has_no_group() { not grep -vxF -e "$earlier" -e '' <<<"$(groups)"; }
rehearse=("$BINARY" rehearse --full --systemd --offline --root "$ROOT" "${0%/*}/web.yaml" --fake mkfs.xfs --fake mount
  --stub secretsmanager:web-users=/run/users)

# shellcheck disable=SC2016
exits 0 "${rehearse[@]}" -- sh -ec 'systemctl is-active nginx
  curl -fsS -u staff:correct-horse http://127.0.0.1/private/
  echo "without the password: $(curl -s -o /dev/null -w "%{http_code}" http://127.0.0.1/private/)"'
says '^welcome to rehearsal$'
says '^without the password: 401$'
says '^  mount /dev/sdf /data$'
says 'sent SUCCESS to rehearsal/Server\. This does not prove the real boot: 2 calls faked, 1 stub used'

exits 1 "${rehearse[@]}" -p Directive=rot -- echo tested
says 'unknown directive "rot"'
says 'sent FAILURE'
not says '^tested'
not says correct-horse

# A reboot brings back the services that the first boot enabled.
cat >/run/reboot.yaml <<'YAML'
AWS::CloudFormation::Init:
  configSets: {default: [before, reboot, after]}
  before:
    files:
      /etc/systemd/system/app.service:
        content: "[Service]\nExecStart=/bin/sleep 321\n[Install]\nWantedBy=multi-user.target\n"
    services: {systemd: {app: {enabled: true}}}
  reboot: {commands: {a: {command: systemctl reboot, waitAfterCompletion: forever}}}
  after: {waitFor: {app: {unit: app, timeout: 60s}}}
YAML
sed -i '1i #!/usr/bin/cfn-boot run --stack web --resource Server' /run/reboot.yaml
exits 0 "$BINARY" rehearse --full --systemd --root "$ROOT" /run/reboot.yaml
says 'The sandbox reboots'

# Without --full too, a service really starts, or does not.
config <<<'services: {systemd: {ngnix: {ensureRunning: true}}}'
exits 5 "$BINARY" rehearse --systemd --root "$ROOT" "$ROOT/init.yaml"
says 'the service does not exist'

# app COMMAND: a service that runs it.
app() {
  config <<YAML
files: {/etc/systemd/system/app.service: {content: "[Service]\\nExecStart=$1\\n"}}
services: {systemd: {app: {ensureRunning: true, files: [/etc/systemd/system/app.service]}}}
YAML
}
app '/bin/sleep 323' && mv "$ROOT/init.yaml" /run/old.yaml
app '/bin/sleep 324'
exits 0 "$BINARY" rehearse --systemd --strict --root "$ROOT" "$ROOT/init.yaml" --from /run/old.yaml -- pgrep -fx '/bin/sleep 324'
# The steps of a bare document are applied as cfn-boot run would apply them, so a dead service is a failure.
app /nosuch/app
echo '    waitFor: {crash: {command: systemctl is-failed app}}' >>"$ROOT/init.yaml"
exits 1 "$BINARY" rehearse --systemd --root "$ROOT" "$ROOT/init.yaml"
says 'warning: the unit app.service has failed'
says '\| .*/nosuch/app'
app '/bin/sleep 0.8'
exits 1 "$BINARY" rehearse --systemd --root "$ROOT" "$ROOT/init.yaml"
says 'error: .*the service app is inactive'

# An update while the sandbox's own cfn-hup service runs.
cat >/run/hup.yaml <<'YAML'
Parameters: {Version: {Type: String, Default: v2}}
Resources:
  Server:
    Type: AWS::EC2::Instance
    Metadata:
      AWS::CloudFormation::Init:
        config:
          files:
            /etc/cfn/cfn-hup.conf: {content: !Sub "[main]\nstack=${AWS::StackId}\nregion=${AWS::Region}\n"}
            /etc/cfn/hooks.conf:
              content: !Sub "[app]\ntriggers=post.update\npath=Resources.Server.Metadata\naction=cfn-init -s ${AWS::StackName} -r Server\n"
          commands: {a: {command: !Sub 'echo ${Version} >>/order'}}
          services: {systemd: {cfn-hup: {enabled: true, ensureRunning: true}}}
    Properties: {UserData: {Fn::Base64: "#!/bin/sh\ncfn-boot run"}}
YAML
exits 0 "$BINARY" rehearse --full --systemd --strict --root "$ROOT" /run/hup.yaml --from /run/hup.yaml --from-parameter Version=v1 -- \
  sh -ec 'systemctl is-active cfn-hup; xargs </order'
says '^v1 v2$'
has_no_group

config <<<'commands: {a: {command: sleep 322}}'
"$BINARY" rehearse --systemd --root "$ROOT" "$ROOT/init.yaml" &
eventually pgrep -fx 'sleep 322'
not has_no_group
kill -KILL $!
eventually has_no_group
not pgrep -fx 'sleep 322'

mkdir /run/empty
exits 1 "$BINARY" rehearse --systemd --root /run/empty "$ROOT/init.yaml"
says 'nothing has run: --systemd needs systemd in /run/empty'
test ! -e "$ROOT/data" -a ! -e "$ROOT/etc/nginx" -a ! -s "$AWS/requests"
