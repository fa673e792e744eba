#!/bin/bash
# A boot that a real stack would fail is no clean SUCCESS, and a failure says what would help.
# The scripts are expanded in the sandbox, not here.
# shellcheck disable=SC2016 source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"
# shellcheck source=tests/root/packages.sh
. "${0%/*}/../packages.sh"

policy='CreationPolicy: {ResourceSignal: {Timeout: PT5M}}' others='' extra='' property=''

# template LINE...: the body of a script.
template() {
  {
    printf 'Resources:\n  %s\n  Server:\n    Type: AWS::EC2::Instance\n    %s\n    %s\n' "$others" "$policy" "$extra"
    printf '    Properties:\n      %s\n      UserData:\n        Fn::Base64: !Sub |\n' "$property"
    printf '          %s\n' "#!${shebang:-/bin/bash -ex}" "$@"
  } >/t.yaml
}
full() { cfn-boot rehearse --full --offline /t.yaml "$@"; }
signal='cfn-signal -e 0 --stack ${AWS::StackName} --resource Server'

template "$signal"
exits 0 full --strict
not says 'BASH_ENV|warning'
template 'cfn-signal -e 0 --stack other --resource Server'
exits 0 full
says 'pass --stack other'
says 'with 1 warning\.'
exits 1 full --strict
exits 1 full --stack web
template "$signal --region eu-west-3"
exits 0 full
says 'pass --region eu-west-3'
exits 1 full --region us-east-1
exits 0 full --region eu-west-3 --strict
template "$signal --id other"
exits 1 full --strict
policy='CreationPolicy: {ResourceSignal: {Count: 2}}' template "$signal"
exits 1 full
says 'got 1 of the 2 signals'
extra='Metadata: {AWS::CloudFormation::Init: {config: {commands: {a: {command: exit 7}}}}}' template "$signal"
exits 1 full --strict
says 'user data ran none of their steps'
template "# $(printf '%017000d' 0)" "$signal"
exits 1 full
says 'EC2 refuses more than'
property='MetadataOptions: {HttpTokens: required}' template 'curl -fsS $AWS_EC2_METADATA_SERVICE_ENDPOINT/latest/meta-data/mac' "$signal"
exits 22 full
says 401

handle='{Type: AWS::CloudFormation::WaitConditionHandle}'
others="A: $handle"$'\n'"  B: $handle"$'\n  Wait: {Type: AWS::CloudFormation::WaitCondition, Properties: {Handle: !Ref A, Timeout: "2"}}'
template "cfn-signal -e 0 '\${A}'" "$signal"
exits 0 full --strict
template "$signal"
exits 0 full
says 'also waits for Wait'
template "echo '\${A}'" "$signal"
exits 1 full
says 'no signal reached Wait'
policy='' template "cfn-signal -e 0 '\${B}'"
exits 1 full
says 'no wait condition uses the handle B'
policy='' template 'sleep 321' "cfn-signal -e 0 '\${A}'"
exits 124 full
others='Hook: {Type: AWS::AutoScaling::LifecycleHook, Properties: {LifecycleHookName: boot}}'
extra='Metadata: {AWS::CloudFormation::Init: {config: {commands: {a: {command: "true"}}}}}'
policy='' template 'cfn-boot run --lifecycle-hook typo'
exits 1 full
says 'there is no lifecycle hook typo'
policy='' template 'cfn-boot run --lifecycle-hook boot'
exits 0 full --strict
not says 'Not performed'
others='Hook: {Type: AWS::AutoScaling::LifecycleHook, Properties: {LifecycleTransition: autoscaling:EC2_INSTANCE_LAUNCHING}}' \
  policy='' template 'cfn-boot run --no-signal'
exits 1 full
says 'no signal was sent'
others=''

# Fakes hold against a step, read a pipe, and leave the caller's own input alone.
extra='Metadata: {AWS::CloudFormation::Init: {config: {files: {/opt/join: {content: "#!/bin/false", mode: "000755"}}}}}' \
  template 'set -o pipefail' 'cfn-init -s ${AWS::StackName} -r Server' 'head -c 1000000 /dev/zero | /opt/join' \
  "printf '%s\\n' /opt/join '$signal' | bash"
exits 0 full --fake /opt/join --fake typo
says 'warning: --fake typo was never called'
extra=''
template 'cp /bin/false /opt/join' /opt/join
exits 1 full --fake /opt/join
says '[-]-fake /opt/join was overwritten'

# The wait around the signal.
template "$signal" 'sleep 321'
exits 0 full --grace 1s -- true
says 'still running 1 s after its signal'
template "(sleep 321; $signal) &"
exits 1 full --grace 1s
says '[-]-grace waits longer'
template 'mkdir -p /var/lib/cloud/scripts/per-boot' "printf '#!/bin/sh\\n$signal' | install /dev/stdin /var/lib/cloud/scripts/per-boot/a" reboot
exits 0 full
template 'shutdown -h +60' 'rm -rf /run/* || true' "$signal"
exits 0 full --strict -- true

template 'exec > >(tee /var/log/user-data.log | logger -t user-data -s 2>/dev/console) 2>&1' 'seq 20000' 'ls /nosuch'
exits 2 full
says 'line 4 \(ls /nosuch'
template 'exec 2>/dev/console' 'ls /nosuch'
exits 2 full
says '\| ls: cannot access'
template 'curl -fsS https://bucket.s3.amazonaws.com/conf || exit 1'
exits 1 full
says '^  --stub s3://bucket/conf=FILE$'
template 'yum install -y aws-cfn-bootstrap git'
exits 127 full
says 'line 2 \(yum install'
says '[-]-root DIR'

python3 -m http.server 8080 --bind 127.0.0.1 &>/dev/null &
eventually curl -fsS http://127.0.0.1:8080/
template "$signal"
exits 1 cfn-boot rehearse --full --host-network --strict /t.yaml -- curl -fsS -o /dev/null http://localhost:8080/
says 'listens on port 8080 already'
exits 126 full -- /t.yaml

# A failure that user data hides, and one that it handles.
init='cfn-init -s ${AWS::StackName} -r Server'
extra='Metadata: {AWS::CloudFormation::Init: {config: {commands: {a: {command: "test -e /ready || exit 7"}}}}}'
template "$init || true" "$signal"
exits 7 full
says 'a step failed, and user data sent SUCCESS'
template "$init || { touch /ready; $init; }" "$signal"
exits 0 full
policy='' template "$init || true"
exits 7 full
extra=''
for shell in /bin/sh /bin/bash; do
  trap="trap '${signal/-e 0/-e \$?}' 0"
  shebang=$shell template "$trap" 'cp /nosuch /a # why' 'cat >/b <<END' text END true
  exits 1 full --strict
  says 'line 3 \(cp /nosuch.* exited with 1, and the script went on'
  shebang=$shell template "$trap" 'cp /nosuch /a || true' 'ls /nosuch' 'test $? = 2 && if ls /nosuch; then exit 1; fi'
  exits 0 full --strict
done

# A cfn-init that does not get through its steps, and a pipe that hides a download.
one_step() { extra="Metadata: {AWS::CloudFormation::Init: {config: {commands: {a: {$1}}}}}" template "${@:2}"; }
one_step 'command: "sleep 1; exit 7"' "$init &" "$signal"
exits 7 full
one_step 'command: "sleep 1"' "$init &" "$signal"
exits 0 full
one_step 'command: sleep 321' "timeout -s KILL 1 $init || true" "$signal"
exits 1 full
policy='' one_step 'command: "true"' "$init -c typo || true"
exits 1 full
says 'cfn-init failed, and user data went on'
one_step 'command: "true"' "$init --typo || true" "$signal"
exits 2 full
one_step 'test: test ! -e /half, command: "touch /half; exit 7"' "$init || $init" "$signal"
exits 7 full
template 'curl -fsS http://127.0.0.1:9/ | sh' "$signal"
exits 1 full --strict
says 'line 2 \(curl.* exited with 7'

# Values that no deployment has, or that override nothing.
others='Q: {Type: AWS::SQS::Queue}' template 'echo ${Q.Url}' "$signal"
exits 1 full --strict -p Q.Anr=a
says 'Q has no attribute Url'
says 'the value for Q.Anr was not used'
others='Q: {Type: AWS::SQS::Queue, Condition: Never}' template 'echo ${Q}' "$signal"
echo 'Conditions: {Never: !Equals [a, b]}' >>/t.yaml
exits 1 full --strict
says 'the Condition of Q is false'

policy='' template 'touch /made' poweroff
exits 0 full -- test -e /made
template "$signal"
exits 0 full --from /t.yaml
says 'has only user data'

# A boot that nobody waits for, and a test that does not end.
policy='' template 'touch /made'
exits 0 full --strict -- test -e /made
exits 124 full --timeout 3s -- sleep 321
policy='' template 'exit 3'
exits 3 full
extra='Metadata: {AWS::CloudFormation::Init: {config: {commands: {a: {command: reboot, waitAfterCompletion: forever}, b: {command: touch /made}}}}}' \
  policy='' template 'cfn-boot run --no-signal --log-group boots --report s3://bucket/boots/'
exits 0 full --strict -- test -e /made
not says warning
echo 'touch /made' >/t.yaml
exits 1 full

others='Db: {Type: AWS::RDS::DBInstance}' template 'echo ${Db.Endpoint.Port} >/port' "$signal"
exits 0 full --json -- grep -x 3306 /port
says '^  Db.Endpoint.Port=3306$'
says '"Db.Endpoint.Port": "3306"'
exits 0 full -p Db.Endpoint.Port=1 -- grep -x 1 /port
not says '[Ii]nvented'

make_deb one 1
cat >/t.yaml <<'YAML'
#cloud-config
groups: [ops]
users: [default, {name: app, groups: "ops, new", shell: /bin/bash, sudo: "ALL=(ALL) NOPASSWD:ALL"}]
package_update: true
packages: [one]
write_files: [{path: /a, owner: "app:app", defer: true}]
runcmd: [test -e /opt/one && su - app -c 'id -Gn >groups' && test "$(stat -c %U /a)" = app]
YAML
exits 0 full --strict -- grep -E '^app (ops new|new ops)$' /home/app/groups
exits 0 full -- sh -c 'test $(id -u app) -ge 1000 && test $(getent group new | cut -d: -f3) -ge 1000'
sed -i 's/\[one]/[nosuch]/; /^runcmd/d' /t.yaml
not full
exits 0 full --skip 'cloud-config:apt'
sed -i 's/, defer: true//' /t.yaml
exits 1 full --skip 'cloud-config:apt'
says 'add defer: true'
test ! -s "$AWS/requests"
