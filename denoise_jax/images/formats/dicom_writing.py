"""A DICOM file with new pixels, which the standard makes another image: derived, and with UIDs of its own."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels import pack_bits
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from denoise_jax.images.formats.base import Changes
from denoise_jax.images.formats.stamps import is_stamp

# These describe the old pixels, or how they were stored.
OUTDATED = (
    "SmallestImagePixelValue",
    "LargestImagePixelValue",
    "SmallestPixelValueInSeries",
    "LargestPixelValueInSeries",
    "ExtendedOffsetTable",
    "ExtendedOffsetTableLengths",
    "EncapsulatedPixelDataValueTotalLength",
    "DerivationCodeSequence",
    "SourceImageSequence",
)
LOST = {"IconImageSequence": "the icon", "DigitalSignaturesSequence": "digital signatures"}
DESCRIPTION_LENGTH, DERIVATION_LENGTH = 64, 1024


def write_derived(source: Path, destination: Path, frames: np.ndarray, changes: Changes) -> Sequence[str]:
    """`frames` are N x rows x columns x samples. Returns what was not carried over."""
    dataset = pydicom.dcmread(source)
    lost = [name for keyword, name in LOST.items() if keyword in dataset]
    for keyword in (*OUTDATED, *LOST):
        dataset.pop(keyword, None)
    _set_pixels(dataset, frames)
    _mark_as_derived(dataset, changes)
    dataset.preamble = None  # It may be a TIFF header that points at the old pixels.
    dataset.save_as(destination, enforce_file_format=True)
    return lost


def _set_pixels(dataset: pydicom.Dataset, frames: np.ndarray) -> None:
    """Uncompressed. `set_pixel_data` would refuse 32 bits and big-endian files."""
    if dataset.file_meta.TransferSyntaxUID.is_compressed:
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    lowest = -(2 ** (dataset.BitsStored - 1)) if dataset.PixelRepresentation else 0
    order: Any = "<" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">"
    frames = frames.clip(lowest, lowest + 2**dataset.BitsStored - 1).astype(frames.dtype.newbyteorder(order))
    values = pack_bits(frames) if dataset.BitsAllocated == 1 else frames.tobytes()
    dataset.add_new("PixelData", "OW" if dataset.BitsAllocated > 8 else "OB", values + bytes(len(values) % 2))
    dataset.HighBit = dataset.BitsStored - 1
    if frames.shape[-1] == 3:
        dataset.PhotometricInterpretation, dataset.PlanarConfiguration = "RGB", 0


def _mark_as_derived(dataset: pydicom.Dataset, changes: Changes) -> None:
    dataset.setdefault("ImageType", None)
    for element in dataset.iterall():
        if element.keyword in ("ImageType", "FrameType"):
            element.value = ["DERIVED", *(element.value[1:] if element.VM > 1 else ["SECONDARY"])]
    origin = pydicom.Dataset()
    origin.ReferencedSOPClassUID, origin.ReferencedSOPInstanceUID = dataset.SOPClassUID, dataset.SOPInstanceUID
    dataset.SourceImageSequence = [origin]
    earlier = [own for own in (dataset.get("DerivationDescription") or "").split("; ") if not is_stamp(own.encode())]
    dataset.DerivationDescription = "; ".join(filter(None, [*changes.marks, *earlier]))[:DERIVATION_LENGTH]
    if changes.note:
        dataset.SeriesDescription = f"Denoised {dataset.get('SeriesDescription') or ''}"[:DESCRIPTION_LENGTH].strip()
    # Made from the old ones, so that slices stay one series even if a second command writes some of them.
    series = dataset.get("SeriesInstanceUID") or dataset.SOPInstanceUID
    dataset.SeriesInstanceUID = generate_uid(entropy_srcs=[series, changes.note])
    dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = generate_uid(
        entropy_srcs=[dataset.SOPInstanceUID, changes.note, hashlib.sha256(dataset.PixelData).hexdigest()]
    )
