#!/bin/sh
# Makes .venv, with FFCV where its system libraries are present or can be installed.
# With DSB_REQUIRE_FFCV=1, ending up without FFCV is a failure.
set -eu
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
packages="build-essential pkg-config libopencv-dev libturbojpeg0-dev libgl1 python3-dev python3-venv"
# The tests drive the game in a browser. Ubuntu has Chromium only as a snap.
if [ "${DSB_FOR_TESTS:-}" = 1 ] && grep -qs '^ID=debian' /etc/os-release; then
    packages="$packages chromium"
fi

can_build_ffcv() {
    command -v c++ >/dev/null && pkg-config --exists opencv4 libturbojpeg 2>/dev/null
}

ffcv_imports() {
    .venv/bin/python -c 'from ffcv_dsbias.loader.engines.ffcv_library import ffcv_problem
raise SystemExit(ffcv_problem())'
}

install_system_packages() {
    command -v apt-get >/dev/null || return 0
    missing=
    for package in $packages; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    if [ "$(id -u)" = 0 ]; then
        as_root=
    elif sudo -n true 2>/dev/null; then
        as_root="sudo -n"
    else
        echo "Not root, so these are not installed:$missing"
        echo "To allow it, run 'sudo -v' first."
        return 0
    fi
    echo "Installing$missing"
    $as_root apt-get update -qq || true # one dead mirror need not stop the install
    # shellcheck disable=SC2086
    $as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends $missing >/dev/null ||
        echo "apt-get could not install them."
}

install_system_packages

if [ ! -x .venv/bin/pip ]; then
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || {
        echo "Python 3.11 or later is needed. Name one, as in: make demo PYTHON=python3.12" >&2
        exit 2
    }
    "$python" -m venv .venv
fi

export PIP_USE_PEP517=1 # or older pips build FFCV and fastargs by a deprecated route
extras=dev
if can_build_ffcv; then extras=dev,ffcv; fi
wanted="$extras $(cat pyproject.toml setup.py | cksum)"
if [ "$(cat .venv/installed 2>/dev/null)" != "$wanted" ]; then
    echo "Installing .[$extras] into .venv. The first time, torch takes a few minutes."
    if .venv/bin/pip install -q -e ".[$extras]"; then
        echo "$wanted" >.venv/installed
    elif [ "$extras" = dev ]; then
        exit 1
    else
        echo "That failed. Trying without FFCV."
        .venv/bin/pip install -q -e ".[dev]"
    fi
fi

if ! ffcv_imports; then
    if [ "${DSB_REQUIRE_FFCV:-}" = 1 ]; then
        echo "FFCV is required here, and is missing. See docs/install.md." >&2
        exit 1
    fi
    echo "Carrying on without FFCV: the portable engine will run, and gives the same pixels."
    echo "docs/install.md has a route to FFCV that needs no root."
fi
