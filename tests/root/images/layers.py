"""Writes an OCI directory with a shell and a few programs of this machine, and a second layer that changes them.

Usage: layers.py DIRECTORY OUTSIDE. Links in the layers point to OUTSIDE, which must stay as it is.
The index lists an image for another architecture first.
"""

import gzip
import hashlib
import io
import json
import os
import platform
import re
import subprocess
import sys
import tarfile
from pathlib import Path

DIRECTORY, OUTSIDE = Path(sys.argv[1]), sys.argv[2]
TYPE = "application/vnd.oci.image."
PROGRAMS = ["/bin/sh", "/bin/cat", "/bin/ls", "/usr/bin/stat"]
Member = tuple[tarfile.TarInfo, bytes]


def file(name: str, content: bytes = b"", mode: int = 0o644, owner: int = 0) -> Member:
    info = tarfile.TarInfo(name)
    info.size, info.mode, info.uid, info.gid = len(content), mode, owner, owner
    return info, content


def special(kind: bytes, name: str, target: str = "") -> Member:
    info = tarfile.TarInfo(name)
    info.type, info.linkname, info.mode = kind, target, 0o555
    return info, b""


def layer(members: list[Member]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for info, content in members:
            tar.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def digest(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def blob(kind: str, content: bytes) -> dict[str, object]:
    (DIRECTORY / "blobs" / digest(content).replace(":", "/")).write_bytes(content)
    return {"mediaType": TYPE + kind, "digest": digest(content), "size": len(content)}


def document(kind: str, fields: dict[str, object]) -> dict[str, object]:
    return blob(kind, json.dumps({"schemaVersion": 2, "mediaType": TYPE + kind, **fields}).encode())


def image(architecture: str, layers: list[bytes]) -> dict[str, object]:
    system = {"os": "linux", "architecture": architecture}
    diff_ids = [digest(b"" if "WRONG_DIFF_IDS" in os.environ else each) for each in layers]
    config = {**system, "rootfs": {"type": "layers", "diff_ids": diff_ids}}
    fields: dict[str, object] = {
        "config": blob("config.v1+json", json.dumps(config).encode()),
        "layers": [blob("layer.v1.tar+gzip", gzip.compress(each, 1, mtime=0)) for each in layers],
    }
    return {**document("manifest.v1+json", fields), "platform": system}


libraries = set(re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *PROGRAMS], text=True)))
lower = [
    *(file(path[1:], Path(path).read_bytes(), 0o755) for path in [*PROGRAMS, *sorted(libraries)]),
    file("etc/os-release", b'PRETTY_NAME="Amazon Linux 2023.6"\n'),
    file("etc/passwd", b"root:x:0:0::/root:/bin/sh\n"),
    file("etc/group", b"root:x:0:\n"),
    file("etc/shadow", mode=0),
    special(tarfile.DIRTYPE, "data"),
    *(file(f"data/{name}") for name in ["gone", "kept", "opaque/old", "opaque/inner/old", "was-directory/old"]),
    file("setuid", mode=0o4755, owner=1234),
    special(tarfile.LNKTYPE, "twin", "setuid"),
    special(tarfile.CHRTYPE, "dev/null"),
    special(tarfile.SYMTYPE, "absolute", OUTSIDE),
    special(tarfile.SYMTYPE, "relative", "../" * 20 + OUTSIDE),
    special(tarfile.SYMTYPE, "direct", OUTSIDE + "/victim"),
]
upper = [
    *(file(f"data/{name}") for name in [".wh.gone", "opaque/inner/new", "opaque/.wh..wh..opq", "was-directory"]),
    *(file(name) for name in ["absolute/one", "relative/two", "absolute/.wh.victim", "relative/.wh..wh..opq", "direct"]),
    file("../" * 20 + OUTSIDE + "/three"),
]
(DIRECTORY / "blobs/sha256").mkdir(parents=True)
own = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
images = [image("s390x", [layer([file("other")])]), image(own, [layer(lower), layer(upper)])]
index = document("index.v1+json", {"manifests": images})
(DIRECTORY / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [index]}))
(DIRECTORY / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
