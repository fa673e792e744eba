#!/bin/bash
# User data under --full: its kinds, its signals, reboots, and the lines that install AWS's tools.
# The scripts are expanded in the sandbox, not here.
# shellcheck disable=SC2016 source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

policy='CreationPolicy: {ResourceSignal: {Timeout: PT5M}}'

# template [CONFIG] <USER_DATA
template() {
  {
    echo 'Resources:
  Handle: {Type: AWS::CloudFormation::WaitConditionHandle}
  Other: {Type: AWS::S3::Bucket}
  Server:
    Type: AWS::EC2::Instance'
    echo "    $policy"
    echo "    Metadata: {AWS::CloudFormation::Init: {config: {${1-}}}}"
    printf '    Properties:\n      UserData:\n        Fn::Base64: !Sub |\n'
    sed 's/^/          /'
  } >/t.yaml
}
full() { cfn-boot rehearse --full /t.yaml "$@"; }
own='--stack ${AWS::StackName} --resource Server --region ${AWS::Region}'

template 'commands: {a: {command: "echo broken; exit 3"}}' <<SCRIPT
#!/bin/bash -eu
trap 'echo leaving' EXIT
cfn-init $own
cfn-signal -e 0 $own
SCRIPT
exits 3 full --json -- echo tested
says 'no signal reached Server'
says 'user data ended in part-001, line 3 \(cfn-init'
says '"outcome": "FAILURE"'
not says '^tested'

# The first signal counts, and only one to a resource that waits.
template <<<"#!/bin/sh
cfn-signal -e 1 $own; cfn-signal -e 0 $own"
exits 1 full
says 'it sent FAILURE to rehearsal/Server\.'
template <<<"#!/bin/sh
cfn-signal -e 0 --stack rehearsal --resource Other"
exits 1 full
says 'the stack waits for Server'

policy='' template <<'SCRIPT'
#!/bin/sh
curl -fsS -X PUT -H Content-Type: --data '{"Status": "SUCCESS", "UniqueId": "a"}' '${Handle}'
SCRIPT
exits 0 full
says 'sent SUCCESS to the wait handle Handle'
policy='' template <<<'#!/bin/sh
cfn-boot run --lifecycle-hook launch'
exits 0 full
says 'sent SUCCESS to the lifecycle hook launch'

template 'packages: {python: {aws-cfn-bootstrap: []}}' <<SCRIPT
#!/bin/bash -e
yum install -y aws-cfn-bootstrap
apt-get install -y aws-cfn-bootstrap curl
curl -fsS https://s3.amazonaws.com/cloudformation-examples/aws-cfn-bootstrap-py3-latest.tar.gz | tar xz -C /tmp
python3 -m pip install --upgrade /tmp/aws-cfn-bootstrap-2.0
timeout 60 pip install aws-cfn-bootstrap
sh -c 'pip install aws-cfn-bootstrap'
test "\$(echo 'a; pip install aws-cfn-bootstrap' | wc -w)" = 4
mkdir /opt/aws/bin
ln -s /usr/local/bin/cfn-* /opt/aws/bin/
ln -s /usr/local/init/ubuntu/cfn-hup /etc/init.d/cfn-hup
test -x /etc/init.d/cfn-hup
/usr/local/bin/cfn-init $own
/opt/aws/bin/cfn-signal -e \$? $own
SCRIPT
exits 0 full --offline
says 'curl is already the newest'
says '^  yum install -y aws-cfn-bootstrap \(without'

template <<'SCRIPT'
Content-Type: multipart/mixed; boundary=B

--B
Content-Type: text/cloud-config

bootcmd: [echo early >>/order]
write_files: [{path: /etc/app/id, permissions: '0755', content: "#!/bin/sh\necho http://169.254.169.254"}]
runcmd: [echo last >>/order, [cfn-boot, run, --detach]]
timezone: UTC
--B
Content-Type: text/x-shellscript

#!/bin/sh
echo "script $HOME" >>/order
imds=$(/etc/app/id)
[ "$imds" = http://169.254.169.254 ] && curl -fsS "$AWS_EC2_METADATA_SERVICE_ENDPOINT/latest/meta-data/placement/region" >>/order
--B--
SCRIPT
exits 0 full --region eu-west-1 -- sh -c 'xargs </order'
says '^early script eu-west-1last$'
says '^  timezone in cloud-config$'

# A detached run shows its steps. Installing cfn-boot does not bury them, but a unit that replaces one of its own is listed.
template <<'SCRIPT'
#!/bin/sh -e
cfn-boot install
echo '[Service]' >/usr/lib/systemd/system/cfn-hup.service
echo '{"AWS::CloudFormation::Init": {"config": {"files": {"/mine": {"content": "a"}}}}}' >/tmp/mine.json
cfn-boot run --detach /tmp/mine.json --stack rehearsal --signal-resource Server
SCRIPT
exits 0 full
same "$(grep -c '^changed .* config: file /mine$' <<<"$said")" 1
says '^  added +/usr/lib/systemd/system/cfn-hup.service$'
not says 'installed|set aside|/cfn-signal|/cfn-boot.service'
template 'commands: {a: {command: exit 3}}' <<<$'#!/bin/sh\ncfn-boot run --detach'
exits 3 full
same "$(grep -c '^failed .* config: command a$' <<<"$said")" 1

template 'commands: {a: {command: "echo a >>/order; touch /run/a; reboot", waitAfterCompletion: forever},
      b: {command: "test ! -e /run/a && echo b >>/order"}}' <<<'#!/bin/sh
cfn-boot run -- sh -c "echo c >>/order"'
exits 0 full -- sh -c 'xargs </order'
says '^a b c$'
says 'sent SUCCESS'
full --json 2>/dev/null | python3 -c 'import json, sys; assert [s["result"] for s in json.load(sys.stdin)["steps"]] == ["changed"] * 3'

# cfn-init does not resume, and a signal that races a shutdown is not trusted.
template 'commands: {a: {command: reboot}}' <<<"#!/bin/sh
cfn-init $own; cfn-signal -e 0 $own"
exits 1 full
says 'sent no signal'
template <<<"#!/bin/sh
shutdown -r +1; cfn-signal -e 0 $own"
exits 0 full
says 'The sandbox reboots'

template 'commands: {a: {command: sleep 321}}' <<<'#!/bin/bash
cfn-boot run'
exits 124 full --timeout 5s
says 'past its timeout of 5 s in config "config", command "a"'

template 'files: {/etc/app/a: {content: x, owner: daemon}}' <<<'#!/bin/sh
cfn-boot run'
exits 0 setpriv --reuid 4100 --regid 4100 --clear-groups cfn-boot rehearse --full /t.yaml -- test -e /etc/app/a
says 'setting the owner of 1 file'
policy='' template <<<'#cloud-config
users: [{name: app, groups: ops}]'
exits 0 setpriv --reuid 4100 --regid 4100 --clear-groups cfn-boot rehearse --full /t.yaml -- test -d /home/app

test ! -e /order -a ! -e /etc/app -a ! -s "$AWS/requests"
