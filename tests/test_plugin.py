"""What importing `fabricmap.plugin` loads, which every command and cold start pays for."""

import subprocess
import sys

OPTIONAL = ("cables", "hosts", "http", "kubernetes", "listings")


def modules_loaded_by(statement):
    program = f"{statement}; import sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


def test_the_optional_submodules_are_not_loaded_with_the_package():
    loaded = modules_loaded_by("import fabricmap.plugin")
    assert "fabricmap.plugin.engine" in loaded
    assert loaded.isdisjoint(f"fabricmap.plugin.{name}" for name in OPTIONAL)
