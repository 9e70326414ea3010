# shellcheck shell=bash
# What the scripts share. Sourcing it changes to the project's top folder.
# shellcheck disable=SC2034 # The scripts that source this use its variables.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 1
PATH=$PATH:/usr/sbin:/sbin
export PYTHONDONTWRITEBYTECODE=1

# Debian's own, because the packages below install for that one.
PYTHON=/usr/bin/python3

BUILD_PACKAGES=(gcc libc6-dev clang meson ninja-build pkgconf bpftool libbpf-dev libelf-dev libdw-dev
	libzstd-dev zlib1g-dev libtraceevent-dev libkdumpfile-dev libdebuginfod-dev libiberty-dev
	libzydis-dev libsqlite3-dev)
# redis-tools holds the server's binary; the package redis-server would also start a service.
DEMO_PACKAGES=(redis-tools)
GUEST_PACKAGES=(python3 qemu-system-x86 busybox-static cpio kmod xz-utils e2fsprogs btrfs-progs make
	systemd)
PACKAGE_PACKAGES=(build-essential debhelper)
# Debian's servers are only unpacked, so these are the libraries that they need, and the runtimes.
SERVICE_PACKAGES=(libevent-2.1-7 libsasl2-2 libwrap0 libpcre2-8-0 libpq5 libicu72 libxml2 libldap-2.5-0
	tzdata openssl openssh-client liburing-dev nodejs golang-go openjdk-17-jdk-headless
	libzookeeper-java libboost-filesystem1.74.0 libboost-program-options1.74.0 libcapnp-0.9.2 libcctz2
	libcpuinfo0 libdouble-conversion3 libfarmhash0 libjemalloc2 libmariadb3 libmetrohash1 libpocodata80
	libpocodataodbc80 libpocomongodb80 libpoconetssl80 libpocoutil80 libpocoxml80 librdkafka1 libre2-9)
TEST_PACKAGES=("${SERVICE_PACKAGES[@]}" libcmocka-dev libclang-rt-dev python3-pytest python3-zstandard linux-perf binutils
	util-linux mount strace procps g++ gdb elfutils systemtap-sdt-dev libc6-dbg libdebuginfod1 dwz lld mold
	busybox-static shellcheck patchelf chromium chromium-driver python3-selenium babeltrace2
	protobuf-compiler musl-tools rustc llvm "${PACKAGE_PACKAGES[@]}" abigail-tools man-db bash-completion zsh fish
	time curl sqlite3 python3-protobuf)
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

install_missing() {
	local package missing=()
	if ! command -v dpkg-query >/dev/null; then
		say "this is not Debian, so install the equivalents of these yourself: $*"
		return 0
	fi
	for package in "$@"; do
		dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
			missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0
	say "installing, as root: ${missing[*]}"
	as_root apt-get update -qq
	as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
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
	# With the prefix of the packages, so that the tests can make those without compiling again.
	build release -Dtests=true -Dwerror=true --prefix=/usr
}
