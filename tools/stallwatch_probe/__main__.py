"""`python DIR/stallwatch_probe` installs the probe into that Python, for every process, as in a Dockerfile."""

import os
import shutil
import site

if __name__ == "__main__":
    packages = site.getsitepackages()[0]
    shutil.copytree(os.path.dirname(__file__), os.path.join(packages, "stallwatch_probe"), dirs_exist_ok=True)
    # Unlike a sitecustomize.py, this neither replaces the image's own nor is hidden by it.
    with open(os.path.join(packages, "stallwatch_probe.pth"), "w") as file:
        file.write("import stallwatch_probe.auto\n")
    print(f"Stallwatch's probe is installed in {packages}.")
