#!/bin/bash
# `rehearse --image`, from a real registry on loopback and from each kind of archive.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

work=/run/images
mkdir -p $work/outside
cd $work
export XDG_CACHE_HOME=$work/cache
echo safe >outside/victim
python3 "${0%/*}/layers.py" oci $work/outside
cat >web.yaml <<'YAML'
Parameters:
  Ami:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Default: /aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64
Resources:
  Server:
    Type: AWS::EC2::Instance
    Properties: {ImageId: !Ref Ami}
    Metadata:
      AWS::CloudFormation::Init:
        config:
          commands:
            write: {command: echo written >/tmp/mark}
YAML
user=()
rehearse() { "${user[@]}" "$ROOT/usr/local/bin/cfn-boot" rehearse web.yaml "$@"; }
# shellcheck disable=SC2016
has_the_files() {
  exits 0 rehearse --offline --image "$1" -- /bin/sh -c 'cd /data; echo = * opaque/* opaque/*/* $(cat /tmp/mark)
    stat -c "%n %F" was-directory; stat -c "%n %a %u %h" /setuid; cat /etc/hosts'
  says '^= kept opaque was-directory opaque/inner opaque/inner/new written$'
  says '^was-directory regular'
  says "^/setuid 4755 ${2-1234} 2$"
  says '^127.0.0.1.*localhost'
  same "$(cat outside/*) $(ls outside)" 'safe victim'
}
damage() { printf x | dd of="$1" bs=1 seek=4000 conv=notrunc status=none; }
largest_in() { find "$1" -type f -printf '%s %p\n' | sort -n | tail -1 | cut -d' ' -f2; }

echo 'Archives and directories'
skopeo copy --quiet oci:oci oci-archive:oci.tar
skopeo copy --quiet oci:oci docker-archive:docker.tar:app:1
gzip --fast --keep docker.tar
for image in oci oci.tar docker.tar docker.tar.gz docker-archive:docker.tar:docker.io/library/app:1; do
  rm -rf cache
  has_the_files $image
  says 'Unpacking layer 2 of 2'
done
says 'a container image is not the AMI'
not says 'pass --image'
exits 0 rehearse --offline --image docker.tar --json
says '"reference": "docker.tar"'
not says Unpacking

echo 'The test gets its files, and cannot change them'
echo 'echo tested; echo changed >test.sh' >test.sh
# Outside /run, which the sandbox replaces. The mount ends with this case.
mount -t tmpfs tmpfs /mnt
mkdir /mnt/project
(cp test.sh web.yaml /mnt/project && cd /mnt/project && exits 0 rehearse --offline --image $work/oci -- /bin/sh test.sh)
cmp test.sh /mnt/project/test.sh

echo 'What cannot be used'
exits 1 rehearse --image oci --systemd
says 'the image oci has no systemd'
exits 1 rehearse --image missing.tar
says 'missing.tar.*No such file'
skopeo copy --quiet --override-arch s390x oci:oci oci-archive:other.tar
exits 1 rehearse --image other.tar
says 'it is for linux/s390x'
cp -r oci corrupt
damage "$(largest_in corrupt)"
damage docker.tar
WRONG_DIFF_IDS=1 python3 "${0%/*}/layers.py" mislabelled $work/outside
for image in corrupt docker.tar mislabelled; do
  exits 1 rehearse --image $image
  says 'it is corrupt'
done

echo 'A template for another system gets a note, which --strict ignores'
sed -i.al2023 's|ami-amazon-linux-latest/.*|canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id|' web.yaml
exits 0 rehearse --offline --strict --image oci
says 'boots Ubuntu 24.*pass --image public.ecr.aws/docker/library/ubuntu:24.04'
mv web.yaml.al2023 web.yaml

echo 'A registry'
cat >registry.yaml <<YAML
{version: 0.1, storage: {filesystem: {rootdirectory: $work/registry}}, http: {addr: "127.0.0.1:5000"}}
YAML
"$PEERS/registry/usr/bin/docker-registry" serve registry.yaml &>registry.log &
registry=$!
eventually curl -fs http://127.0.0.1:5000/v2/
remote=127.0.0.1:5000/team/app:1
push() { skopeo copy --quiet --dest-tls-verify=false "$@" docker://$remote; }
push --all oci:oci
exits 1 rehearse --image 127.0.0.1:5000/team/app:2
says 'manifest unknown'
rm -rf cache
rehearse --offline --image $remote &>first &
first=$!
rehearse --offline --image $remote &>second
wait $first
same "$(cat first second | grep -c '^Downloading')" 1
has_the_files $remote
digest=$(grep '^Rehearsing on' first | grep -o 'sha256:[0-9a-f]*')
has_the_files "$remote@$digest"

echo 'A damaged cache, and what a kill has left, are replaced'
damage "$(largest_in cache)"
mkdir -p "$(echo cache/cfn-boot/images/*)/work/entry/root/data/half"
has_the_files $remote
says 'is damaged'
says Downloading

echo 'Without root'
install -d -o 65534 nobody
user=(setpriv --reuid 65534 --regid 65534 --clear-groups env "XDG_CACHE_HOME=$work/nobody" "HOME=$work/nobody"
  "XDG_RUNTIME_DIR=$work/nobody")
has_the_files $remote 0
user=()

echo 'A tag that has moved is followed, and a corrupt layer is refused'
push --format v2s2 oci:oci
exits 0 rehearse --image $remote
says Downloading
damage "$(largest_in registry)"
XDG_CACHE_HOME=$work/empty exits 1 rehearse --image $remote
says 'skopeo failed'
same "$(find empty -name root)" ''

echo 'The cache works without the registry'
kill $registry
wait $registry || true
has_the_files $remote
not says 'out of date'
exits 0 rehearse --image $remote
says 'Using the cached image, which may be out of date'
