# shellcheck shell=bash
# Making a Debian system in a folder. Source it after common.sh.

BOOTSTRAP_PACKAGES=(mmdebstrap debian-archive-keyring)

configured_mirror() {
    # shellcheck disable=SC2016 # apt's own variable
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p
}

# $DEBIAN_MIRROR, or else where this host gets its packages. apt knows that only from its lists.
debian_mirror() {
    local mirror=${DEBIAN_MIRROR:-$(configured_mirror)}

    [[ -n $mirror ]] || { apt-get update -qq >&2 && mirror=$(configured_mirror); }
    if [[ -z $mirror ]]; then
        say "apt's sources have no Debian mirror; name one in \$DEBIAN_MIRROR"
        return 1
    fi
    echo "$mirror"
}

# bootstrap FOLDER SUITE [MMDEBSTRAP-OPTION]...: makes it, unless it was made with the same words.
bootstrap() {
    local folder=$1 suite=$2 mirror
    shift 2

    [[ -d $folder && -e $folder.made && $(<"$folder.made") == "$suite $*" ]] && return
    if ((EUID != 0)); then
        say "only root can make $folder/"
        exit 1
    fi
    need_packages "${BOOTSTRAP_PACKAGES[@]}"
    mirror=$(debian_mirror)
    say "fetching Debian $suite into $folder/"
    rm -rf --one-file-system "$folder" "$folder.made"
    mkdir -p "$folder"
    # What it mounts in there must never show on the host, where an rm could follow it.
    if ! unshare --mount mmdebstrap --mode=root "$@" "$suite" "$folder" "$mirror" \
        >"$folder.log" 2>&1; then
        cat "$folder.log" >&2
        exit 1
    fi
    echo "$suite $*" >"$folder.made"
}
