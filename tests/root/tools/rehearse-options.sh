#!/bin/bash
# Rehearsing without root, offline, in another root, and with a shell.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

echo fetched >"$AWS/www/file"
config <<<"commands: {a: {command: 'curl -fsS $AWS_ENDPOINT_URL/file >/etc/fetched'}}"
exits 0 cfn-boot rehearse /init.yaml --host-network
exits 7 cfn-boot rehearse /init.yaml
exits 7 cfn-boot rehearse /init.yaml --offline

config <<'YAML'
files: {/etc/app/app.conf: {content: x, owner: daemon}}
commands: {a: {command: 'echo more >>/etc/issue; exit 3', cwd: /etc/app}}
YAML
exits 3 cfn-boot rehearse /init.yaml --shell <<<'sed "s/^/the shell sees /" app.conf'
says 'the shell sees x'

exits 3 setpriv --reuid 4100 --regid 4100 --clear-groups cfn-boot rehearse /init.yaml
says 'added +/etc/app/app.conf'
says 'changed +/etc/issue'

# The steps run as the template's own caller runs them. Only cfn-boot run takes a killed test for a failure, or waits for a reboot.
called_by() {
  printf '%s\n' 'Resources:' '  Server:' '    Type: AWS::EC2::Instance' \
    "    Metadata: {AWS::CloudFormation::Init: {config: {commands: {a: $2, b: {command: touch /after}}}}}" \
    "    Properties: {UserData: {Fn::Base64: \"#!/bin/sh\\n$1 --stack web --resource Server\"}}" >/t.yaml
  cfn-boot rehearse /t.yaml -- test -e /after
}
exits 0 called_by cfn-init '{command: "true", test: exit 137}'
not called_by 'cfn-boot run' '{command: "true", test: exit 137}'
exits 0 called_by 'cfn-boot run' '{command: reboot, waitAfterCompletion: forever}'
says 'continue without the reboot'

mkdir /image && mount -t tmpfs tmpfs /image && mkdir /image/etc
ldd /bin/sh | grep -o '/[^ ]*' | xargs cp --parents --target-directory /image /bin/sh
touch /image/etc/marker
config <<<'commands: {a: {command: "test -e /etc/marker && echo >/etc/image"}}'
exits 0 cfn-boot rehearse /init.yaml --root /image
says 'added +/etc/image'
test ! -e /image/etc/image -a ! -e /etc/app

# Without root or a user namespace, nothing runs.
exits 1 unshare --user --map-user 4100 sh -c 'exec cfn-boot rehearse /init.yaml --root /nowhere'
says 'nothing has run'
