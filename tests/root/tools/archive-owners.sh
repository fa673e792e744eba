#!/bin/bash
# As root, tar keeps owners by name, else by number.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

mkdir tree && touch tree/named tree/numbered
tar -cf a.tar --owner daemon:77 --group daemon:77 -C tree named
tar -rf a.tar --owner stranger:4100 --group stranger:4200 -C tree numbered
xz a.tar
config <<<'sources: {/: /root/a.tar.xz}'
exits 0 boot
same "$(stat -c %u:%g /named /numbered | xargs)" '1:1 4100:4200'
