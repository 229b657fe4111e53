"""JetPack 6's Python and NumPy for aarch64, under qemu-user."""

import shlex

from tests.support.images import ROOT
from tests.support.processes import TOOLS
from tests.targets.installing import UV, from_conda_forge, output

# The nearest to an Orin's cores: it has the dot products that int8 uses, and no SVE.
_CPU = "cortex-a76"
_WHEELS = "--python-version", "3.10", "--python-platform", "aarch64-manylinux_2_34"


def make_python(folder):
    """A script stands for Python, so the kernel needs no handler for foreign programs."""
    packages = "python=3.10", "sysroot_linux-aarch64=2.34", "libstdcxx"
    prefix = from_conda_forge(folder / "aarch64", "--platform", "linux-aarch64", *packages)
    script = prefix / "bin" / "emulated-python"
    qemu = "qemu-aarch64-static", "-cpu", _CPU, "-L", prefix / "aarch64-conda-linux-gnu" / "sysroot"
    qemu += "-E", f"LD_LIBRARY_PATH={prefix / 'lib'}"
    # With -0 the script is sys.executable, so that what Python starts is emulated too.
    command = *qemu, "-0", script, prefix / "bin" / "python3.10"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    script.chmod(0o755)
    install(script, "--reinstall-package", "onceseen", ROOT)
    return script


def install(python, *arguments):
    packages = python.parents[1] / "lib" / "python3.10" / "site-packages"
    wheels = *_WHEELS, "--only-binary", ":all:", "--no-binary", "onceseen"
    output(*UV, "pip", "install", "--target", packages, *wheels, "numpy==1.26.4", *arguments)
    # Bytecode is the same on every processor, and slow to make under emulation.
    output(TOOLS / "python3.10", "-m", "compileall", "-qq", "-x", "/tests?/", packages)
