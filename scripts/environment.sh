# Sourced by the other scripts. `use_environment DIR EXTRAS` makes and activates a virtual
# environment with the package in it, and installs again only when pyproject.toml has changed.
cd "$(dirname "${BASH_SOURCE[0]}")/.."

use_environment() {
    [ -x "$1/bin/python" ] || "${PYTHON:-python3}" -m venv "$1"
    source "$1/bin/activate"
    if ! cmp -s pyproject.toml "$1/installed-$2"; then
        python -m pip install --quiet --editable ".${2:+[$2]}"
        cp pyproject.toml "$1/installed-$2"
    fi
}
