"""The offline form of `make check-install`: the wheel's own files, with the libraries already installed here."""

import sys
import zipfile

from tests.deployed.install_check import ROOT, run, synthesize_the_example


def test_the_manuals_cdk_app_makes_a_working_bundle_from_the_wheel(tmp_path):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    [wheel] = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    zipfile.ZipFile(wheel).extractall(site)
    packages = {path.name for path in site.iterdir() if path.suffix != ".dist-info"}
    assert packages == {"stallwatch", "stallwatch_cdk", "stallwatch_cli", "stallwatch_probe", "stallwatch_sandbox"}
    (site / "stallwatch/from_the_wheel.py").touch()

    bundle = synthesize_the_example(sys.executable, tmp_path, PYTHONPATH=str(site))

    assert (bundle / "stallwatch/from_the_wheel.py").exists()
