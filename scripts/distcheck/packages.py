"""Builds the sdist and wheels from it, and audits them."""

import shutil
import tarfile
import zipfile
from pathlib import Path

from commands import CHECKOUT, DIST, Failure, run

MAX_WHEEL_BYTES = 1_000_000


def copy_checkout(tree: Path) -> set[str]:
    """Copies only what git tracks, so that a file missing from git is missed here too."""
    listed = run("git", "ls-files", "-z", "--cached")
    names = {name for name in listed.split("\0") if (CHECKOUT / name).is_file()}
    for name in names:
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, tree / name)
    return names


def build_sdist(tree: Path) -> Path:
    names = copy_checkout(tree)
    run("pyproject-build", "--sdist", "--outdir", DIST, tree)
    (sdist,) = DIST.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()}
    if left_out := names - packed:
        raise Failure(f"MANIFEST.in leaves these out of the sdist: {', '.join(sorted(left_out))}")
    run("twine", "check", "--strict", sdist)
    return sdist


def build_wheel(python: Path, sdist: Path, tree: Path, folder: Path) -> Path:
    built, repaired = folder / "built", folder / "repaired"
    run("pip", "--python", python, "wheel", "--no-deps", "--no-cache-dir", "-w", built, sdist)
    run("auditwheel", "repair", "--wheel-dir", repaired, *built.iterdir())
    (wheel,) = repaired.iterdir()
    _check_contents(wheel, tree, folder / "unpacked")
    run("twine", "check", "--strict", wheel)
    if "-abi3-" in wheel.name:
        run("abi3audit", "--strict", wheel)
    return Path(shutil.copy(wheel, DIST))


def _check_contents(wheel: Path, tree: Path, unpacked: Path) -> None:
    # A free-threaded wheel has the same files, with more of CPython inlined.
    if "-abi3-" in wheel.name and (size := wheel.stat().st_size) >= MAX_WHEEL_BYTES:
        raise Failure(f"{wheel.name} is {size:,} bytes, and must be under {MAX_WHEEL_BYTES:,}")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(unpacked)
    modules = sorted(unpacked.glob("rawprobe/*.so"))
    if with_symbols := [each.name for each in modules if ".symtab" in run("readelf", "-S", each)]:
        raise Failure(f"{wheel.name} has unstripped modules: {', '.join(with_symbols)}")

    expected = {f"rawprobe/{name}" for name in _files(tree / "rawprobe")}
    expected |= {f"rawprobe/{source.stem}.so" for source in tree.glob("csrc/bindings/*.pyx")}
    packed = {
        f"{name.partition('.')[0]}.so" if name.endswith(".so") else name
        for name in _files(unpacked)
        if ".dist-info/" not in name
    }
    if packed != expected:
        raise Failure(
            f"{wheel.name} lacks {sorted(expected - packed)} "
            f"and should not have {sorted(packed - expected)}"
        )


def _files(folder: Path) -> list[str]:
    files = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"]
    return [str(path.relative_to(folder)) for path in files]
