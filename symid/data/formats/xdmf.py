"""XDMF: an XML tree of grids, with arrays in HDF5, in binary files or in its own text.

It is read here because VTK's reader ends the process on the files of DOLFINx.
Reference: https://www.xdmf.org/index.php/XDMF_Model_and_Format
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, parse

import h5py
import numpy as np

from symid.data.names import excerpt
from symid.errors import InputError


class Piece(NamedTuple):
    """Values on a mesh at one time. `points` and the cells' `centres` have a column for each axis."""

    time: float | None
    points: Any
    at_points: dict[str, Any]
    centres: Any
    in_cells: dict[str, Any]


class _Document:
    def __init__(self, path: Path) -> None:
        self.folder, self.root = path.parent, parse(path).getroot()

    def _resolved(self, node: Element) -> Any:
        target = (node.text or "").strip() if node.get("Reference") == "XML" else node.get("Reference")
        return self.root.find("." + target.removeprefix("/Xdmf")) if target else node

    def _array(self, item: Element) -> np.ndarray:
        item = self._resolved(item)
        text, kind = (item.text or "").strip(), item.get("ItemType", item.get("Type", "Uniform"))
        if kind == "HyperSlab":
            slab, whole = map(self._array, item)
            return whole[tuple(slice(a, a + s * n, s) for a, s, n in slab.astype(int).reshape(3, -1).T)]
        if kind in ("Function", "Coordinates", "Collection", "Tree"):
            raise InputError(f"An array is of the kind {kind}, which is not read. Save plain arrays.")
        if item.get("Format") == "HDF":
            name, _, key = text.rpartition(":")
            if not (self.folder / name).is_file():
                raise InputError(
                    f"Its values are in {excerpt(name)}, which is missing. Keep the two together."
                )
            with h5py.File(self.folder / name, "r") as file:
                return file[key][()]
        shape = list(map(int, item.attrib["Dimensions"].split()))
        if item.get("Format") != "Binary":
            return np.array(text.split(), dtype=float).reshape(shape)
        number = item.get("NumberType", item.get("DataType", "Float"))[0].lower().replace("c", "i")
        dtype = ">" * (item.get("Endian") == "Big") + number + item.get("Precision", "4")
        return np.fromfile(
            self.folder / text, dtype, np.prod(shape), offset=int(item.get("Seek", 0))
        ).reshape(shape)

    def _part(self, grid: Element, tag: str) -> Element:
        """A grid's Geometry or Topology: its own, or else the first under the grid that it includes."""
        pointers = " ".join(child.get("xpointer", "") for child in grid)
        name = re.search(r"@Name=.([^\"']*)", pointers)
        named = [other for other in self.root.iter("Grid") if name and other.get("Name") == name[1]]
        return self._resolved(next(node for top in (grid, *named, self.root) for node in top.iter(tag)))

    def _places(self, grid: Element, in_cells: bool) -> np.ndarray:
        geometry, topology = self._part(grid, "Geometry"), self._part(grid, "Topology")
        kind = geometry.get("GeometryType", geometry.get("Type", "XYZ")).upper()
        arrays = [self._array(item).ravel() for item in geometry]
        shape = list(map(int, topology.get("Dimensions", topology.get("NumberOfElements", "")).split()))
        if kind.startswith(("ORIGIN", "VX")):  # sizes, origins and steps list the slowest axis, z, first
            lines = (
                arrays[::-1]
                if kind[0] == "V"
                else [
                    start + step * np.arange(size) for start, step, size in zip(*arrays, shape, strict=True)
                ]
            )
            arrays = [axis.ravel() for axis in np.meshgrid(*lines, indexing="ij")[::-1]]
        points = np.transpose(arrays) if len(arrays) > 1 else arrays[0].reshape(-1, len(kind))
        if not in_cells:
            return points
        if len(topology):
            return points[self._array(topology[0]).astype(int).reshape(shape[0], -1)].mean(axis=1)
        points = points.reshape(*shape, -1)
        for axis in np.flatnonzero(np.array(shape) > 1):
            points = (np.delete(points, 0, axis) + np.delete(points, -1, axis)) / 2
        return points.reshape(-1, points.shape[-1])

    def grids(self, parent: Element, time: float | None) -> Iterator[tuple[float | None, Element]]:
        """Each grid that has values, with its time, which it may have from a collection above it."""
        children, listed = parent.findall("Grid"), parent.find("Time[DataItem]")
        times: list[Any] = (
            [time] * len(children) if listed is None else self._array(listed[0]).ravel().tolist()
        )
        if listed is not None and listed.get("TimeType") == "HyperSlab":
            times = (times[0] + times[1] * np.arange(times[2])).tolist()
        for grid, inherited in zip(children, times, strict=False):
            stamp = grid.find("Time[@Value]")
            now = inherited if stamp is None else float(stamp.attrib["Value"])
            yield from self.grids(grid, now) if grid.find("Attribute") is None else [(now, grid)]

    def piece(self, time: float | None, grid: Element) -> Piece:
        values: dict[str, dict[str, Any]] = {"Node": {}, "Cell": {}}
        for attribute in grid.findall("Attribute"):
            if attribute.get("ItemType") == "FiniteElementFunction":
                raise InputError(
                    f"{excerpt(attribute.get('Name'))} is a checkpoint. Write its values at the nodes."
                )
            values.get(attribute.get("Center", "Node"), {})[attribute.attrib["Name"]] = self._array(
                attribute[0]
            )
        centres = self._places(grid, True) if values["Cell"] else None
        return Piece(time, self._places(grid, False), values["Node"], centres, values["Cell"])


def read_xdmf(path: Path) -> Iterator[Piece]:
    """Yield the grids that have values, in the order of their times."""
    document = _Document(path)
    grids = [pair for domain in document.root.findall("Domain") for pair in document.grids(domain, None)]
    if any(time is not None for time, _ in grids):  # one without a time marks the mesh's cells
        grids = [(time, grid) for time, grid in grids if time is not None]
    return (document.piece(*pair) for pair in sorted(grids, key=lambda pair: pair[0] or 0))
