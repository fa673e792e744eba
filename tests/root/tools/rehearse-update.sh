#!/bin/bash
# rehearse NEW --from OLD: the boot of OLD, and then the update.
# shellcheck disable=SC2016 source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

# json EXPRESSION ARGUMENT...
json() { { cfn-boot rehearse --json "${@:2}" 2>/dev/null || true; } | python3 -c "import json, sys; d = json.load(sys.stdin); print($1)"; }
files='*(f["change"] + ":" + f["path"] for f in d["files"] if f["path"].startswith(("/srv", "/etc/issue")))'

mkdir -p /srv/again && echo real >/srv/again/hidden && echo real >/srv/real
config <<'YAML'
files: {/srv/same: {content: a}, /srv/differs: {content: a}, /srv/dropped: {content: a}}
commands: {a: {command: 'cd /srv; echo x | tee rewritten gone >mode; rm -r /etc/issue again; mkdir again'}}
YAML
mv /init.yaml /old.yaml
config <<'YAML'
files: {/srv/same: {content: a}, /srv/new: {content: b}, /etc/issue: {content: b}}
commands: {a: {command: 'cd /srv; echo b >differs; echo x >rewritten; rm gone real; chmod 600 mode; echo real >again/hidden'}}
YAML
changed='added:/etc/issue added:/srv/again/hidden changed:/srv/differs removed:/srv/gone changed:/srv/mode added:/srv/new removed:/srv/real'
same "$(json "$files" /init.yaml --from /old.yaml)" "$changed"
same "$(json "$files" /init.yaml --from - </old.yaml)" "$changed"
exits 0 cfn-boot rehearse /init.yaml --from /old.yaml -- cat /srv/dropped /srv/new
says '^unchanged .* file /srv/same'
says '^Files in the update '
says '^abThe test exited with 0'
exits 2 cfn-boot rehearse - --from - </old.yaml

# The verdict says which of the two failed.
outcome='d["stage"], d["outcome"], d["exit_code"], d["first_boot"] and d["first_boot"]["outcome"], len(d["files"])'
config <<<'commands: {a: {command: mkdir /once || exit 5}}'
exits 5 cfn-boot rehearse /init.yaml --from /init.yaml -- echo tested
says '^error: the update to /init.yaml: .*exited with 5'
not says '^tested'
same "$(json "$outcome" /init.yaml --from /init.yaml)" 'update FAILURE 5 SUCCESS 0'
config <<<'commands: {a: {command: touch /left; exit 6}}'
exits 6 cfn-boot rehearse /old.yaml --from /init.yaml
says '^error: the first boot, from /init.yaml: '
says 'the update was not tried'
same "$(json "$outcome" /old.yaml --from /init.yaml)" 'boot FAILURE 6 None 0'

# Files that cannot be read to their end.
config <<<'commands: {a: {command: "truncate -s 900G /srv/disk; test -e /srv/pipe || mkfifo /srv/pipe; echo x >>/srv/disk"}}'
same "$(json "$files" /init.yaml --from /init.yaml)" changed:/srv/disk

# template COMMAND HOOK_PATH HOOK_ACTION
own='--stack ${AWS::StackName} --resource Server --region ${AWS::Region}'
template() {
  cat <<YAML
Parameters: {Version: {Type: String, Default: v2}}
Resources:
  Server:
    Type: AWS::EC2::Instance
    CreationPolicy: {ResourceSignal: {Timeout: PT5M}}
    Metadata:
      AWS::CloudFormation::Init:
        configSets: {default: [hup, app], update: [app]}
        hup:
          files:
            /etc/cfn/cfn-hup.conf: {content: !Sub "[main]\nstack=\${AWS::StackId}\nregion=\${AWS::Region}\n"}
            /etc/cfn/hooks.d/app.conf: {content: !Sub "[app]\ntriggers=post.update\npath=Resources.Server$2\naction=$3\n"}
          commands: {a: {command: echo hup >>/order}}
          services: {systemd: {cfn-hup: {enabled: true, ensureRunning: true}}}
        app: {commands: {a: {command: !Sub '$1'}}}
    Properties:
      UserData:
        Fn::Base64: !Sub |
          #!/bin/sh
          cfn-boot run $own -- sh -c 'echo user-data >>/order'
YAML
}
update() { cfn-boot rehearse /t.yaml --from /t.yaml --from-parameter Version=v1 "$@"; }
order=(-- sh -c 'xargs </order')
app='echo ${Version} >>/order'

for path in .Metadata.AWS::CloudFormation::Init ''; do
  template "$app" "$path" "cfn-init $own -c update" >/t.yaml
  exits 0 update --full "${order[@]}"
  says '^hup v1 user-data v2$'
  not says warning
  same "$(sed -n '/^The update to/,$p' <<<"$said" | grep -c '^changed .* app: command a$')" 1
  not says 'cfn-hup\.log'
done
exits 0 update "${order[@]}"
says '^hup v1 user-data v2$'
exits 0 setpriv --reuid 4100 --regid 4100 --clear-groups cfn-boot rehearse --full /t.yaml --from /t.yaml --from-parameter Version=v1

template "$app" .Metadata.Other "cfn-init $own -c update" >/t.yaml
exits 1 update
exits 1 update --full
says '^error: the update to /t.yaml: running instances of Server never get this change'
exits 0 cfn-boot rehearse --full /t.yaml --from /t.yaml "${order[@]}"
says '^hup v2 user-data hup v2$'
says '^The metadata has not changed'
not says warning

template "$app" .Metadata "cfn-init $own -c typo" >/t.yaml
exits 1 update --full
says '^error: the update to /t.yaml: Hook app: '
template 'test ${Version} = v1 || exit 4' .Metadata "cfn-init $own -c update || true" >/t.yaml
exits 4 update --full
template 'test ${Version} = v1 || sleep 321' .Metadata "cfn-init $own -c update" >/t.yaml
exits 124 update --full --timeout 15s
says '^error: the update to .*past its timeout'

# cfn-hup runs a hook again if a reboot has interrupted it.
template "$app" .Metadata "test -e /rebooted || { touch /rebooted; reboot; sleep 321; }; cfn-init $own -c update" >/t.yaml
exits 0 update --full "${order[@]}"
says 'The sandbox reboots'
says '^hup v1 user-data v2$'

test ! -e /order -a ! -e /once -a -e /srv/real -a ! -s "$AWS/requests"
