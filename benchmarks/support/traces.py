"""Looking for what is left of photos on a disk."""

from pathlib import Path

from benchmarks.support.shop import Shop

_TRACE_BYTES = 64


def photos_found_under(home: Path, shop: Shop, photos: list[Path]) -> int:
    """Looks for a piece of each photo, as a file and as pixels, in every file but the models."""
    files = [p for p in home.rglob("*") if p.is_file()]
    models = {p.stem for p in files if p.suffix == ".onnx"}
    contents = b"".join(p.read_bytes() for p in files if p.stem not in models)
    found = 0
    for photo, pixels in zip(photos, shop.pixels(photos), strict=True):
        forms = photo.read_bytes(), pixels[len(pixels) // 2].tobytes()
        found += any(form[len(form) // 2 :][:_TRACE_BYTES] in contents for form in forms)
    return found
