"""The model sees each kind of image file as a viewer shows it."""

import io
import struct

import numpy as np
import pytest
from harness import Home, Server, bits
from PIL import ExifTags, Image, ImageCms, ImageColor, ImageOps, PngImagePlugin
from tiny_models import words
from tiny_projectors import VISIONS, picture, showing

LOSSLESS = {"lossless": True, "exact": True}  # Only WebP reads these.


def opened(file: bytes) -> Image.Image:
    return Image.open(io.BytesIO(file))


def saved(image: Image.Image, form: str = "PNG", **options) -> bytes:
    image.save(file := io.BytesIO(), form, **options)
    return file.getvalue()


BLOCKS = opened(picture(1, (100, 60))).convert("RGB")


@pytest.fixture(scope="module")
def seen(tmp_path_factory, model_file, projector_file):
    """Gives the logprobs after a file, or after the plain pixels of an image."""
    home = Home(tmp_path_factory.mktemp("seeing") / "home")
    model = model_file(VISIONS["qwen3vl"].model)
    server = Server(home, "-m", model, "--mmproj", projector_file("qwen3vl"), "-t", 1)

    def look(file: bytes | Image.Image) -> list:
        file = file if isinstance(file, bytes) else saved(file.convert("RGB"), "PPM")
        return bits(server.complete(showing(file, words(2))))

    yield look
    server.stop()


@pytest.mark.parametrize("form", ["PNG", "BMP", "GIF", "TIFF", "WEBP"])
def test_formats_that_lose_nothing_give_the_same_answer(seen, form):
    assert seen(saved(BLOCKS, form, **LOSSLESS)) == seen(BLOCKS) != seen(BLOCKS.rotate(180))


@pytest.mark.parametrize(("form", "mode"), [("JPEG", "RGB"), ("JPEG", "L"), ("WEBP", "RGB")])
def test_a_lossy_file_is_decoded_as_by_pillow(seen, form, mode):
    file = saved(BLOCKS.convert(mode), form)
    assert seen(file) == seen(opened(file)) != seen(BLOCKS)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_a_photo_is_turned_as_its_exif_says(seen, form):
    answers = []
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[ExifTags.Base.Make], exif[ExifTags.Base.Orientation] = "A camera", orientation
        photo = saved(BLOCKS, form, exif=exif)
        answers.append(seen(photo))
        assert answers[-1] == seen(ImageOps.exif_transpose(opened(photo)))
    assert all(answers.count(answer) == 1 for answer in answers)
    if form == "JPEG":
        assert seen(photo.replace(b"II*\0\x08\0\0\0", b"II*\0\xff\xff\xff\xff")) == answers[0]


def test_the_signature_of_another_format_further_on_is_only_data(seen):
    file = saved(BLOCKS, "PPM")
    file = file[:128] + b"DICM" + file[132:]
    assert seen(file) == seen(saved(opened(file)))


def drawing(ink, paper, mode: str = "RGBA") -> Image.Image:
    image = Image.new(mode, (60, 60), paper)
    image.paste(ink, (10, 20, 30, 50))
    return image


@pytest.mark.parametrize(("ink", "paper"), [("black", "white"), ("yellow", "white"), ("white", "black")])
def test_a_drawing_on_a_transparent_background_stays_visible(seen, ink, paper):
    on_paper = seen(drawing(ink, paper))
    assert on_paper != seen(drawing(ink, ink))
    layer = drawing(ink, (*ImageColor.getrgb(ink), 0))
    for form in ("PNG", "WEBP", "TIFF", "GIF"):
        assert seen(saved(layer, form, **LOSSLESS)) == on_paper, form
    assert seen(saved(drawing(ink, (1, 2, 3), "RGB"), transparency=(1, 2, 3))) == on_paper
    indexed = drawing(1, 0, "P")
    indexed.putpalette(ImageColor.getrgb(ink) * 2)
    assert seen(saved(indexed, transparency=0)) == on_paper


def test_faint_ink_is_blended_with_white(seen):
    for mode in ("RGBA", "LA"):
        layer = drawing((0, 0, 0, 20), (0, 0, 0, 0)).convert(mode)
        assert seen(saved(layer)) == seen(drawing((235, 235, 235), "white"))


@pytest.mark.parametrize("form", ["WEBP", "GIF", "PNG"])
def test_an_animation_shows_its_first_frame_on_the_whole_canvas(seen, form):
    first, second = drawing("red", (0, 0, 0, 0)), drawing("blue", "green")
    file = saved(first, form, save_all=True, append_images=[second], **LOSSLESS)
    assert opened(file).n_frames == 2
    assert seen(file) == seen(drawing("red", "white"))


def test_sixteen_bits_are_scaled_and_not_clipped(seen):
    grey = BLOCKS.convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    for form in ("PNG", "TIFF", "PPM"):
        assert seen(saved(deep, form)) == seen(grey), form
    keyed = Image.fromarray(np.asarray(drawing(0, 7, "L")).astype(np.uint16) * 257)
    assert seen(saved(keyed, transparency=7 * 257)) == seen(drawing("black", "white"))


def test_cmyk_is_shown_as_its_inks(seen):
    inks = drawing((255, 0, 0, 0), (0, 0, 0, 0), "CMYK")
    assert seen(saved(inks, "TIFF")) == seen(drawing("cyan", "white"))
    flat = Image.new("CMYK", (64, 64), (0, 255, 255, 0))
    assert seen(saved(flat, "JPEG", quality=100)) == seen(Image.new("RGB", (64, 64), "red"))


def profile(space: bytes, tags: dict[bytes, bytes]) -> bytes:
    """An ICC profile, version 2. Each tag's size is a multiple of four."""
    table, data = struct.pack(">I", len(tags)), b""
    for name, body in tags.items():
        table += struct.pack(">4sII", name, 132 + 12 * len(tags) + len(data), len(body))
        data += body
    kind = b"prtr" + space + b"Lab " if space == b"CMYK" else b"mntr" + space + b"XYZ "
    head = struct.pack(
        ">I4xI12s12x4s28x3I", 128 + len(table + data), 0x2100000, kind, b"acsp", 63190, 65536, 54061
    )
    return head.ljust(128, b"\0") + table + data


SRGB = ImageCms.createProfile("sRGB")
SRGB_FILE = ImageCms.ImageCmsProfile(SRGB).tobytes()
SWAPPED = SRGB_FILE.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
LINEAR_GREY = profile(b"GRAY", {b"kTRC": b"curv" + bytes(8)})
# Each ink only darkens: a table of 8 bits, with two grid points for each.
LIGHTNESS = b"".join(bytes([255 - 60 * corner.bit_count(), 128, 128]) for corner in range(16))
LOOKUP = b"mft1" + struct.pack(">4x4B9I", 4, 3, 2, 0, *[65536, 0, 0, 0] * 2, 65536)
DULL_INKS = profile(b"CMYK", {b"A2B0": LOOKUP + bytes(range(256)) * 4 + LIGHTNESS + bytes(range(256)) * 3})


@pytest.mark.parametrize(
    ("form", "mode", "icc"),
    [
        *((form, "RGB", SWAPPED) for form in ("PNG", "JPEG", "WEBP", "TIFF")),
        ("JPEG", "L", LINEAR_GREY),
        ("JPEG", "CMYK", DULL_INKS),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_colour_profile_is_applied(seen, form, mode, icc):
    file = saved(BLOCKS.convert(mode), form, icc_profile=icc)
    shown = ImageCms.profileToProfile(opened(file), io.BytesIO(icc), SRGB, outputMode="RGB")
    assert seen(file) == seen(shown) != seen(opened(file))


def test_a_profile_that_is_damaged_or_does_not_suit_is_ignored(seen):
    for icc in (SWAPPED[:200], LINEAR_GREY, DULL_INKS):
        assert seen(saved(BLOCKS, "TIFF", icc_profile=icc)) == seen(BLOCKS)


def test_a_png_may_give_its_gamma(seen):
    def with_gamma(gamma: int) -> bytes:
        (info := PngImagePlugin.PngInfo()).add(b"gAMA", struct.pack(">I", gamma))
        return saved(drawing((128, 128, 128), "white", "RGB"), pnginfo=info)

    assert seen(with_gamma(45455)) == seen(drawing((128, 128, 128), "white"))
    assert seen(with_gamma(100000)) == seen(drawing((186, 186, 186), "white"))
