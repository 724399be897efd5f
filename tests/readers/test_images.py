import numpy as np
import pytest
from PIL import Image

from daskmm.errors import InputError

PIXELS = np.arange(24, dtype=np.uint8).reshape(4, 6)


def save(path, pixels=PIXELS, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


@pytest.mark.usefixtures("small_chunks")
def test_sub_folders_are_labels(load, tmp_path, notes):
    names = ["cat/2.PNG", "cat/10.pgm", "dog/1.bmp", "dog/2.gif"]
    for at, name in enumerate(names):
        save(tmp_path / name, PIXELS + at)
    (tmp_path / "cat/._2.PNG").write_text("macOS leaves these")
    (tmp_path / "README").write_text("hello")
    rows = load(tmp_path)
    assert rows.X.tolist() == [list(PIXELS.ravel() + at) for at in range(4)]
    assert (list(rows.ids), list(rows.labels)) == (names, ["cat", "cat", "dog", "dog"])
    assert rows.image_shape == (4, 6)
    assert any("README" in note for note in notes)


def test_sizes_must_agree_or_be_scaled(load, tmp_path):
    save(tmp_path / "a.png")
    save(tmp_path / "b.png", PIXELS.repeat(2, 0).repeat(2, 1))
    with pytest.raises(InputError, match=r"a.png is 6 x 4.*b.png is 12 x 8.*--image-size"):
        load(tmp_path)
    assert load(tmp_path, image_size="6x4").X.tolist() == [list(PIXELS.ravel())] * 2


def test_colour_transparency_and_turning(load, tmp_path):
    turned = Image.Exif()
    turned[274] = 6
    save(tmp_path / "a.png", np.rot90(PIXELS), exif=turned)
    save(tmp_path / "b.png", np.zeros((4, 6, 4), np.uint8))
    assert load(tmp_path).X.tolist() == [list(PIXELS.repeat(3)), [255] * 72]


def test_sixteen_bits_are_kept(load, tmp_path):
    deep = PIXELS.astype(np.uint16) * 2000
    assert load(save(tmp_path / "a.png", deep)).X.tolist() == [list(deep.ravel())]


def test_bad_images_are_named(load, tmp_path, write):
    with pytest.raises(InputError, match=r"Cannot read the image .*cut\.pgm"):
        load(write(b"P5\n6 4\n255\n123", "cut.pgm"))
    with pytest.raises(InputError, match="over the limit"):
        load(write(b"P5\n10000 10000\n255\n", "huge.pgm"))
    frames = save(tmp_path / "a.tif", save_all=True, append_images=[Image.fromarray(PIXELS)])
    with pytest.raises(InputError, match="several frames"):
        load(frames)
