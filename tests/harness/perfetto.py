"""Decodes a Perfetto trace with protoc, by a schema of the fields that its importer reads."""

import codecs
import subprocess

STATE_UNKNOWN = 0x8000
MESSAGES = {
    "Trace": "Packet packet 1",
    "Packet": "Bundle ftrace 1, Tree tree 2, Clocks clocks 6, uint64 time 8, uint32 sequence 10,"
    "Mark mark 11, Interned interned 12, uint32 flags 13, System system 45, Track track 60,"
    "Sample sample 66",
    "Bundle": "uint32 cpu 1, Event event 2, bool lost 3, Wakings wakings 4",
    "Event": "uint64 time 1, uint32 tid 2, Switch switch 4, Generic generic 327",
    "Switch": "string prev_comm 1, int32 prev_pid 2, int32 prev_prio 3, int64 prev_state 4,"
    "string next_comm 5, int32 next_pid 6, int32 next_prio 7",
    "Wakings": "string comm 5, uint64 delay 7, int32 pid 8, int32 target_cpu 9, int32 prio 10,"
    "uint32 comm_index 11, uint32 flags 12",
    "Generic": "string name 1, Field field 2",
    "Field": "string name 1, string text 3, int64 int 4, uint64 uint 5",
    "Tree": "Process process 1, Thread thread 2",
    "Process": "int32 pid 1, int32 ppid 2, string cmdline 3",
    "Thread": "int32 tid 1, string name 2, int32 tgid 3",
    "Clocks": "Clock clock 1, uint32 primary 2",
    "Clock": "uint32 id 1, uint64 time 2",
    "System": "Utsname utsname 1",
    "Utsname": "string sysname 1, string release 3, string machine 4",
    "Track": "uint64 uuid 1, string name 2, Owner process 3, Owner thread 4, uint64 parent 5,"
    "Owner counter 8",
    "Owner": "int32 pid 1, int32 tid 2, string name 5",
    "Mark": "Note note 4, uint32 type 9, uint64 track 11, string name 23, int64 counter 30,"
    "double real 44, fixed64 flow 47",
    "Note": "uint64 uint 3, int64 int 4, double real 5, string text 6, uint64 pointer 7,"
    "string name 10",
    "Sample": "uint32 cpu 1, uint32 pid 2, uint32 tid 3, uint64 stack 4, uint32 mode 5",
    "Interned": "Text function 5, Frame frame 6, Stack stack 7, Raw build_id 16, Text path 17,"
    "Text source 18, Mapping mapping 19",
    "Text": "uint64 id 1, string text 2",
    "Raw": "uint64 id 1, bytes raw 2",
    "Frame": "uint64 id 1, uint64 function 2, uint64 mapping 3, uint64 offset 4,"
    "uint64 source 5, uint32 line 6, string kind 8",
    "Stack": "uint64 id 1, uint64 frame 2",
    "Mapping": "uint64 id 1, uint64 build_id 2, uint64 offset 3, uint64 start 4, uint64 end 5,"
    "uint64 path 7",
}


class Message(dict):
    """Each field is a list; as an attribute it is its only item, or None."""

    def __missing__(self, _):
        return []

    def __getattr__(self, name):
        (only,) = self[name] or [None]
        return only


def parse(lines):
    message = Message()
    for line in lines:
        if line == "}":
            break
        name, _, value = line.partition(" ")
        assert not name[0].isdigit(), f"a field that is not in the schema: {line}"
        if value == "{":
            value = parse(lines)
        elif value[0] == '"':
            value = codecs.escape_decode(value[1:-1])[0].decode(errors="replace")
        elif value.lstrip("-").isdigit():
            value = int(value)
        message.setdefault(name.rstrip(":"), []).append(value)
    return message


def decode(path):
    """Returns the packets. In proto3, protoc refuses a string that is not UTF-8."""
    schema = 'syntax = "proto3";\n'
    for name, fields in MESSAGES.items():
        body = "".join("repeated {} {} = {};".format(*f.split()) for f in fields.split(","))
        schema += f"message {name} {{ {body} }}\n"
    (path.parent / "trace.proto").write_text(schema)
    command = ["protoc", "--decode=Trace", "trace.proto"]
    text = subprocess.check_output(command, input=path.read_bytes(), cwd=path.parent).decode()
    return parse(map(str.strip, text.splitlines()))["packet"]
