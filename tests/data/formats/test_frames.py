import imageio.v3 as imageio
import numpy as np
import pytest
import tifffile

from symid.data import load
from symid.errors import InputError


def save_pages(movie, path):
    for frame in movie:
        tifffile.imwrite(path, frame, append=True)


def save_folder(movie, path):
    path.mkdir()
    (path / "notes.txt").write_text("not a frame")
    for number, frame in enumerate(movie, start=1):
        imageio.imwrite(path / f"frame-{number}.png", frame)


STACKS = {
    "stack.tif": lambda movie, path: tifffile.imwrite(path, movie),
    "pages.tiff": save_pages,
    "imagej.tif": lambda movie, path: tifffile.imwrite(path, movie, imagej=True),
    "grey_as_rgb.tif": lambda movie, path: tifffile.imwrite(
        path, np.stack([movie] * 3, -1), photometric="rgb"
    ),
    "movie.gif": lambda movie, path: imageio.imwrite(path, movie, is_batch=True),
    "folder": save_folder,
}


@pytest.mark.parametrize("name", STACKS)
def test_pictures_are_t_y_x(movie, tmp_path, name):
    STACKS[name](movie, tmp_path / name)
    data = load(tmp_path / name)
    np.testing.assert_array_equal(data.u.transpose("t", "y", "x"), movie)
    assert data.t.values.tolist() == list(range(12))
    assert "cells and frames" in data.attrs["understood"]


@pytest.mark.parametrize("name", ["stack.tif", "pages.tiff", "imagej.tif"])
def test_cut_stack_is_refused(movie, tmp_path, name):
    path = tmp_path / name
    STACKS[name](np.tile(movie, (1, 8, 8)), path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="cut short"):
        load(path)


def test_colour_needs_a_choice(movie, tmp_path):
    tifffile.imwrite(tmp_path / "rgb.tif", np.stack([movie, movie // 2, 0 * movie], -1), photometric="rgb")
    with pytest.raises(InputError, match="--field red"):
        load(tmp_path / "rgb.tif")
    np.testing.assert_array_equal(load(tmp_path / "rgb.tif", field="green").u[0].T, movie[0] // 2)
    np.testing.assert_allclose(
        load(tmp_path / "rgb.tif", field="grey").u[0].T, (1.0 * movie[0] + movie[0] // 2) / 3
    )


def test_calibrated_hyperstack(movie, tmp_path):
    metadata = {"axes": "TZYX", "unit": "um", "finterval": 0.5, "spacing": 3.0}
    values = movie.reshape(6, 2, 6, 9)
    tifffile.imwrite(tmp_path / "deep.tif", values, imagej=True, resolution=(4, 2), metadata=metadata)
    data = load(tmp_path / "deep.tif")
    np.testing.assert_array_equal(data.u.transpose("t", "z", "y", "x"), values)
    assert [float(data[axis][1]) for axis in "txyz"] == [0.5, 0.25, 0.5, 3]


def test_folder_keeps_a_gap_and_names_a_stray_picture(movie, tmp_path):
    folder = tmp_path / "frames"
    save_folder(movie[:5], folder)
    (folder / "frame-3.png").unlink()
    assert load(folder, spacing="t=0:2").t.values.tolist() == [0, 0.5, 1.5, 2]
    imageio.imwrite(folder / "frame-9.png", movie[0, :2])
    with pytest.raises(InputError, match=r"frame-9.png is \(2, 9\)"):
        load(folder)
    imageio.imwrite(folder / "background.png", movie[0])
    with pytest.raises(InputError, match="background is not named like"):
        load(folder)


def test_a_given_spacing_is_not_said_to_come_from_the_calibration(tmp_path):
    metadata = {"axes": "TYX", "unit": "um", "finterval": 2.0}
    frames = np.arange(90, dtype=np.uint8).reshape(3, 5, 6)
    tifffile.imwrite(tmp_path / "a.tif", frames, imagej=True, resolution=(2, 2), metadata=metadata)
    assert "spacing of t comes from" in load(tmp_path / "a.tif", spacing="x=3,y=3").understood
