#!/usr/bin/env python3
"""Fills fuzz/corpus with small inputs, made from testdata and with our own tools.

Usage: fuzz/seed.py AUXTRACE
"""

import hashlib
import io
import json
import shutil
import struct
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
DATA = HERE.parent / "testdata"
SEPARATOR = b"\n--8<--\n"
COMMANDS = 16
AUXTRACE_RECORD = 71
TRACE_BYTES = 1024
ETM4_REGISTERS = (0, 0x28000EA1, 0x4100F403, 0x488, 0, 0)
PTM_REGISTERS = (0x20000000, 0x34C01AC2, 0x411CF312, 0, 0, 0)
ETM3_REGISTERS = (0, 0x344008F2, 0x410CF250, 0, 0, 0)

VALUES = """i100usg16l8 bcrxwpe-o qqZ +flags,-ip hw:comm,tid,time 10%/2,30%-40% 4993.0001,4993.0002
12:30:01.5,12:31 4MiB 128,4M dwarf,8192 0-3,8 fifo:a,b 10-20,30-40 10ms/1s e4M max f:2.5ms 6/61/4
0x1000-0x2000 a.out:0x400000 raw:0x10-0x20:0x1000 g.data,12,0x10,1.5 2/3 0x10:0x20,0x30 srcline"""
EVENTS = [
    "eintel_pt/cyc,cyc_thresh=1,psb_period=0x3/k\nffilter _text / twin #2, stop 0x1000\nm8,4M",
    "e{intel_pt/aux-action=start-paused/u,mem:0x10/8:rw/aux-action=resume/}\nS4M\nC0-1",
    "e{intel_pt//,cycles/period=9,name=x/ppp}:u\na4K\ngdwarf,64\nF99\nffilter * @/bin/true",
    "ecs_etm/@tmc_etr0,timestamp,autofdo/u\nh1M\nesched:sched_*\nfprev_pid == 1",
]
FORMAT = """name: event
ID: 1
format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:char comm[8];\toffset:4;\tsize:8;\tsigned:1;
\tfield:int n;\toffset:12;\tsize:4;\tsigned:1;
\tfield:__data_loc char[] s;\toffset:16;\tsize:4;\tsigned:0;
\tfield:__rel_loc u8[] r;\toffset:20;\tsize:4;\tsigned:0;
\tfield:void * p;\toffset:24;\tsize:8;\tsigned:0;

print fmt: """
PRINTS = [
    '"%-8s %+05d %#llx %.*s %c", REC->comm, (u8)REC->n << 2, ~REC->p, 3, __get_str(s), REC->r[1]',
    '"%s %s", __print_flags(REC->n & 7, "|", {1, "A"}), __print_symbolic(REC->n, {1 + 2, "B"})',
    '"%s%s%s", __print_hex(REC->comm, 4), __print_array(REC->comm, 2, 4), __get_bitmask(s)',
    '"%pS %p %s %pI4 %pI6c %pM", REC->p, REC->p, REC->n > 1 ? REC->p : "", REC->comm, s, s',
]
QEMU_LOG = b"""CPU Reset (CPU 0)
start_code  0x0000000000401000
0x00401271:  b8 38 00 00 00           movl     $0x38, %eax
0x00401276:  0f 05                    syscall

Trace 0: 0x7f00 [0000000000000000/0000000000401271/1040c0b3/00000200] _start
7 openat(AT_FDCWD,"demo",O_RDONLY) = 3
7 mmap(NULL,4096,PROT_EXEC|PROT_READ,MAP_PRIVATE,3,0) = 0x4000
7 munmap(0x4000,4096) = 0
7 clone(CLONE_VM|CLONE_THREAD,child_stack=0x1000)CPU Reset (CPU 1)
CPU Reset (CPU 1)
 = 8
Trace 1: 0x7f00 [0000000000000000/0000000000401271/1040c0b3/00000200] _start
Stopped execution of TB chain before 0x7f00 [0000000000401271]
--- SIGSEGV {si_signo=SIGSEGV, si_code=1, si_addr=NULL} ---
7 execve("a",{"a",NULL})"""
KALLSYMS = b"401000 T _text\n401100 t f\n401200 T _etext\n402000 t g\t[m]\n403000 t b\t[bpf]\n"
PARTS = [
    "stats",
    "report",
    "report --children",
    "report -g",
    "report --annotate work",
    "calls --slowest 2",
    *(f"export --format {name}" for name in ("folded", "edges", "lcov", "bolt", "drcov")),
]


def add(target: str, head: list[int], *pieces: bytes) -> None:
    seed = bytes(head) + SEPARATOR.join(pieces)
    folder = HERE / "corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def named(files: dict[str, bytes]) -> list[bytes]:
    return [name.encode() + b"\n" + contents for name, contents in files.items()]


def words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}I", *values)


def output(*command: str | Path) -> bytes:
    return subprocess.run(command, check=True, capture_output=True).stdout


def shortened(file: bytes) -> tuple[bytes, bytes]:
    """A perf.data file with only the start of each piece of its trace, and the first such start."""
    start, size = struct.unpack_from("<QQ", file, 40)
    records, traces, at = b"", [], start
    while at < start + size:
        kind, _, length = struct.unpack_from("<IHH", file, at)
        record, at = file[at : at + length], at + length
        if kind == AUXTRACE_RECORD:
            (whole,) = struct.unpack_from("<Q", record, 8)
            traces.append(file[at : at + min(whole, TRACE_BYTES)])
            record = record[:8] + struct.pack("<Q", len(traces[-1])) + record[16:] + traces[-1]
            at += whole
        records += record
    features = bytearray(file[at:])
    for index in range(int.from_bytes(file[72:104], "little").bit_count()):
        (offset,) = struct.unpack_from("<Q", features, 16 * index)
        struct.pack_into("<Q", features, 16 * index, offset - size + len(records))
    head = file[:48] + struct.pack("<Q", len(records)) + file[56:start]
    return head + records + features, b"".join(traces[:1])


def recordings(auxtrace: str) -> None:
    files = [shortened(path.read_bytes())[0] for path in sorted(DATA.glob("*/*.data"))]
    record = [auxtrace, "record", "--emulate", "-o", "-"]
    pipe = output(*record, DATA / "threads/threads")
    compressed = output(*record, "-z", "--", DATA / "threads/threads")
    for command in range(COMMANDS):
        for file in [*files, pipe, compressed]:
            add("perf_data", [0, command], file)
        add("perf_data", [2, command], pipe)
    add("perf_data", [1, 2], pipe[:16], pipe[16:])
    add("perf_data", [3, 0], files[0])
    add("folders", [0, 3], *named({"data": files[-1], "kcore_dir/kallsyms": KALLSYMS}))


def traces() -> None:
    pt = shortened((DATA / "demo/perf.data").read_bytes())[1]
    frames = shortened((DATA / "demo/arm64.data").read_bytes())[1]
    x86 = (DATA / "demo/demo").read_bytes()[0x1000:0x1300]
    arm = (DATA / "demo/demo-arm64").read_bytes()[:0x620]
    # A-Sync, Trace Info, Trace On, an address with its context, and atoms.
    etm4 = bytes(11) + bytes.fromhex("80 010100 04 85 17024000 00000000 30 fbdb 956f ff 956f")
    armv7 = bytes(5) + bytes.fromhex("80 08 00004000 21 8486 81 9c")
    add("packets", [0, 0], pt)
    add("packets", [1, 0], words(*ETM4_REGISTERS) + etm4)
    add("packets", [2, 0], words(*ETM3_REGISTERS[:3]) + armv7)
    add("packets", [3, 0], words(*PTM_REGISTERS[:3]) + armv7)
    for detail in range(6):
        add("packets", [4, detail], b"\xff\xff\xff\x7f" * 4 + frames)
        add("packets", [5, detail], (x86 if detail < 3 else arm)[0x200:0x220])

    for protocol, base, registers, code, trace in [
        (0, 0x401000, (61, 3, 24, 200, 2, 0), x86, pt),
        (4, 0x400000, ETM4_REGISTERS, arm, etm4),
        (6, 0x400000, ETM3_REGISTERS, arm, armv7),
        (7, 0x400000, PTM_REGISTERS, arm, armv7),
    ]:
        for hole in (0, 8):
            head = words(base, 0, len(code) // 2, *registers)
            add("decoders", [protocol, 20, 2, hole], head + code, trace)

    snapshot = {path.name: path.read_bytes() for path in (DATA / "snapshot").iterdir()}
    snapshot["cpu.ini"] = snapshot["cpu.ini"].replace(b"0x1000", b"0x400000\nlength=0x600")
    snapshot["etm.ini"] = b"[device]\nname=etm\nclass=trace_source\ntype=ETM4\n[regs]\n"
    snapshot["etm.ini"] += b"TRCCONFIGR(id:4)=0\nTRCIDR0=0x28000ea1\nTRCIDR2=0x488\nTRCTRACEIDR=16"
    add("folders", [0, 0], *named({**snapshot, "code": arm, "trace": etm4}))
    snapshot["trace.ini"] = snapshot["trace.ini"].replace(b"source_data", b"coresight")
    add("folders", [0, 3], *named({**snapshot, "code": arm, "trace": frames}))

    module = {"systemPath": "demo", "loadAddress": "0x400000"}
    process = {"pid": 1, "threads": [{"tid": 1, "iptTrace": "pt"}], "modules": [module]}
    bundle = {"type": "intel-pt", "processes": [process]}
    add("folders", [0, 0], *named({"trace.json": json.dumps(bundle).encode(), "pt": pt}))


def archives() -> None:
    path = DATA / "archives/v1.tar.zst"
    add("folders", [2, 0], path.read_bytes())
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(fileobj=io.BytesIO(output("zstd", "-dc", path))) as tar:
            names = tar.getnames()
            tar.extractall(folder)
        add("folders", [1, 0], *named({it: Path(folder, it).read_bytes() for it in names}))


def code(scratch: Path) -> None:
    source = DATA / "triggers/thrower.cc"
    small = ["-shared", "-fPIC", "-Wl,-z,noseparate-code,-z,norelro"]
    for compiler in filter(shutil.which, ["g++", "aarch64-linux-gnu-g++"]):
        output(compiler, *small, "-O2", "-g1", "-gz", source, "-o", scratch / "library")
        add("code", [0], (scratch / "library").read_bytes())
    for name in ("demo/demo", "demo/demo-arm64", "threads/threads"):
        add("code", [0], (DATA / name).read_bytes())

    def jit_record(kind: int, body: bytes) -> bytes:
        return struct.pack("<IIQ", kind, 16 + len(body), 5) + body

    header = struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, 1, 1, 0)
    load = jit_record(0, struct.pack("<2I4Q", 1, 1, 0x1000, 0x1000, 2, 1) + b"f\0\x90\xc3")
    move = jit_record(1, struct.pack("<2I5Q", 1, 1, 0x2000, 0x1000, 0x2000, 2, 1))
    add("code", [1], header + load + move + jit_record(3, b""))
    add("code", [2], b"1000 20 f\n0x1010 8 _ZN1a1bEv\r\n")

    elf = (DATA / "demo/demo").read_bytes()
    lists = {"kallsyms": KALLSYMS, "modules": b"m 256 0 - Live 0x402000\n"}
    for more in ({}, {"kcore": elf[:0x2200]}, {"vmlinux": elf}):
        add("code", [3], *named({**lists, **more}))
    with zipfile.ZipFile(scratch / "apk", "w") as apk:
        apk.write(DATA / "threads/threads", "lib/a.so")
    add("code", [4], (scratch / "apk").read_bytes())


def texts() -> None:
    sample = struct.pack("<I8siIIQ", 1, b"name", 3, 16 << 16 | 32, 4 << 16 | 8, 0x10) + b"text" * 5
    for line in PRINTS:
        add("tracepoints", [0], (FORMAT + line).encode(), sample, b'0x10 : "constant\\n"')
    add("tracepoints", [2], b"\x17\x08Dtracing0.6\0\0\x08\0\x10\0\0header_page\0" + bytes(8))
    for value in VALUES.split():
        add("text", [], b"v" + value.encode())
    for events in EVENTS:
        add("text", [ord("e"), "cs_etm" in events], events.encode())
    add("text", [], b"q" + QEMU_LOG)


def parts(auxtrace: str, scratch: Path) -> None:
    def contents(command: str, trace: str, shard: str) -> bytes:
        part = scratch / "part"
        output(auxtrace, *command.split(), DATA / trace, "--shard", shard, "-o", part)
        return part.read_bytes()[24:]

    for command in PARTS:
        add("parts", [], *(contents(command, "threads/perf.data", it) for it in ("1/2", "2/2")))
        demo = command.replace("work", "is_prime")
        add("parts", [], *(contents(demo, "demo/perf.data", it) for it in ("1/2", "2/2")))


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        traces()
        archives()
        texts()
        code(Path(scratch))
        recordings(sys.argv[1])
        parts(sys.argv[1], Path(scratch))


if __name__ == "__main__":
    main()
