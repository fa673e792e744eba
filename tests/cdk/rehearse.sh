#!/bin/bash
# Each stack of app.ts boots from its user data, and signals the resource that waits, once.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../root/verbs.sh"

rehearse() { "$BINARY" rehearse --full --offline --root "$ROOT" "$REHEARSAL_INPUTS/stacks" --stack "$@"; }
signalled_once() {
  same "$(grep -c '^signalled ' <<<"$said")" 1
  says "boot.* sent $1"
}

echo '{"password": "hunter2222"}' >/run/database
echo 'a-long-token' >/run/token
exits 0 rehearse Instance --stub secretsmanager:app/db=/run/database --stub ssm:/token=/run/token -- \
  sh -ec 'paste -s /var/tmp/order; cat /var/tmp/text /var/tmp/token /etc/app.conf /etc/asset.json
    stat -c "%a %n" /etc/app.conf /var/lib/cfn-boot-user-data'
signalled_once 'SUCCESS to Instance/Server'
says $'^early\tinit\tlate$'
# shellcheck disable=SC2016
grep -Fx 'it'\''s "$(id)" `id` \n' <<<"$said"
for line in token=a-long-token password=hunter2222 '600 /etc/app.conf' '600 /var/lib/cfn-boot-user-data'; do
  says "^$line$"
done

exits 0 rehearse Group -- grep -cx init /var/tmp/order
signalled_once 'SUCCESS to Group/ServersASG'
not says '^installed |/cfn-signal'
says '^1$'

log=$(grep -om1 'TemplateCfnBootLog[0-9A-F]*' "$REHEARSAL_INPUTS/stacks/Template.template.json")
exits 0 rehearse Template -p "$log=boots" -- grep -cx init /var/tmp/order
signalled_once 'SUCCESS to Template/ServersASG'
says '^1$'

exits 4 rehearse Failing
signalled_once 'FAILURE to Failing/Server'
says '\| no queue'
not says '\| not reached'

# The example, without its package and its service.
exits 0 "$BINARY" rehearse --full --offline --root "$ROOT" "$REHEARSAL_INPUTS/example" --fake yum --fake dnf --fake nginx \
  -- grep Hello /usr/share/nginx/html/index.html
signalled_once 'SUCCESS to Web/ServersASG'

exits 0 rehearse Parts -- sh -ec 'paste -s /var/tmp/order; stat -c %U /data'
signalled_once 'SUCCESS to Parts/Server'
says $'^us-east-1 é\tParts é\tinit\truncmd$'
says '^app$'

# cfn-hup applies init again, and not the commands of user data.
exits 0 "$BINARY" rehearse --full --offline --root "$ROOT" "$REHEARSAL_INPUTS/updated" --stack Parts \
  --from "$REHEARSAL_INPUTS/stacks" -- sh -ec 'paste -s /var/tmp/order /data/release'
says $'\tinit\truncmd\tinit$'
says '^2$'

exits 0 rehearse Pool -- cat /etc/ecs/ecs.config
says 'sent SUCCESS to Pool/ClusterHostsASG.* and SUCCESS to the lifecycle hook CfnBoot'
says '^ECS_WARM_POOLS_CHECK=true$'

exits 0 "$BINARY" rehearse --full --strict --offline --root "$ROOT" "$REHEARSAL_INPUTS/ecs" -- cat /etc/ecs/ecs.config
says 'sent SUCCESS to Containers/HostsASG'
says '^ECS_IMAGE_PULL_BEHAVIOR='
says '^ECS_CLUSTER=.'

exits 0 "$BINARY" rehearse --full --strict --offline --root "$ROOT" "$REHEARSAL_INPUTS/batch" -- \
  sh -ec 'cat /etc/jobs.conf; test -d /results'
says '^results=/results$'

# With systemd and a stand-in for the agent, which starts once and in the right cluster.
# shellcheck source=tests/root/ecs.sh
. "${0%/*}/../root/ecs.sh"
exits 0 "$BINARY" rehearse --full --strict --systemd --offline --root "$ROOT" "$REHEARSAL_INPUTS/ecs" -- \
  paste -s /joined
says 'sent SUCCESS to Containers/HostsASG'
says '^cluster-[0-9a-z-]*$'
not says 'Not performed'

test ! -s "$AWS/requests"
