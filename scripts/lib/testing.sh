# shellcheck shell=bash
# What the scripts that run tests share. Source it from the top of the tree.
# shellcheck source=scripts/lib/common.sh
source scripts/lib/common.sh

# For the scenarios with the label "distribution".
NETWORK_PACKAGES=(python3-pytest python3-scapy iputils-ping ethtool tcpdump nftables iptables
    conntrack procps python3-prometheus-client strace busybox-static)
# shellcheck disable=SC2034 # for the scripts
SCENARIO_PACKAGES=("${NETWORK_PACKAGES[@]}" "${PACKAGING_PACKAGES[@]}" lintian rpm qemu-system-x86
    cpio zstd sockperf iperf3 socat dnsmasq-base bind9-dnsutils tshark git man-db bubblewrap docker-compose
    python3-seccomp python3-yaml systemd)
TEST_OPTIONS=(-DBUILD_TESTING=ON -DUDPDK_WERROR=ON)

status=0
skipped=()

# build_plainly FOLDER [CMAKE-OPTION]...
# The machine code is as released. Full debug information would only slow the links down.
build_plainly() {
    build "$@" "${TEST_OPTIONS[@]}" "-DCMAKE_C_FLAGS_RELWITHDEBINFO=-O2 -g1 -DNDEBUG"
}

# unpack FOLDER PACKAGE...: downloads and unpacks, and installs nothing.
unpack() {
    local folder=$1 package
    shift

    say "unpacking into $folder/: $*"
    rm -rf "$folder.part"
    mkdir -p "$folder.part"
    (cd "$folder.part" && (($#)) && apt-get download -qq "$@" 2>/dev/null) || return 1
    for package in "$folder.part"/*.deb; do
        dpkg-deb --extract "$package" "$folder.part"
        rm "$package"
    done
    mv "$folder.part" "$folder"
}

# For the test in QEMU.
fetch_kernel() {
    [[ ! -d $1 && $(uname -m) == x86_64 ]] && command -v apt-get >/dev/null || return 0
    # shellcheck disable=SC2046 # a list of names
    unpack "$1" $(kernel_packages)
}

# Installing them would start their services.
fetch_servers() {
    local missing

    [[ ! -d $1 ]] && command -v apt-get >/dev/null || return 0
    missing=$(apt-get install --simulate --no-install-recommends bind9 nsd memcached nginx \
        libnginx-mod-stream 2>/dev/null | awk '$1 == "Inst" { print $2 }') || return 1
    # shellcheck disable=SC2086 # a list of names
    [[ -z $missing ]] || unpack "$1" $missing
}

fetch_both() {
    fetch_kernel "$1/kernel" && fetch_servers "$1/servers"
}

# fetch_all FOLDER. Package lists that are old or absent name versions that are no longer served.
fetch_all() {
    fetch_both "$1" || { ((EUID == 0)) && apt-get update -qq && fetch_both "$1"; } ||
        say "cannot fetch a kernel and servers; run apt-get update"
}

# Debian's cloud kernel or Ubuntu's virtual one, with the package of its modules if it has one.
kernel_packages() {
    local image
    image=$(apt-cache depends linux-image-cloud-amd64 linux-image-virtual 2>/dev/null |
        grep -om1 'linux-image-[0-9][^ >]*') || return 0
    echo "$image"
    apt-cache depends "$image" | grep -om1 'linux-modules-[0-9][^ >]*' || true
}

# Runs a command in the time that the scenarios spend waiting.
meanwhile() {
    (
        renice -n 19 -p "$BASHPID" >/dev/null
        "$@"
    ) &
    # shellcheck disable=SC2034 # for the scripts to wait for
    background=$!
}

# run_ctest FOLDER [OPTION]...: adds to $status and $skipped. pytest names a skipped case in a line
# of conftest.py's. A CMocka case gives its reason in the last line that it prints.
run_ctest() {
    local folder=$1 log=$1/Testing/Temporary/LastTest.log
    shift

    rm -f "$log"
    ctest --test-dir "$folder" --output-on-failure --parallel 4 "$@" || status=$?
    [[ -e $log ]] || return 0
    mapfile -t -O "${#skipped[@]}" skipped < <(awk -v folder="$folder" '
        /^[0-9]+\/[0-9]+ Test: / { test = folder " " $3 }
        sub(/^skipped: /, "") { print test " " $0 }
        test ~ / unit/ && /^\[  SKIPPED \] [a-z0-9_]+$/ && last !~ /^\[  SKIPPED/ {
            print test " " $4 ": " last
        }
        { last = $0 }' "$log")
}

# Lists the skipped tests, and exits. If $CI is set, one that is not "optional:" is a failure.
conclude() {
    local line

    say "skipped: ${#skipped[@]}"
    for line in "${skipped[@]}"; do
        printf '    %s\n' "$line" >&2
        [[ -z ${CI-} || $line == *optional:* ]] || status=1
    done
    exit "$status"
}
