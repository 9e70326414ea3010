"""The Debian packages, unpacked and never installed; and the library in another project."""

import json
import os
import pty
import re
import select
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from support import PATIENCE, ROOT, Build, Lookback, needs, needs_recording

pytestmark = pytest.mark.slow

LIB = "usr/lib/x86_64-linux-gnu"


@pytest.fixture(scope="module")
def debs(packages):
    """Each package's file, by its name."""
    return {path.name.partition("_")[0]: path for path in packages.glob("*.deb")}


@pytest.fixture(scope="module")
def root(debs, tmp_path_factory):
    """All three packages' files, and each one's control files in control/NAME."""
    folder = tmp_path_factory.mktemp("packages")
    (folder / "control").mkdir()
    for name, path in debs.items():
        subprocess.run(["dpkg-deb", "-x", path, folder], check=True)
        subprocess.run(["dpkg-deb", "-e", path, folder / "control" / name], check=True)
    return folder


@pytest.fixture
def run(work):
    with Lookback(Build("release"), work) as driver:
        yield driver


@pytest.fixture
def installed(run, root):
    """A driver whose `lookback` and manual are the package's."""
    run.env |= dict(PATH=f"{root}/usr/bin:{os.environ['PATH']}", MANPATH=f"{root}/usr/share/man")
    return run


def field(deb, key):
    return subprocess.check_output(["dpkg-deb", "-f", deb, key], text=True).strip()


def unit_in(root, name):
    """Debian 12 keeps units in /lib, and 13 in /usr/lib."""
    (path,) = root.glob(f"**/lib/systemd/system/{name}.service")
    return path.read_text()


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def subcommands(run, *words):
    listed = run(*words, "--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    return re.findall(r"^  (\S+)", listed, re.M)


def commands(run, *words):
    for name in subcommands(run, *words):
        yield (*words, name)
        yield from commands(run, *words, name)


def options(run, *words):
    return re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", run(*words, "--help").stdout, re.M)


def test_the_packages_have_the_version_of_meson_build(installed, debs):
    project = installed.execute("meson", "introspect", "--projectinfo", ROOT / "meson.build")
    version = json.loads(project.stdout)["version"]
    assert [field(deb, "Version") for deb in debs.values()] == [version] * 3
    assert installed("--version").stdout.startswith(f"lookback {version} ")


def test_what_is_loaded_on_demand_is_no_dependency(debs):
    optional = field(debs["lookback"], "Recommends") + field(debs["lookback"], "Suggests")
    for library in "libkdumpfile", "libdebuginfod":
        assert library in optional and library not in field(debs["lookback"], "Depends")
    assert re.fullmatch(r"libc6 \(.*?\)", field(debs["liblookback1"], "Depends"))


def test_the_service_is_enabled_and_its_configuration_is_a_conffile(installed, root):
    config = root / "etc/lookback/lookback.conf"
    assert (root / "control/lookback/conffiles").read_text() == "/etc/lookback/lookback.conf\n"
    assert config.read_bytes() == (ROOT / "packaging/lookback.conf").read_bytes()
    installed("daemon", "--check", "--config", config)
    for unit in "lookback", "lookback-kdump":
        text = unit_in(root, unit)
        programs = re.findall(r"^Exec\w+=[-+!]*(\S*lookback\S*)", text, re.M)
        assert programs
        for program in programs:
            assert os.access(f"{root}{os.path.join('/usr/bin', program)}", os.X_OK)
    script = (root / "control/lookback/postinst").read_text()
    assert "deb-systemd-helper enable 'lookback.service'" in script
    assert "_dh_action=restart" in script
    assert re.findall(r"deb-systemd-invoke \$_dh_action (\S+)", script) == ["'lookback.service'"]


def test_installing_makes_an_empty_group_once_and_gives_it_the_snapshots(run, work):
    (work / "etc").mkdir()
    (work / "etc/group").write_text("root:x:0:\n")
    (folder := work / "var/lib/lookback").mkdir(0o700, parents=True)
    for name in "old.lbk", "notes":
        (folder / name).touch(0o600)
    script = ROOT / "packaging/debian/lookback.postinst"

    def install():
        run.execute("env", f"DPKG_ROOT={work}", "sh", script, "configure")
        paths = folder, folder / "old.lbk", folder / "notes"
        return [(path.stat().st_mode & 0o7777, path.stat().st_gid) for path in paths]

    modes = install()
    (gid,) = map(int, re.findall(r"(?m)^lookback:x:(\d+):$", (work / "etc/group").read_text()))
    assert modes == [(0o2750, gid), (0o640, gid), (0o600, 0)]
    folder.chmod(0o700)
    assert install()[0] == (0o700, gid)


def test_the_docs_are_there_and_their_links_work(root):
    folder = root / "usr/share/doc/lookback"
    for name in "docs", "examples":
        assert files_in(folder / name) == files_in(ROOT / name)
    for page in folder.rglob("*.md"):
        for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_meson_installs_the_same_and_keeps_a_configuration(run, root):
    install = ["meson", "install", "--no-rebuild", "-C", run.build.folder, "--destdir"]
    run.execute(*install, run.work / "root")
    assert unit_in(run.work / "root", "lookback") == unit_in(root, "lookback")

    def names(folder):
        return {os.path.basename(path).removesuffix(".gz") for path in files_in(folder)}

    packaged = names(root / "usr") | names(root / "lib") | names(root / "etc")
    assert names(run.work / "root") == packaged - {"changelog", "copyright"}
    config = run.work / "root/etc/lookback/lookback.conf"
    config.write_text("# mine\n")
    run.execute(*install, run.work / "root")
    assert config.read_text() == "# mine\n"


def man(run, *page):
    needs("man")
    done = run.execute("env", "MANWIDTH=80", "LC_ALL=C.UTF-8", "man", "--warnings", *page)
    assert not done.stderr and not re.search(r"@[A-Za-z]+@|\\f|\]\(", done.stdout), page
    return " ".join(done.stdout.split())


def test_each_command_has_a_page_with_all_of_its_help(installed):
    overview = man(installed, "1", "lookback")
    for words in commands(installed):
        page = man(installed, "-".join(["lookback", *words]))
        assert f"lookback-{words[0]}(1)" in overview
        if not subcommands(installed, *words):
            said = re.sub("Usage:|Options:|Example:|`", "", installed(*words, "--help").stdout)
            for line in said.splitlines():
                assert " ".join(line.split()) in page, words


def test_the_library_and_the_configuration_have_pages(installed):
    page = man(installed, "3", "lookback")
    header = (ROOT / "include/lookback.h").read_text()
    public = set(re.findall(r"\b((?:lookback|LOOKBACK)_\w*[^\W_])\(", header))
    assert len(public) >= 12 and all(f"{name}(" in page for name in public)
    assert "LOOKBACK_RING_SIZE" in page
    page = man(installed, "5", "lookback.conf")
    assert "keep-size = SIZE" in page and "SIGHUP" in page


@contextmanager
def terminal(run, *shell):
    """Gives a function that types keys at a shell, and returns its next <<<reply>>>."""
    needs(shell[0])
    ours, theirs = pty.openpty()
    run.env["TERM"] = "dumb"
    process = run.start("setsid", "-c", *shell, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)

    def press(keys):
        os.write(ours, keys.encode())
        seen = ""
        while not (found := re.search(r"<{3}(.*?)>{3}.*ready> ", seen, re.S)):
            assert select.select([ours], [], [], PATIENCE)[0], seen
            seen += os.read(ours, 65536).decode()
        return found[1]

    try:
        yield press
    finally:
        process.kill()
        os.close(ours)


# In each, Ctrl-T shows the line and empties it.
SHELLS = {
    "bash": (
        ["bash", "--norc", "-i"],
        """
        PS1='ready> '
        XDG_DATA_DIRS={share}
        . /usr/share/bash-completion/bash_completion
        bind -x '"\\C-t": echo "<<<$READLINE_LINE>>>"; READLINE_LINE='
        """,
    ),
    "zsh": (
        ["zsh", "-f", "-i"],
        """
        PS1='ready> '
        fpath=({share}/zsh/vendor-completions $fpath)
        autoload compinit && compinit -u -D
        unsetopt auto_list
        show() {{ zle -I; print -r "<<<$BUFFER>>>"; BUFFER= }}
        zle -N show
        bindkey -e '^T' show
        """,
    ),
}
# What is typed, and what Tab adds.
COMPLETIONS = [
    ("lookback expl", "ain "),
    ("lookback --v", "ersion "),
    ("lookback probe q", "uery "),
    ("lookback probe cache --stri", "ngs "),
    ("lookback probe cache --debuginfo st", "all.lbk "),
    ("lookback explain st", "all.lbk "),
    ("lookback explain --tid 1 -v st", "all.lbk "),
    ("lookback status st", ""),
    ("lookback list ", "folder/"),
    ("lookback daemon --dir ", "folder/"),
    ("lookback daemon --dir=f", "older/"),
    ("lookback daemon --memory st", ""),
    ("lookback daemon --slow ru", "nq="),
    ("lookback daemon --slow span:request=5ms --keep-a", "ge"),
    ("lookback daemon --on cras", "h "),
    ("lookback daemon --force=m", "ismatch "),
    ("lookback top -k runq,bl", "ocked"),
    ("lookback top --by p", "rocess "),
    ("lookback kmem --by c", "ache "),
    ("lookback kmem --sort w", "aste "),
    ("lookback export -f pp", "rof "),
    ("lookback export --profile o", "ffcpu "),
    ("lookback run -a dpkg-de", "b "),
    ("lookback run --slow span:request=5ms -- dpkg-de", "b "),
    ("lookback run --slow span:request=5ms -- lookback expl", "ain "),
]


@pytest.fixture
def folder_to_complete(work):
    (work / "folder").mkdir()
    (work / "stall.lbk").touch()


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(installed, root, folder_to_complete, shell):
    command, setup = SHELLS[shell]
    (installed.work / ".setup").write_text(setup.format(share=root / "usr/share"))
    with terminal(installed, *command) as press:
        press(". ./.setup; printf '<<%s>>' '<>'\n")
        for typed, added in COMPLETIONS:
            line = press(f"{typed}\t\x14")
            # The shells differ in what they put after an option, and after an item of a list.
            assert line == typed + added or (added and line[:-1] == typed + added), typed


def test_fish_offers_the_same(installed, root, folder_to_complete):
    needs("fish")
    installed.env["HOME"] = str(installed.work)
    script = f"set -p fish_complete_path {root}/usr/share/fish/vendor_completions.d\n"
    script += "complete -C $argv[1]"
    for typed, added in COMPLETIONS:
        lines = installed.execute("fish", "-c", script, "--", typed).stdout.splitlines()
        offered = [line.partition("\t")[0] for line in lines if line]
        word = typed.rpartition(" ")[2]
        # It also offers what merely contains the word, but Tab prefers what begins with it.
        begun = {each for each in offered if each.startswith(word)}
        assert begun == ({word + added.strip()} if added else set()), typed


def test_bash_offers_every_command_and_option(installed, root):
    command, setup = SHELLS["bash"]
    (installed.work / ".setup").write_text(setup.format(share=root / "usr/share"))
    with terminal(installed, *command) as press:
        press(". ./.setup; printf '<<%s>>' '<>'\n")

        def offered(*words):
            """Alt-* inserts them all."""
            return set(press(" ".join(["lookback", *words]) + "\x1b*\x14").split()[len(words) :])

        for words in [(), *commands(installed)]:
            if names := subcommands(installed, *words):
                assert offered(*words, "") == set(names)
            else:
                assert offered(*words, "--") == set(options(installed, *words))
        known = installed("top", "--kind", "x", status=2).stderr.partition("there are ")[2]
        assert offered("top", "--kind", "") == set(known.splitlines()[0].split(", "))


@pytest.mark.parametrize("link", ["", "--static"])
def test_a_program_links_through_pkg_config(run, root, link):
    run.env |= dict(PKG_CONFIG_LIBDIR=f"{root}/{LIB}/pkgconfig", PKG_CONFIG_SYSROOT_DIR=str(root))
    flags = run.execute("pkg-config", *link.split(), "--cflags", "--libs", "lookback").stdout
    assert f"-I{root}/usr/include" in flags
    run.shell(f"cc {link} {ROOT}/examples/service.c {flags.strip()} -o service")
    check_it_records(run, "env", f"LD_LIBRARY_PATH={root}/{LIB}", "./service")


@pytest.mark.parametrize("kind", ["shared", "static"])
def test_a_subproject_is_the_library_alone(run, kind):
    for source in ROOT / "tests/fixtures/consumer/meson.build", ROOT / "examples/service.c":
        shutil.copy(source, run.work)
    (run.work / "subprojects").mkdir()
    (run.work / "subprojects/lookback").symlink_to(ROOT)
    run.env["PKG_CONFIG_LIBDIR"] = str(run.work)
    said = run.execute("meson", "setup", f"--default-library={kind}", "built").stdout
    assert not re.search("Program |bpf", said)
    run.execute("meson", "install", "-C", "built", "--destdir", run.work / "root")
    libraries = {"liblookback.so", "liblookback.so.1", "liblookback.so.1.0.0"}
    names = set(map(os.path.basename, files_in(run.work / "root")))
    assert names == {"service"} | (libraries if kind == "shared" else set())
    check_it_records(run, "built/service")


def check_it_records(run, *command):
    needs_recording()
    events = run.record(*command, options=["-F0"]).events("--event", "app:request")
    assert [event["fields"]["id"] for event in events[::2]] == list(range(1, 11))
