# Sourced by the scripts beside it, from the repository's root.

# Makes .venv if there is none, installs the package with the extra $1, and puts .venv first on PATH.
prepare_environment() {
    if [ ! -x .venv/bin/pip ]; then
        python=$(find_python) || { echo "Python 3.11 or later is needed, and none is on PATH." >&2; exit 1; }
        "$python" -m venv .venv
    fi
    PATH="$PWD/.venv/bin:$PATH"
    install_into .venv "$1" constraints.txt
}

# Makes .venv-lowest, where each dependency that users get is at the lowest version that pyproject.toml allows.
prepare_lowest() {
    { [ -x .venv-lowest/bin/pip ] || python -m venv .venv-lowest; } &&
        python scripts/lowest_versions.py >.venv-lowest/constraints.txt &&
        install_into .venv-lowest dev .venv-lowest/constraints.txt
}

# Makes .venv-$1 on that series of Python, from conda-forge.
prepare_python() {
    if [ ! -x ".venv-$1/bin/pip" ]; then
        python scripts/install_python.py "$1" ".venv-$1/interpreter" &&
            ".venv-$1/interpreter/bin/python" -m venv ".venv-$1" || return
    fi
    install_into ".venv-$1" dev constraints.txt
}

# Installs the package into the environment $1, with the extra $2 and the constraints $3, unless that is done.
install_into() {
    wanted=$(cat pyproject.toml "$3" | cksum)
    if [ "$(cat "$1/installed-$2" 2>/dev/null)" != "$wanted" ]; then
        echo "Installing into $1" >&2
        "$1/bin/python" -m pip install --quiet --disable-pip-version-check -c "$3" -e ".[$2]" &&
            echo "$wanted" >"$1/installed-$2"
    fi
}

find_python() {
    for name in python3 python3.14 python3.13 python3.12 python3.11 python; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    return 1
}
