# shellcheck shell=bash
# What the scripts share: installing packages, and building. Source it from the top of the tree.

LIBRARY_PACKAGES=(libc6-dev libdpdk-dev libjansson-dev libxdp-dev libbpf-dev libmnl-dev libmicrohttpd-dev libpcap-dev)
BUILD_PACKAGES=("${LIBRARY_PACKAGES[@]}" gcc cmake ninja-build pkg-config clang python3 iproute2
    util-linux mount)
# shellcheck disable=SC2034 # for the scripts
PACKAGING_PACKAGES=(dpkg-dev file help2man lowdown)
TEST_LIBRARY_PACKAGES=(libcmocka-dev liburing-dev)
# shellcheck disable=SC2034 # for the scripts that configure tests/
TEST_BUILD_PACKAGES=("${TEST_LIBRARY_PACKAGES[@]}" g++)

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

is_installed() {
    dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null | grep -x installed >/dev/null
}

# Installs what is missing of the packages for building, and of any others named.
need_packages() {
    local package missing=() as_root=()

    if ! command -v dpkg-query >/dev/null; then
        say "this is not Debian or Ubuntu; assuming the equivalents of: ${BUILD_PACKAGES[*]} $*"
        return
    fi
    for package in "${BUILD_PACKAGES[@]}" "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    if ((EUID != 0)); then
        as_root=(sudo)
        if ! command -v sudo >/dev/null; then
            say "packages are missing; as root, run: apt-get install ${missing[*]}"
            exit 1
        fi
    fi
    say "installing ${missing[*]}"
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
}

# [TARGETS=NAMES] build FOLDER [CMAKE-OPTION]...
build() {
    local folder=$1 generator=() targets
    shift
    read -ra targets <<<"${TARGETS-all}"

    say "building in $folder/"
    [[ -e $folder/CMakeCache.txt ]] || generator=(-G Ninja)
    cmake -S . -B "$folder" "${generator[@]}" "$@" >/dev/null
    if ! cmake --build "$folder" --parallel "$(nproc)" --target "${targets[@]}" \
        >"$folder/build.log" 2>&1; then
        cat "$folder/build.log" >&2
        exit 1
    fi
}
