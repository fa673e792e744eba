#!/bin/bash
# Entries reach journald's socket with their fields and priorities, and a socket that nobody reads holds up no run.
# shellcheck source=tests/root/verbs.sh
. "${0%/*}/../verbs.sh"

mkdir -p /run/systemd/journal
# Writes each entry as a line of NAME=VALUE fields.
python3 - >/run/entries <<'PYTHON' &
import socket

journal = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
journal.bind("/run/systemd/journal/socket")
while True:
    rest = journal.recv(1 << 20)
    while rest:
        field, rest = rest.split(b"\n", 1)
        if b"=" not in field:
            end = 8 + int.from_bytes(rest[:8], "little")
            field, rest = field + b"=" + rest[8:end].replace(b"\n", b" "), rest[end + 1 :]
        print(field.decode(), end=";" if rest else ";\n", flush=True)
PYTHON
journald=$!
eventually test -S /run/systemd/journal/socket

# shellcheck disable=SC2016
config <<<'commands: {a: {command: "true", cdw: /}, b: {command: "echo $DB_PASSWORD; exit 7", env: {DB_PASSWORD: x7Kq29fLw0Zr}}}'
exits 7 boot
eventually grep 'CFN_OUTCOME=FAILURE;CFN_EXIT_CODE=7;' /run/entries
grep -E '^PRIORITY=5;.*SYSLOG_IDENTIFIER=cfn-boot;MESSAGE=.*;CFN_CONFIG=config;CFN_SECTION=commands;CFN_STEP=a;CFN_RESULT=[a-z]+;CFN_SECONDS=[0-9.e-]+;$' /run/entries
grep '^PRIORITY=4;.*MESSAGE=.*cdw' /run/entries
grep '^PRIORITY=3;.*MESSAGE=.*exited with 7.*\*\*\*\*' /run/entries
not grep x7Kq29fLw0Zr /run/entries

kill -STOP $journald
{
  echo files:
  seq -f '  /run/many/%g: {content: x}' 600
} | config
# The first run fills the socket. The second finds it full before it forks, and the third can start no thread.
for limit in unlimited unlimited $((250 << 20)); do
  exits 0 timeout -s KILL 60 prlimit --as=$limit cfn-boot run --stack web --resource Server >/dev/null
done
same "$(signals | xargs)" "$FAILURE $SUCCESS $SUCCESS $SUCCESS"
kill -KILL $journald
