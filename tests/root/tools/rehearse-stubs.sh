#!/bin/bash
# Stubs, fakes and skips, and a verdict that says what it left out.
# shellcheck disable=SC2016 source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

config <<'YAML'
files:
  /etc/app/a: {source: "https://assets.s3.eu-west-1.amazonaws.com/a b"}
  /etc/app/b: {source: "ssm-secure:/app/key:2"}
  /etc/app/c: {content: "{{PW}}", secrets: {PW: "secretsmanager:db:SecretString:password"}}
commands:
  a: {command: 'login-tool "$PW"', secrets: {PW: "secretsmanager:db:SecretString:password"}}
  join_cluster: {command: exit 9}
YAML
echo object >object && echo the-parameter >key && echo '{"password": "correct-horse"}' >db.json

exits 1 cfn-boot rehearse /init.yaml --offline
says "^  --stub 's3://assets/a b=FILE'$"
says '^  --stub ssm:/app/key:2=FILE$'
same "$(grep -c '^  --stub secretsmanager:db=FILE$' <<<"$said")" 1

given=(--stub 's3://assets/a b=object' --stub ssm:/app/key=key --stub secretsmanager:db=db.json --fake login-tool)
exits 0 cfn-boot rehearse /init.yaml "${given[@]}" --skip 'join_*' --skip typo -- \
  sh -c 'test "$(cat /etc/app/[abc] | xargs)" = "object the-parametercorrect-horse"'
says '^  login-tool '
not says correct-horse
says 'does not prove the real boot: 1 step not performed, 1 call faked, 3 stubs used'
says 'warning: --skip typo matches no step'
exits 7 cfn-boot rehearse /init.yaml "${given[@]}" --skip 'config:join*' -- sh -c 'exit 7'
exits 2 cfn-boot rehearse /init.yaml --stub ssm:/app/key=/nowhere

config <<<'packages: {yum: {httpd: []}}'
exits 0 cfn-boot rehearse /init.yaml --fake dnf
says 'not performed: --fake dnf'

config <<'YAML'
commands: {b: {command: 'test "$AWS_ENDPOINT_URL" = "$AWS_EC2_METADATA_SERVICE_ENDPOINT" -a -n "$AWS_ENDPOINT_URL"', env: {A: b}}}
YAML
exits 0 cfn-boot rehearse /init.yaml --offline
says 'The boot would signal SUCCESS and exit with 0'

# With --full too, the caller's credentials stay outside, and AWS's names lead to the stand-in.
user_data() { printf '#!/bin/sh\n%s\ncfn-signal -e $? --stack web --resource Server\n' "$1" >/user-data; }
mkdir -p /root/.aws && touch /root/.aws/credentials
user_data 'test -z "$AWS_PROFILE" -a ! -e /root/.aws'
AWS_PROFILE=prod exits 0 cfn-boot rehearse --full /user-data -- getent hosts sts.us-east-1.amazonaws.com
says '^169\.254\.169\.252 '
test -e /root/.aws/credentials

# On the host's network, the filter that blocks the metadata address also blocks that loopback address, which is safe to try.
python3 -m http.server 8080 &>/dev/null &
eventually curl -fsS http://127.255.255.254:8080/
user_data 'curl -fsS http://127.0.0.1:8080/ && ! curl -fsS http://127.255.255.254:8080/'
exits 0 cfn-boot rehearse --full --host-network /user-data
says '^  a connection to AWS$'

# A log for CloudWatch Logs is taken, and discarded.
printf '#!/bin/sh\ncfn-boot run --stack web --resource Server --log-group boots -- true\n' >/user-data
exits 0 cfn-boot rehearse --full /user-data
says '^  the upload to the log group boots$'
not says 'warning.*(CloudWatch|boots|log)'

# A signal reaches the stand-in whatever its address.
printf '#!/bin/sh\n%s\n' "cfn-signal -e 0 --stack web --resource Server --url $AWS_ENDPOINT_URL" \
  "cfn-signal -e 0 '$AWS_ENDPOINT_URL/handle?Signature=s'" >/user-data
exits 0 cfn-boot rehearse --full /user-data
says 'sent SUCCESS to web/Server and SUCCESS to the wait handle handle'

config <<'YAML'
commands: {a: {command: systemctl enable --now apache3 dbus}}
services: {sysvinit: {ngnix: {ensureRunning: true}, dbus: {ensureRunning: true}}}
YAML
exits 0 cfn-boot rehearse /init.yaml
says 'warning: the service ngnix has no unit'
says 'warning: the service apache3 has no unit'
not says 'service dbus has no'
not says 'would signal'

cat >/t.yaml <<'YAML'
Parameters: {Stage: {Type: String}}
Resources:
  Db: {Type: AWS::RDS::DBInstance}
  Server:
    Metadata:
      AWS::CloudFormation::Init:
        config: {files: {/a: {content: !Sub '${Stage} ${Db.Endpoint.Address}'}, /b: {content: !Sub '${Stage} ${AWS::AccountId}'}}}
    Properties:
      UserData: {Fn::Base64: !Sub "#!/bin/sh\n# ${Stage}\ncfn-boot run -- sh -c 'exit 6'"}
YAML
for mode in --full --offline; do
  exits 6 cfn-boot rehearse $mode /t.yaml
  says '^  Db.Endpoint.Address='
  says '^  Stage='
  exits 6 cfn-boot rehearse $mode /t.yaml -p Stage=a -p Db.Endpoint.Address=b
done
exits 0 cfn-boot plan /t.yaml
says "sh -c 'exit 6'"
test ! -s "$AWS/requests"
