# Sourced by the other scripts: enters the repository's root and manages .venv there.
# Set PYTHON to choose the interpreter of a new .venv.

cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Python compiles only the modules that get used, which is far quicker than pip compiling them all,
# provided that it may keep them for the many interpreters that the tests start.
unset PYTHONDONTWRITEBYTECODE

die() {
    echo "$*" >&2
    exit 1
}

find_python() {
    local candidate
    for candidate in ${PYTHON:-python3 python python3.14 python3.13 python3.12 python3.11}; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    die "scrygpu needs Python 3.11 or later. Install it, or set PYTHON to its path."
}

# use_venv [EXTRA]: install the checkout, editable, into .venv, and put .venv on the PATH.
use_venv() {
    local extra=${1:-} bin=.venv/bin python
    case $OSTYPE in msys* | cygwin*) bin=.venv/Scripts ;; esac

    # Asking for pip also catches a .venv that an earlier run left half made.
    if ! "$bin/python" -c 'import pip' 2>/dev/null; then
        python=$(find_python)
        echo "Making .venv"
        "$python" -m venv --clear .venv ||
            die "Could not make .venv. On Debian and Ubuntu, install python3-venv."
    fi
    PATH=$PWD/$bin:$PATH

    # The stamp lets later runs start at once, with no network.
    local stamp=.venv/installed-${extra:-base} wanted
    wanted=$(pwd && cat pyproject.toml)
    if [[ $(cat "$stamp" 2>/dev/null) != "$wanted" ]]; then
        echo "Installing scrygpu${extra:+[$extra]} into .venv"
        python -m pip install --quiet --disable-pip-version-check --no-compile \
            --editable ".${extra:+[$extra]}"
        echo "$wanted" >"$stamp"
    fi
}
