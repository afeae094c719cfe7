"""Which of a folder's files are noisy, which are clean and which belong together, in the public sets' own layouts.

A folder is taken for a public set only if every image in it is named as that set's are.
"""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

log = logging.getLogger(__name__)

Role = Literal["noisy", "clean"]
Purpose = Literal["train", "test"]


@dataclass(frozen=True)
class KeyedPath:
    """A file and the key that its partner shares. `variable` names the array in a MATLAB file."""

    key: str
    path: Path
    variable: str = ""


Layout = Callable[[Path, Sequence[Path], Role, Purpose], list[KeyedPath] | None]


def _sidd(root: Path, files: Sequence[Path], role: Role, purpose: Purpose) -> list[KeyedPath] | None:
    """SIDD-Medium, -Small and -Full: SCENE/0001_NOISY_SRGB_010.PNG and ..._GT_SRGB_010.PNG."""
    found = [(match, path) for path in files if (match := re.fullmatch(r"(\d+_)?(NOISY|GT)_SRGB_(\d+)", path.stem))]
    if len(found) < len(files):
        return None
    marker = "NOISY" if role == "noisy" else "GT"
    return [
        KeyedPath(f"{match[1] or path.parent.name + '_'}{match[3]}", path)
        for match, path in found
        if match[2] == marker
    ]


def _polyu_and_cc(root: Path, files: Sequence[Path], role: Role, purpose: Purpose) -> list[KeyedPath] | None:
    """NAME_real beside NAME_mean. PolyU's crops are its benchmark, so they are preferred to its full images."""
    if not all(re.search(r"._(real|mean|ours)$", path.stem, re.IGNORECASE) for path in files):
        return None
    files = [path for path in files if path.parent.name == "CroppedImages"] or files
    marked: dict[str, dict[str, Path]] = {"real": {}, "mean": {}, "ours": {}}
    for path in files:
        if match := re.fullmatch(r"(.+)_(real|mean|ours)", _key(root, path), re.IGNORECASE):
            marked[match[2].lower()][match[1]] = path
    if not marked["real"] or marked["real"].keys() != marked["mean"].keys():
        return None
    return [KeyedPath(key, path) for key, path in marked["real" if role == "noisy" else "mean"].items()]


def _fmd(root: Path, files: Sequence[Path], role: Role, purpose: Purpose) -> list[KeyedPath] | None:
    """TYPE/{raw,avg2,...}/FIELD/*.png share TYPE/gt/FIELD/avg50.png. Field 19 and test_mix are for testing."""
    pattern = re.compile(r".*/(?P<type>[^/]+)/(?P<level>raw|avg\d+|gt)/(?:(?P<field>\d+)/)?(?P<name>[^/]+)\.png")
    found = [
        (match, path)
        for path in files
        if (match := pattern.fullmatch(path.absolute().as_posix())) and (match["field"] or match["type"] == "test_mix")
    ]
    # Users have folders called raw too. FMD's come with a gt folder beside them.
    if (
        len(found) < len(files)
        or not (found[0][1].absolute().parents[2 if found[0][0]["field"] else 1] / "gt").is_dir()
    ):
        return None
    if any(match["level"] == "gt" and match["field"] and match["name"] != "avg50" for match, _ in found):
        return None
    mixed = [item for item in found if not item[0]["field"]]
    held_out = [item for item in found if item[0]["field"] == "19"]
    training = [item for item in found if item[0]["field"] not in (None, "19")]
    chosen = (mixed or held_out or training) if purpose == "test" else (training or held_out or mixed)
    return [
        KeyedPath(f"{match['type']}/{match['field'] or match['name']}", path)
        for match, path in chosen
        if (match["level"] == "gt") == (role == "clean")
    ]


def _div2k_and_flickr2k(root: Path, files: Sequence[Path], role: Role, purpose: Purpose) -> list[KeyedPath] | None:
    """The high-resolution folders, without the low-resolution copies beside them."""
    if not all(re.fullmatch(r"\d{4,6}(x\d\w?)?", path.stem) for path in files):
        return None
    training = [path for path in files if path.parent.name in ("DIV2K_train_HR", "Flickr2K_HR")]
    validation = [path for path in files if path.parent.name == "DIV2K_valid_HR"]
    chosen = (validation or training) if purpose == "test" else (training or validation)
    return [KeyedPath(_key(root, path), path) for path in chosen] or None


def _noisy_and_clean(root: Path, files: Sequence[Path], role: Role, purpose: Purpose) -> list[KeyedPath] | None:
    """A folder that holds noisy/ and clean/."""
    if not ((root / "noisy").is_dir() and (root / "clean").is_dir()):
        return None
    return [KeyedPath(_key(root / role, path), path) for path in files if path.is_relative_to(root / role)]


def _key(root: Path, path: Path) -> str:
    """Partners share a relative path, whatever their formats. Two single files are always partners."""
    return "" if path == root else path.relative_to(root).with_suffix("").as_posix()


LAYOUTS: tuple[Layout, ...] = (_sidd, _polyu_and_cc, _fmd, _div2k_and_flickr2k, _noisy_and_clean)


def arrange_images(root: Path, files: Sequence[Path], role: Role, purpose: Purpose) -> list[KeyedPath]:
    for layout in LAYOUTS if root.is_dir() else ():
        if (entries := layout(root, files, role, purpose)) is not None:
            if entries:
                log.info(
                    "By the names in %s, %d of its %d images are the %s ones.", root, len(entries), len(files), role
                )
            return entries
    return [KeyedPath(_key(root, path), path) for path in files]


def arrange_matlab(root: Path, files: Sequence[Path], role: Role) -> list[KeyedPath]:
    """SIDD's validation blocks, and Nam's CAMERA/ISO_N/NAME.mat."""
    matlab = [path for path in files if path.suffix.lower() == ".mat"]
    blocks = "ValidationNoisyBlocksSrgb" if role == "noisy" else "ValidationGtBlocksSrgb"
    variable = "img_noisy" if role == "noisy" else "img_mean"
    return [KeyedPath("blocks", path, blocks) for path in matlab if path.stem == blocks] or [
        KeyedPath(_key(root, path), path, variable) for path in matlab if path.parent.name.startswith("ISO_")
    ]
