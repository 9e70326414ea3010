"""Judges lookback's fields by ftrace's own text, and its definitions by the kernel's formats."""

import re
from collections import defaultdict


SYSTEMS = "kmem timer signal task filelock filemap sock tcp net skb fib mmap mmap_lock".split()
SYSTEMS += "irq pagemap exceptions raw_syscalls tlb x86_fpu percpu workqueue rcu".split()
CALLS = "openat mmap write connect wait4 execve".split()
SAMPLE = [
    *(f"{system}:*" for system in SYSTEMS),
    *(f"sched:sched_process_{name}" for name in ("fork", "exec", "exit", "wait")),
    *(f"syscalls:sys_enter_{name}" for name in CALLS),
]

# Not from a line's start, since a kernel that drops a string may drop the newline with it.
HEAD = re.compile(r"-(\d+) +\[(\d+)\] \S+ +\d+\.\d+: (\w+)(?:: |\()")
# The text shows something else under the field's name.
REWRITTEN = {
    "syscalls:sys_enter_openat": "flags",
    "timer:timer_start": "flags",
    "pagemap:mm_lru_insertion": "flags",
}


def numbers(token):
    """What the text may mean, since it does not say its base."""
    found = set()
    for base in 10, 16, 8:
        try:
            found.add(int(token.removesuffix("B"), base))
        except ValueError:
            pass
    return found


def agrees(value, label, token, rest):
    if label and re.match(r"[A-Za-z_]", token):
        # Of code, ftrace gives the function's size too, or leaves out the offset.
        return rest.startswith(label.split()[0] if "+" in token else label.split()[0].split("+")[0])
    if isinstance(value, bool):
        return token in (str(int(value)), str(value).lower())
    if isinstance(value, str) and not re.fullmatch("0x[0-9a-f]+", value):
        return rest.lstrip("\"'").startswith(value)
    if not isinstance(value, (int, str)) or not numbers(token):
        return None
    number = int(value, 16) if isinstance(value, str) else value
    return any((number - other) % 2**bits == 0 for other in numbers(token) for bits in (32, 64))


def judge(event, texts):
    """Whether each field that the texts show agrees with one of them."""
    verdicts = {}
    for name in set(event["fields"]) - {REWRITTEN.get(event["event"])}:
        value, label = event["fields"][name], event.get("labels", {}).get(name)
        found = (re.search(rf"(?<![\w.]){name}(?:=|: | )(([^ ,)]*).*)", text) for text in texts)
        if answers := {agrees(value, label, at[2], at[1]) for at in found if at} - {None}:
            verdicts[name] = True in answers
    return verdicts


def check_fields(snapshot, folder):
    """Returns the names of the events, and of the fields, that it compared."""
    theirs, ours = defaultdict(list), defaultdict(list)
    plain, hashed = (
        HEAD.split((folder / f"{name}.txt").read_text()) for name in ("plain", "hashed")
    )
    assert len(plain) == len(hashed)
    for at in range(1, len(plain), 4):
        tid, cpu, name, text = plain[at : at + 4]
        theirs[int(cpu), int(tid), name].append(
            [each.split("\n")[0] for each in (text, hashed[at + 3])]
        )
    for event in snapshot.events():
        system, name = event["event"].split(":")
        if system == "syscalls":
            name = name.replace("_enter", "")
        ours[event["cpu"], event["tid"], name].append(event)

    compared, wrong = set(), []
    for key, texts in theirs.items():
        # lookback went on recording, so it may have more at the end.
        assert len(ours[key]) >= len(texts), key
        for both in texts:
            # An interrupt between the two tracers' writes gives them different orders.
            event = next((e for e in ours[key] if all(judge(e, both).values())), ours[key][0])
            ours[key].remove(event)
            for name, is_right in judge(event, both).items():
                compared.add((event["event"], name))
                if not is_right:
                    wrong.append((event["event"], name, event, both))
    assert not wrong, "\n".join(map(str, {each[:2]: each for each in wrong}.values()))
    return {event for event, _ in compared}, compared


LIST_FORMATS = "definitions .; echo ==; tail -v -n +1 events/*/*/format"


def check_definitions(said):
    """`said` is what LIST_FORMATS prints in tracefs. Returns how many events there are."""
    printed, _, listed = said.partition("\n==\n")
    pieces = re.split(r"^==> events/(\S+)/format <==\n", listed, flags=re.M)
    formats = {name.replace("/", ":"): text for name, text in zip(pieces[1::2], pieces[2::2])}
    lines = printed.splitlines()
    assert len(lines) == sum(not name.startswith("ftrace:") for name in formats)
    for line in lines:
        name, *fields = line.split()
        pattern = r"\tfield:.*?(\w+)(?:\[[^ ;]*\])*;\toffset:(\d+);\tsize:(\d+);"
        declared = [",".join(field) for field in re.findall(pattern, formats[name])]
        assert fields == declared[4:], name
    return len(lines)
