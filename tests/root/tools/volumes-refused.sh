#!/bin/bash
# What `mounts` refuses, it leaves as it was: the disk, /etc/fstab and the mounts.
# shellcheck source=tests/root/disks.sh
. "${0%/*}/../disks.sh"

# refused PATTERN [ENTRIES]
refused() {
  local before usual='/srv/a: {device: /dev/sdf, format: ext4}'
  before=$(cksum /dev/sdf /etc/fstab /proc/self/mounts)
  exits 1 mounts "${2:-$usual}"
  says "$1"
  same "$(cksum /dev/sdf /etc/fstab /proc/self/mounts)" "$before"
}

write_at() {
  dd of=/dev/sdf bs=64K seek="$1" oflag=seek_bytes conv=fsync status=none
}

disk sdf
refused 'is blank.*add format' '/srv/a: {device: /dev/sdf}'
refused 'no user "ann"' '/srv/a: {device: /dev/sdf, format: ext4, owner: ann}'
refused 'not a block device' '/srv/a: {device: /dev/null, format: ext4}'
refused 'same disk' "/srv/a: {device: /dev/sdf, format: ext4}, /srv/b: {device: $(realpath /dev/sdf), format: ext4}"
test ! -e /srv/a

for tool in mkfs.xfs xfs_admin blkid; do
  mv "/usr/sbin/$tool" /away
  refused "has no $tool" '/srv/a: {device: /dev/sdf, format: xfs}'
  mv /away "/usr/sbin/$tool"
done
# shellcheck disable=SC2016
for script in 'exit 4' 'exit 0' 'kill -9 $$' 'echo I/O error >&2; exit 2'; do
  wrap blkid "$script"
  refused 'cannot be probed'
done
wrap blkid 'exec sleep 60'
refused 'blkid did not answer within 10 s' '/srv/a: {device: /dev/sdf, format: ext4, timeout: 1s}'
# A probe that sees nothing is not the last word.
wrap blkid 'exit 2'
mkfs.ext4 -q /dev/sdf
refused 'not blank'
unwrap blkid

# A file system that has lost its start, raw data, and encrypted data without a header.
head -c 1M /dev/zero | write_at 0
refused 'not blank'
wipe sdf
echo orders | write_at 9000000
refused 'not blank.*near byte 8998912'
head -c 16M /dev/urandom | write_at 0
refused 'not blank'

wipe sdf
mkswap -q /dev/sdf
refused swap
wipe sdf
printf '\x83\0\0\0\0\x08\0\0\0\x10\0\0' | write_at 450
printf '\x55\xaa' | write_at 510
refused 'partition table'
wipe sdf
printf 'LUKS\xba\xbe\0\1' | write_at 0
refused LUKS
wipe sdf

# In use.
sleep 300 3<>/dev/sdf &
eventually test -e /proc/$!/fd/3
refused 'in use: .* open for writing'
kill $!
wait $! || true
mkfs.ext4 -q /dev/sdf
mount -o ro /dev/sdf /mnt
refused 'in use: it is mounted on /mnt'
unshare --mount sh -c 'touch /unshared; exec sleep 300' &
eventually test -e /unshared
umount /mnt
refused 'in use.*another mount namespace'
kill $!
wait $! || true

# A snapshot beside its original.
disk sdg
dd if=/dev/sdf of=/dev/sdg bs=1M conv=fsync status=none
refused 'same UUID'
wipe sdg
wipe sdf

# The directory.
mkdir -p /srv/a/inner
mount -t tmpfs tmpfs /srv/a/inner
refused 'would hide tmpfs'
umount /srv/a/inner
mount -t tmpfs tmpfs /srv/a
refused 'already has another volume'
umount /srv/a
ln -s /etc /srv/link
refused /etc '/srv/link: {device: /dev/sdf, format: ext4}'
ln -sfn /usr/share /srv/link
chown -h daemon /srv/link
refused 'is not followed' '/srv/link: {device: /dev/sdf, format: ext4}'
head -c 20M /dev/urandom >/srv/a/large
refused 'too small'

exits 1 mounts '/srv/small: {device: /dev/sdg, format: xfs}'
says 'must be larger than'

# It fits the disk, but not the file system. That volume is never mounted, and is made again when there is room.
truncate -s 15M /srv/a/large
for _ in 1 2; do
  exits 1 mounts '/srv/a: {device: /dev/sdf, format: ext4}'
  says 'No space left'
  not findmnt /dev/sdf
  test ! -s /etc/fstab
done
refused 'half-formatted' '/srv/a: {device: /dev/sdf}'
truncate -s 32M /images/sdf
losetup --set-capacity /dev/sdf
exits 0 mounts '/srv/a: {device: /dev/sdf, format: ext4}'
same "$(stat -c %s /srv/a/large)" $((15 << 20))
