# shellcheck shell=bash
# Installs what is missing. Source it from the repository's root.

need_debian() { # PACKAGE...
    local package missing=() as_root=()
    for package; do
        [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get -qq -o Acquire::Retries=3 update
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o Acquire::Retries=3 install -y --no-install-recommends "${missing[@]}"
}

# Installs into target/tools/NAME, and puts that first on PATH.
need_conda() { # NAME PACKAGE...
    local prefix=$PWD/target/tools/$1
    shift
    if [ "$(cat "$prefix/asked-for" 2>/dev/null)" != "$*" ]; then
        rm -rf "$prefix"
        micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
        echo "$*" >"$prefix/asked-for"
    fi
    PATH=$prefix/bin:$PATH
}
