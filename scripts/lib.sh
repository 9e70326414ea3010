# shellcheck shell=bash
# What the scripts share. Sourcing it changes to the project's top folder.
# shellcheck disable=SC2034 # The scripts that source this use its variables.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 1
PATH=$PATH:/usr/sbin:/sbin
export PYTHONDONTWRITEBYTECODE=1

# Debian's own, because the packages below install for that one.
PYTHON=/usr/bin/python3

# Of names with a | between them, the first that apt knows is taken. The later ones are Ubuntu's.
KERNEL_TOOLS=linux-tools-$(uname -r)
BUILD_PACKAGES=(gcc libc6-dev clang meson ninja-build pkgconf "bpftool|$KERNEL_TOOLS"
	libbpf-dev libelf-dev libdw-dev
	libzstd-dev zlib1g-dev libtraceevent-dev libkdumpfile-dev libdebuginfod-dev libiberty-dev
	libzydis-dev libsqlite3-dev)
# redis-tools holds the server's binary; the package redis-server would also start a service.
DEMO_PACKAGES=(redis-tools)
CROSS_PACKAGES=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
GUEST_PACKAGES=(python3 qemu-system-x86 busybox-static cpio kmod xz-utils e2fsprogs btrfs-progs make
	systemd qemu-system-arm "${CROSS_PACKAGES[@]}")
PACKAGE_PACKAGES=(build-essential debhelper python3 busybox-static)
# These are only unpacked, since installing would start them. A release may lack some.
SERVERS=(nginx memcached openssh-server postgresql clickhouse-server clickhouse-common)
SERVICE_PACKAGES=(tzdata openssl openssh-client liburing-dev nodejs golang-go default-jdk-headless
	libzookeeper-java)
TEST_PACKAGES=("${SERVICE_PACKAGES[@]}" libcmocka-dev libclang-rt-dev python3-pytest python3-zstandard
	"linux-perf|$KERNEL_TOOLS" binutils
	util-linux mount strace procps g++ gdb elfutils systemtap-sdt-dev libc6-dbg dwz lld mold
	busybox-static shellcheck patchelf "chromium|chromium-browser" "chromium-driver|chromium-chromedriver"
	python3-selenium babeltrace2
	protobuf-compiler musl-tools rustc llvm "${PACKAGE_PACKAGES[@]}" abigail-tools man-db bash-completion zsh fish
	time curl sqlite3 python3-protobuf python3-yaml umoci)
LINT_PACKAGES=(clang-format clang-tidy shellcheck black flake8 mypy eslint node-typescript)

say() {
	printf '%s\n' "== $*" >&2
}

as_root() {
	if [ "$(id -u)" = 0 ]; then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo -- "$@"
	else
		say "this step needs root, and there is no sudo: $*"
		return 1
	fi
}

is_installed() {
	dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

# Prints the first of a|b that apt could install, or else the first.
first_known() {
	local name
	for name in ${1//|/ }; do
		if LC_ALL=C apt-cache policy "$name" | grep -q 'Candidate: [0-9]'; then
			echo "$name"
			return
		fi
	done
	echo "${1%%|*}"
}

install_missing() {
	local choices name missing=() names=()
	if ! command -v apt-get >/dev/null; then
		say "there is no apt here, so install your system's equivalents of these Debian packages:"
		printf '%s\n' "${@%%|*}" | sort -u | xargs | fold -sw 100 >&2
		return 0
	fi
	for choices in "$@"; do
		for name in ${choices//|/ }; do
			is_installed "$name" && continue 2
		done
		missing+=("$choices")
	done
	[ ${#missing[@]} -gt 0 ] || return 0
	as_root apt-get update -qq
	for choices in "${missing[@]}"; do
		[[ $choices = *'|'* ]] && names+=("$(first_known "$choices")") || names+=("$choices")
	done
	say "installing, as root: ${names[*]}"
	as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y -qq --no-install-recommends "${names[@]}" >/dev/null
}

# Their names have versions in them, which differ between releases.
install_servers_libraries() {
	command -v apt-get >/dev/null || return 0
	local postgres libraries
	postgres=$(apt-cache depends postgresql | grep -om1 'postgresql-[0-9]\+')
	# LLVM is for PostgreSQL's compiler of queries, which no test needs.
	mapfile -t libraries < <(LC_ALL=C apt-cache depends "${SERVERS[@]}" "$postgres" 2>/dev/null |
		sed -n 's/^  Depends: \(lib[^ ]*\)$/\1/p' | grep -vE 'llvm|libpam-|-perl$' | sort -u)
	install_missing "${libraries[@]}"
}

# build NAME [MESON OPTION...] builds in build/NAME, and shows the output only if that fails.
build() {
	local folder=build/$1 output
	shift
	say "building in $folder"
	[ ! -f "$folder/build.ninja" ] || set -- --reconfigure "$@"
	output=$(meson setup "$@" "$folder" 2>&1 && ninja -C "$folder" 2>&1) || {
		printf '%s\n' "$output" >&2
		return 1
	}
	ln -sf "$(command -v redis-check-rdb || echo missing)" "$folder/redis-server"
}

build_for_tests() {
	# With the folders of the packages, so that the tests can make those without compiling again.
	build release -Dtests=true -Dwerror=true --prefix=/usr --libdir="lib/$(gcc -print-multiarch)"
}
