#!/bin/bash
# `mounts` formats, fills and mounts real ext4 and XFS, and keeps /etc/fstab right.
# shellcheck source=tests/root/disks.sh
. "${0%/*}/../disks.sh"

disk sdf
disk sdg 320M
printf '# caf\xe9\nproc /proc proc defaults 0 0' >/etc/fstab
for pair in sdf:ext4 sdg:xfs; do
  name=${pair%:*} format=${pair#*:} directory=/srv/${pair#*:}
  fill "$directory"
  before=$(describe "$directory")
  exits 0 mounts "$directory: {device: /dev/$name, format: $format, options: noatime}"
  not says hides
  same "$(findmnt -no FSTYPE "$directory")" "$format"
  same "$(describe "$directory")" "$before"
  same "$(stat -c %b "$directory/sparse")" 0
  same "$(blkid -p -s LABEL -o value "/dev/$name")" ''
  uuid=$(blkid -p -s UUID -o value "/dev/$name")
  grep -aq "^UUID=$uuid $directory $format noatime,nofail," /etc/fstab

  stamp=$(stat -c '%i %y' /etc/fstab)
  exits 0 boot --no-signal --json
  says '"result": ?"unchanged"'
  same "$(stat -c '%i %y' /etc/fstab) $(findmnt -n "$directory" | wc -l)" "$stamp 1"

  # As the next boot does.
  umount "$directory"
  same "$(describe "$directory")" "$before"
  mount "$directory"
  findmnt -no OPTIONS "$directory" | grep -q noatime
done
same "$(head -n 2 /etc/fstab)" "$(printf '# caf\xe9\nproc /proc proc defaults 0 0')"
# The second config had no entry for it.
mountpoint /srv/ext4

# New options, owner and mode reach a mounted volume. Options that do not work never stay in fstab.
exits 0 mounts '/srv/ext4: {device: sdf, options: nodev, owner: daemon, group: 77, mode: "000750"}'
same "$(stat -c '%U %g %a' /srv/ext4) $(grep -ac /srv/ext4 /etc/fstab)" 'daemon 77 750 1'
findmnt -no OPTIONS /srv/ext4 | grep -q nodev
# An archive has its own owner and mode for the top directory, and the entry's win.
tar -cf /dot.tar --no-recursion --owner bin --group bin --mode 755 -C /srv .
config <<<$'mounts: {/srv/ext4: {device: sdf, options: nodev, owner: daemon, mode: "000750"}}\nsources: {/srv/ext4: /dot.tar}'
exits 0 apply
same "$(stat -c '%U %G %a' /srv/ext4)" 'daemon bin 750'
# What a command has set since stays too.
metadata <<'YAML'
AWS::CloudFormation::Init:
  configSets: {default: [first, second]}
  first: {mounts: {/srv/ext4: {device: sdf, options: nodev, mode: "000755"}}, commands: {a: {command: chmod 700 /srv/ext4}}}
  second: {sources: {/srv/ext4: /dot.tar}}
YAML
exits 0 apply
same "$(stat -c %a /srv/ext4)" 700
exits 0 mounts '/srv/ext4: {device: sdf, options: _netdev}'
grep -aq '/srv/ext4 ext4 _netdev,nofail 0' /etc/fstab

# A volume that has become read-only, or has lost an option, is drift. The next run puts it right.
exits 0 mounts '/srv/ext4: {device: sdf, options: noexec}'
for pair in 'ro:mounted read-only' 'exec:again with noexec'; do
  mount -o "remount,${pair%:*}" /srv/ext4
  exits 3 cfn-boot plan --stack web --resource Server --exit-code
  says "${pair#*:}"
  exits 0 apply
  findmnt -no OPTIONS /srv/ext4 | grep -q '^rw,noexec'
  exits 0 cfn-boot plan --stack web --resource Server --exit-code
done

cp /etc/fstab /fstab
exits 32 mounts '/srv/ext4: {device: sdf, options: nonsense}'
umount /srv/ext4
exits 32 mounts '/srv/ext4: {device: sdf, options: nonsense}'
cmp /fstab /etc/fstab

# A file system that is there is kept, and gets no copy. An old line is replaced, and a link is followed.
mkdir -p '/srv/a b\c'
touch '/srv/a b\c/old'
ln -s '/srv/a b\c' /data
echo '/dev/gone /data ext4 defaults 0 2' >/etc/fstab
exits 0 mounts '/data: {device: /dev/sdf, format: xfs}'
says 'hides what the directory holds: old'
test -e /data/db/table -a ! -e /data/old
same "$(findmnt --fstab -no TARGET,FSTYPE)" '/srv/a b\c ext4'

mount -t tmpfs tmpfs /srv
exits 1 mounts '/srv/xfs: {device: /dev/sdg}'
says 'a mount above that hides it'
umount /srv

# A process that writes there would go on writing below the mount. A service that lists the mount is stopped first.
disk sdh
mkdir /srv/db
cat >/etc/init.d/db <<'SH'
#!/bin/bash
case $1 in
status) test -e /run/db ;;
stop) [ ! -e /run/db ] || { kill "$(</run/db)" && tail -s 0.05 --pid="$(</run/db)" -f /dev/null && rm /run/db && echo stop >>/srv/db/log; } ;;
*) $0 stop && echo start >>/srv/db/log && exec 3>>/srv/db/log && { setsid sleep 300 &>/dev/null & echo $! >/run/db; } ;;
esac
SH
chmod +x /etc/init.d/db
/etc/init.d/db start
exits 1 mounts '/srv/db: {device: /dev/sdh, format: ext4}'
says 'sleep \(process [0-9]+\) has /srv/db/log open for writing'
cmp -n 16M /dev/sdh /dev/zero
config <<'YAML'
mounts: {/srv/db: {device: /dev/sdh, format: ext4}}
services: {sysvinit: {db: {ensureRunning: true, mounts: [/srv/db]}}}
YAML
exits 0 apply
mountpoint /srv/db
same "$(xargs </srv/db/log)" 'start stop start'
grep -qx RequiresMountsFor=/srv/db /etc/systemd/system/db.service.d/*.conf

# It is also stopped if it has no file open, since it could write during the copy.
disk sdm
mkdir /srv/queue
echo first >/srv/queue/log
# shellcheck disable=SC2016
printf '#!/bin/sh\n[ "$1" = status ] || echo "$1" >>/srv/queue/log\n' >/etc/init.d/queue
chmod +x /etc/init.d/queue
config <<'YAML'
mounts: {/srv/queue: {device: /dev/sdm, format: ext4}}
services: {sysvinit: {queue: {mounts: [/srv/queue]}}}
YAML
exits 0 apply
same "$(head -n 2 /srv/queue/log | xargs)" 'first stop'

# A copy that could not be mounted is made again, with what the directory has gained since.
disk sdn 320M
for format in ext4 xfs; do
  mkdir "/srv/retry-$format"
  exits 32 mounts "/srv/retry-$format: {device: sdn, format: $format, options: nonsense}"
  echo later >"/srv/retry-$format/order"
  exits 0 mounts "/srv/retry-$format: {device: sdn, format: $format}"
  same "$(findmnt -no FSTYPE "/srv/retry-$format") $(<"/srv/retry-$format/order")" "$format later"
  umount /dev/sdn
  wipe sdn
done

# Two runs at once format the disk once.
disk sdi
# shellcheck disable=SC2016
wrap mkfs.ext4 'echo >>/formats; sleep 0.3; exec $real "$@"'
config <<<'mounts: {/srv/twice: {device: /dev/sdi, format: ext4}}'
CFN_BOOT_STATE_DIR=/other apply &
apply
wait $!
same "$(wc -l </formats) $(findmnt -n /srv/twice | wc -l) $(grep -c /srv/twice /etc/fstab)" '1 1 1'
unwrap mkfs.ext4

# A run that goes on after a reboot does not write below a mount that is not back yet.
disk sdj
config <<'YAML'
mounts: {/srv/later: {device: /dev/sdj, format: ext4}}
commands:
  a: {command: 'true', waitAfterCompletion: forever}
  b: {command: mountpoint /srv/later}
YAML
exits 0 boot
umount /srv/later
rm -rf /run/cfn-boot
CFN_BOOT_BOOT_ID=second exits 0 cfn-boot resume
same "$(signals)" "$SUCCESS"

# The journal and the logs follow a mount on /var/lib and /var/log.
disk sdk 256M
disk sdl
rm "$AWS/signals"
config <<<'mounts: {/var/lib: {device: /dev/sdk, format: ext4}, /var/log: {device: /dev/sdl, format: ext4}}'
exits 0 boot
exits 0 cfn-boot status
same "$(signals)" "$SUCCESS"
grep -q 'mount.*/var/log.*changed' /var/log/cfn-init.log
